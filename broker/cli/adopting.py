"""Making partition directories that no topic owns part of one again, while the broker is stopped.

The topic is created first, and the directories are moved in afterwards. So an adoption that was
interrupted can be run again with the directories that are left.
"""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

import trio
from msgspec.structs import replace

from ...protocol.errors import KafkaError
from ...storage.data_dir import DataDirectory, lock_directory
from ...storage.errors import DataDirectoryError
from ...storage.folder import read_topic_id, split_name
from ...storage.identity import read_identity
from ...storage.log.log import Log
from ...storage.tools.listing import segment_paths
from ..cluster.cluster import Cluster
from ..cluster.local_store import LocalLog
from ..cluster.stores import open_store
from ..config import Settings
from ..controller.topics import NewTopic, create_topics
from ..host import Host
from ..launch import holds_several_brokers
from ..metadata.image import INTERNAL_TOPICS, Broker, Image, Topic
from ..metadata.records import Decision, PartitionChanged

_ASIDE_ENDING = re.compile(r"\.[0-9a-f]{8}\.(aside|damaged)$")


class Adoption:
    """Raises DataDirectoryError, or KafkaError if the metadata refuses the topic."""

    def __init__(self, host: Host, paths: Sequence[str], topic: str | None) -> None:
        self._host = host
        self._paths: dict[int, str] = {}
        names = set()
        for path in paths:
            partition = split_name(_ASIDE_ENDING.sub("", os.path.basename(path)))
            if partition is None or not segment_paths(host.disk, path):
                raise DataDirectoryError(f"{path!r} is not a partition's directory.")
            name, index = partition
            if (other := self._paths.setdefault(index, path)) != path:
                raise DataDirectoryError(
                    f"{other!r} and {path!r} would both be partition {index}. Adopt one at a time."
                )
            names.add(name)
        if len(names) > 1:
            raise DataDirectoryError(f"Adopt one topic at a time, not {', '.join(sorted(names))}.")
        self._name = names.pop() if topic is None else topic

    async def run(self, settings: Settings, report: Callable[[str], None]) -> None:
        host, path = self._host, os.path.abspath(settings.data_dir)
        identity = read_identity(host.disk, path)
        if identity is None or identity.node_id is None:
            raise DataDirectoryError(
                f"No broker has run in {path!r}. Name one's data directory with --data-dir."
            )
        settings = settings.replace({"node.id": str(identity.node_id)})
        with ExitStack() as cleanup:
            directory = DataDirectory.open(host.disk, path, durable=True, random=host.random)
            # A clean stop would hide how the broker's last run ended.
            cleanup.callback(directory.abandon)
            cleanup.callback(host.workers.close)
            parent = os.path.dirname(path)
            if holds_several_brokers(host.disk, parent) and not settings.zookeeper_connect:
                cleanup.callback(lock_directory(host.disk, parent, durable=True))
                shared = await LocalLog.open(host, parent, durable=True)
                cluster = Cluster(settings, host, directory, shared.store())
            else:
                store = await open_store(settings, host, directory)
                cluster = Cluster(settings, host, directory, store)
            async with trio.open_nursery() as nursery:
                await nursery.start(cluster.run)
                await self._adopt(settings, directory, cluster, report)
                nursery.cancel_scope.cancel()

    async def _adopt(
        self,
        settings: Settings,
        directory: DataDirectory,
        cluster: Cluster,
        report: Callable[[str], None],
    ) -> None:
        for path in self._paths.values():
            self._refuse_if_in_use(path, directory, cluster)
        if self._name not in cluster.image.topics:
            await cluster.propose(partial(self._create, settings=settings))
            report(f"Created {self._name} with retention.ms=-1. Give it the settings that it had.")
        topic = cluster.image.topics[self._name]
        config = settings.topic(cluster.image.topic_configs(topic.name))

        def open_log(index: int) -> Log:
            return directory.open_log(topic.name, index, topic.id, config, self._host.clock.now())

        present = directory.partitions()
        for index in self._paths:
            if index >= len(topic.partitions):
                problem = "does not exist"
            elif topic.partitions[index].replicas != (cluster.node_id,):
                problem = "has replicas on other brokers"
            elif (topic.name, index, topic.id) in present and _was_written(open_log(index)):
                problem = "has been written to"
            else:
                continue
            raise DataDirectoryError(
                f"Partition {index} of {topic.name!r} {problem}. Nothing has been changed. "
                "Name a new topic with --topic."
            )
        for index, path in sorted(self._paths.items()):
            directory.take_in(path, topic.name, index, topic.id)
            log = open_log(index)
            await cluster.propose(partial(_raise_epoch, topic=topic, log=log))
            _describe(log, report)
        job = directory.checkpoint()
        job.run()
        job.finish()

    def _refuse_if_in_use(self, path: str, directory: DataDirectory, cluster: Cluster) -> None:
        if not (partition := split_name(os.path.basename(path))):
            return
        if os.path.dirname(path) != directory.path:
            if read_identity(self._host.disk, os.path.dirname(path)):
                # That broker would find one of its logs gone.
                raise DataDirectoryError(f"{path!r} is in another data directory. Adopt a copy.")
            return
        topic = cluster.image.topics_by_id.get(read_topic_id(self._host.disk, path) or b"")
        index = partition[1]
        if (
            topic
            and index < len(topic.partitions)
            and cluster.node_id in topic.partitions[index].replicas
        ):
            raise DataDirectoryError(f"{path!r} is part of {topic.name!r} already.")

    def _create(self, image: Image, settings: Settings) -> Decision[None]:
        """With a new id: other brokers would take their copies under the old one for moved."""
        if self._name in INTERNAL_TOPICS:
            raise DataDirectoryError(
                f"Only a broker creates {self._name}. Let it do so first, or use --topic."
            )
        node = settings.node_id
        alone = replace(image, brokers={node: Broker(node, 0, {})})
        wanted = NewTopic(self._name, max(self._paths) + 1, 1, configs={"retention.ms": "-1"})
        decision = create_topics(alone, settings, self._host.random, [wanted])
        if isinstance(error := decision.reply[0], KafkaError):
            raise error
        return Decision(None, decision.records)


def _was_written(log: Log) -> bool:
    return bool(log.end_offset or log.offline)


def _raise_epoch(image: Image, topic: Topic, log: Log) -> Decision[None]:
    """Consumers ignore a leader whose epoch is below one that they have seen in a batch."""
    old = image.topic(topic.name).partitions[log.folder.index]
    epoch = max(old.leader_epoch, log.epochs.latest) + 1
    new = replace(old, leader_epoch=epoch, partition_epoch=old.partition_epoch + 1)
    return Decision(None, [PartitionChanged(topic.id, log.folder.index, new)])


def _describe(log: Log, report: Callable[[str], None]) -> None:
    name = log.folder.name
    if log.offline:
        report(f"Adopted {name}, which is damaged. Run `klamm log repair` next.")
        return
    log.high_watermark = log.end_offset
    report(f"Adopted {name}: offsets {log.start_offset} up to {log.end_offset}.")
    for producer in log.producers.in_transactions():
        report(
            f"{name} has a transaction open from offset {producer.transaction_start}. If it stays "
            "open, end it with `klamm transactions abort`."
        )
