"""Keeps Kafka's znodes about topics in step with the image, for tools that use `--zookeeper`.

No broker reads them, and they are written after the fact, so they never hold up a failover. What
such a tool writes there is taken as a request: to create, grow, configure or delete a topic.
"""

import logging
import math
from collections.abc import Mapping, Sequence
from random import Random

import trio
from msgspec import DecodeError, json

from ...protocol.errors import ErrorCode, KafkaError
from ..cluster.cluster import Cluster
from ..cluster.store import MAX_ENTRY_BYTES, Unavailable
from ..cluster.zookeeper import kafka_layout as layout
from ..cluster.zookeeper.session import Create, Delete, Operation, Put, Znode
from ..cluster.zookeeper.store import ZooKeeperStore
from ..config import Settings, check_topic_overrides
from ..metadata.image import ConfigKind, Image, Topic
from ..metadata.records import ConfigsChanged, Decision, TopicDeleted
from .topics import DEFAULT, MorePartitions, NewTopic, add_partitions, create_topics

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.1
_WRITES_AT_ONCE = 200
# Each new topic calls for another listing of them all, so a long one is repeated less often.
_NAMES_LISTED_A_SECOND = 5000


class ZooKeeperView:
    def __init__(self, cluster: Cluster, settings: Settings, random: Random) -> None:
        assert isinstance(cluster.store, ZooKeeperStore)
        self._cluster = cluster
        self._settings = settings
        self._random = random
        self._session = cluster.store.session
        self._shown: dict[str, tuple[Topic, Mapping[str, str]]] = {}
        self._children: dict[str, list[str]] = {}  # of the watched directories
        self._touched: set[str] = set()  # watched paths that have changed since they were read
        self._image = Image()  # as of the last update
        self._next_listing = -math.inf
        self._session.listeners.append(self._on_event)

    async def run(self) -> None:
        cluster = self._cluster
        self._forget()  # After a failure, what was shown is unknown.
        while True:
            changed = cluster.changed.next()
            try:
                if cluster.controller_id == cluster.node_id:
                    await self._update()
                else:
                    self._forget()
            except (Unavailable, KafkaError):
                self._forget()
            else:
                is_listing_due = self._children and layout.TOPICS in self._touched
                with trio.move_on_at(self._next_listing if is_listing_due else math.inf):
                    await changed.wait()
            await trio.sleep(_PAUSE_SECONDS)

    def _on_event(self, path: str | None) -> None:
        if path is None:
            self._forget()
        elif path.startswith((layout.TOPICS, layout.ADMIN, layout.CONFIG_CHANGES)):
            self._touched.add(path)
            self._cluster.changed.fire()

    def _forget(self) -> None:
        self._shown, self._children = {}, {}
        self._image, self._next_listing = Image(), -math.inf

    async def _update(self) -> None:
        cluster = self._cluster
        if not self._children:
            await self._write({layout.CLUSTER_ID: layout.cluster_json(cluster.image.cluster_id)})
        for name in await self._list(layout.CONFIG_CHANGES):
            await self._take_config_change(f"{layout.CONFIG_CHANGES}/{name}")
        for name in await self._list(layout.DELETIONS):
            await self._take_deletion(name)
        for name in await self._list(layout.ADMIN):
            if name in layout.UNSERVED and await self._session.commit(
                Delete(f"{layout.ADMIN}/{name}")
            ):
                logger.warning("Refused a tool's %s. Run it with --bootstrap-server.", name)
        for name in await self._suspects():
            image = cluster.image
            topic, configs = self._shown.get(name, (None, None))
            current = topic is image.topics.get(name) and configs is image.topic_configs(name)
            if not current or f"{layout.TOPICS}/{name}" in self._touched:
                await self._reconcile(name)

    async def _suspects(self) -> dict[str, None]:
        """The topics that may have changed since the last update, here or in ZooKeeper."""
        names = []
        is_outdated = layout.TOPICS in self._touched or layout.TOPICS not in self._children
        if is_outdated and trio.current_time() >= self._next_listing:
            listed = await self._list(layout.TOPICS)
            self._next_listing = trio.current_time() + len(listed) / _NAMES_LISTED_A_SECOND
            topics = self._cluster.image.topics
            names += [name for name in listed if name not in self._shown or name not in topics]
        old, self._image = self._image, self._cluster.image
        names += self._image.topics.changed_since(old.topics)
        names += [topic.name for topic in self._image.topics_configured_since(old)]
        touched = (path.rpartition("/") for path in sorted(self._touched))
        names += [name for parent, _, name in touched if parent == layout.TOPICS]
        return dict.fromkeys(names)

    async def _list(self, path: str) -> list[str]:
        if path in self._touched or path not in self._children:
            self._touched.discard(path)
            self._children[path] = names = await self._session.children(path, watch=True)
            return names
        return self._children[path]

    async def _reconcile(self, name: str) -> None:
        path = f"{layout.TOPICS}/{name}"
        self._touched.discard(path)
        shown, shown_configs = self._shown.pop(name, (None, None))
        found = await self._session.get(path, watch=True)
        if found is not None:
            await self._take_assignment(name, found.data)
        image = self._cluster.image
        topic, configs = image.topics.get(name), image.topic_configs(name)
        if topic is None:
            if found is not None:
                await self._erase(name, found)
            return
        assignment = layout.assignment_json(topic)
        if len(assignment) > MAX_ENTRY_BYTES:
            self._shown[name] = topic, configs  # too large for a znode, so it goes unlisted
            return
        if found is None or found.data != assignment:
            # By version, so that a tool's write in between is not lost.
            write = Put(path, assignment, found.version) if found else Create(path, assignment)
            if not await self._session.commit(write):
                raise Unavailable
            self._touched.add(path)  # to be read again, which sets its watch
            self._cluster.changed.fire()
        if shown is None or shown.id != topic.id or found is None:
            shown = Topic(name, topic.id, ())
        wanted = {f"{path}/partitions": b""}
        for index, partition in enumerate(topic.partitions):
            if index >= len(shown.partitions):
                wanted[f"{path}/partitions/{index}"] = b""
            elif partition is shown.partitions[index]:
                continue
            wanted[f"{path}/partitions/{index}/state"] = layout.state_json(partition)
        if configs != shown_configs or not shown.partitions:
            wanted[f"{layout.TOPIC_CONFIGS}/{name}"] = layout.configs_json(configs)
        await self._write(wanted)
        self._shown[name] = topic, configs

    async def _write(self, wanted: Mapping[str, bytes]) -> None:
        found = await self._session.read(list(wanted))
        await self._commit(
            [
                Put(path, data) if znode else Create(path, data)
                for (path, data), znode in zip(wanted.items(), found, strict=True)
                if znode is None or znode.data != data
            ]
        )

    async def _erase(self, name: str, found: Znode) -> None:
        path = f"{layout.TOPICS}/{name}"
        paths = [f"{layout.TOPIC_CONFIGS}/{name}"]
        for index in await self._session.children(f"{path}/partitions"):
            paths += [f"{path}/partitions/{index}/state", f"{path}/partitions/{index}"]
        paths.append(f"{path}/partitions")
        znodes = await self._session.read(paths)
        present = [Delete(each) for each, znode in zip(paths, znodes, strict=True) if znode]
        await self._commit([*present, Delete(path, found.version)])

    async def _commit(self, operations: list[Operation]) -> None:
        for start in range(0, len(operations), _WRITES_AT_ONCE):
            if not await self._session.commit(*operations[start : start + _WRITES_AT_ONCE]):
                raise Unavailable  # someone else wrote meanwhile, so all is read again

    async def _take_assignment(self, name: str, data: bytes) -> None:
        settings, random = self._settings, self._random
        try:
            assignment = json.decode(data, type=layout.Assignment)
            if assignment.is_view:
                return
            partitions = sorted(assignment.partitions.items())
            configs = await self._read_configs(name)
        except DecodeError as error:
            logger.warning("Ignored what a tool wrote for topic %r: %s", name, error)
            return

        def adopt(image: Image) -> Decision[Sequence[object]]:
            if name not in image.topics:
                count = DEFAULT if partitions else 0
                topic = NewTopic(name, count, assignments=partitions, configs=configs)
                return create_topics(image, settings, random, [topic])
            added = [replicas for _, replicas in partitions[len(image.topics[name].partitions) :]]
            more = [MorePartitions(name, len(partitions), added)] if added else []
            return add_partitions(image, settings, random, more)

        try:
            results = await self._cluster.propose(adopt)
        except KafkaError as error:
            if error.code == ErrorCode.REQUEST_TIMED_OUT:
                raise
            results = [error]
        for result in results:
            if isinstance(result, KafkaError):
                logger.warning("Refused what a tool wrote for topic %r: %r", name, result.message)

    async def _take_deletion(self, name: str) -> None:
        path = f"{layout.DELETIONS}/{name}"
        request = await self._session.get(path)
        if request is None:
            return
        if self._settings.delete_topic_enable:
            topic_id = request.data
            if request.version == 0:
                # Tied to an id, the request can be repeated after a failure without deleting a
                # later topic of the same name.
                await self._reconcile(name)
                topic = self._cluster.image.topics.get(name)
                topic_id = topic.id if topic else b""
                await self._commit([Put(path, topic_id, version=0)])
            await self._cluster.propose(lambda image: _delete(image, topic_id))
            self._touched.add(f"{layout.TOPICS}/{name}")
        await self._session.commit(Delete(path))

    async def _take_config_change(self, path: str) -> None:
        notice = await self._session.get(path)
        if notice is None:
            return
        try:
            entity = json.decode(notice.data, type=layout.ConfigChange).entity_path
            name = entity.removeprefix("topics/")
            if name not in self._cluster.image.topics:
                raise KafkaError(ErrorCode.INVALID_REQUEST, f"{entity} is not a topic")
            configs = await self._read_configs(name)
            self._shown.pop(name, None)
            self._touched.add(f"{layout.TOPICS}/{name}")
            check_topic_overrides(self._settings, configs)
        except (DecodeError, KafkaError) as error:
            logger.warning("Refused a tool's change of settings: %r", str(error))
        else:
            await self._cluster.propose(lambda image: _replace_configs(image, name, configs))
        await self._session.commit(Delete(path))

    async def _read_configs(self, name: str) -> dict[str, str]:
        found = await self._session.get(f"{layout.TOPIC_CONFIGS}/{name}")
        return json.decode(found.data, type=layout.TopicConfigs).config if found else {}


def _replace_configs(image: Image, name: str, configs: Mapping[str, str]) -> Decision[None]:
    changes = {**dict.fromkeys(image.topic_configs(name)), **configs}
    exists = name in image.topics
    return Decision(None, [ConfigsChanged(ConfigKind.TOPIC, name, changes)] if exists else ())


def _delete(image: Image, topic_id: bytes) -> Decision[None]:
    return Decision(None, [TopicDeleted(topic_id)] if topic_id in image.topics_by_id else ())
