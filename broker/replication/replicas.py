"""All the replicas on this broker, kept in step with the metadata image."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from os.path import join

import trio

from ...protocol.errors import ErrorCode, KafkaError
from ...storage.data_dir import DataDirectory
from ...storage.errors import StorageError
from ...storage.log.log import Log
from ...storage.removal import Reason
from ..cluster.cluster import Cluster
from ..cluster.peers import Peers
from ..config import Settings, TopicSettings
from ..host import Host, Pool
from ..host.failures import side_job
from ..host.poller import Poller
from ..metadata.image import NO_LEADER, Image, Topic
from .backlog import Backlog
from .checkpoints import Checkpoints
from .departures import Departures
from .election import Elections
from .fetcher import Fetcher
from .isr import propose_isr_changes
from .maintenance import Maintenance
from .mending import Mender, recovered
from .replica import Replica, Shared
from .syncer import Syncer
from .throttles import ReplicationThrottle
from .vetting import Vetting

logger = logging.getLogger(__name__)

_LOGS_AT_ONCE = 500

LeadershipCallback = Callable[[int, Replica | None], object]


class Replicas:
    def __init__(
        self,
        settings: Settings,
        host: Host,
        poller: Poller,
        directory: DataDirectory,
        cluster: Cluster,
        peers: Peers,
    ) -> None:
        self._settings = settings
        self._host = host
        self._directory = directory
        self._cluster = cluster
        self._peers = peers
        self.checkpoints = Checkpoints(settings, host, directory)
        self._syncer = Syncer(settings, host, poller, directory, self.checkpoints)
        self._shared = Shared(
            cluster=cluster,
            durable=directory.durable,
            flush_before_ack=settings.log_flush_before_ack,
            review_role=self._review_role,
            sync_soon=self._syncer.sync_soon,
            sync_later=self._syncer.sync_later,
            checkpoint_soon=self.checkpoints.write_soon,
            leader_throttle=ReplicationThrottle.for_leaders(settings),
            follower_throttle=ReplicationThrottle.for_followers(settings),
        )
        self._maintenance = Maintenance(
            settings, host, self._shared, peers, self.checkpoints, self.all
        )
        self.vetting = Vetting(cluster, peers, self._review_role)
        self._elections = Elections(settings, cluster, peers)
        self._departures = Departures(cluster, peers, self._remove_files)
        self._topics: dict[str, dict[int, Replica]] = {}
        self._opened: dict[tuple[bytes, int], Log] = {}  # At the start, until they have replicas.
        self._image: Image | None = None
        self._is_starting = True
        self._may_lead = False
        self._callbacks: dict[str, list[LeadershipCallback]] = {}
        # The leader epoch that each replica has been announced with, or is being copied in.
        self._leading: dict[Replica, int] = {}
        self._following: dict[Replica, tuple[Fetcher, int]] = {}
        self._fetchers: dict[int, Fetcher] = {}
        self._new_fetchers: Backlog[Fetcher] = Backlog()

    def leader(
        self, topic: str, index: int, leader_epoch: int = -1, or_follower: bool = False
    ) -> Replica:
        """The replica, if it leads, and in that epoch if one is given.

        A follower will do for a reader that allows it (KIP-392), but not on a broker that is cut
        off: the reader would wait there for records that never come.
        """
        try:
            replica = self._topics[topic][index]
        except KeyError:
            known = self._cluster.image.topics.get(topic)
            if known is None or not 0 <= index < len(known.partitions):
                raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION) from None
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER) from None
        serves = replica.is_leader or (or_follower and self._serves_as_follower(replica))
        if serves and (leader_epoch < 0 or leader_epoch == replica.leader_epoch):
            return replica
        raise replica.refusal(leader_epoch)

    def _serves_as_follower(self, replica: Replica) -> bool:
        # A leader that is being vetted would tell its consumers that their offsets do not exist.
        is_vetted = not replica.unconfirmed or replica.state.leader != self._cluster.node_id
        return self._may_lead and not (replica.offline or replica.log.is_recovering) and is_vetted

    def by_id(self, topic_id: bytes, index: int) -> Replica | None:
        topic = self._cluster.image.topics_by_id.get(topic_id)
        return self.get(topic.name, index) if topic else None

    def get(self, topic: str, index: int) -> Replica | None:
        """The replica, whatever its role."""
        return self._topics.get(topic, {}).get(index)

    def count_appends(self, count: Callable[[str, int, int], None]) -> None:
        self._shared.count_append = count

    def all(self) -> Iterator[Replica]:
        """Take a copy to keep it across an await."""
        for replicas in self._topics.values():
            yield from replicas.values()

    def on_leadership(self, topic: str, callback: LeadershipCallback) -> None:
        """Report each leader epoch that starts here with its replica, and its end with None."""
        self._callbacks.setdefault(topic, []).append(callback)
        for index, replica in self._topics.get(topic, {}).items():
            if replica in self._leading:
                callback(index, replica)

    async def maintain(self) -> None:
        """Run retention, compaction, producer expiry and a checkpoint now."""
        await self._maintenance.run_once()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        self._directory.work_in_background(partial(self._host.workers.submit, Pool.READ))
        await self._open_logs()
        mender = Mender(self._host, self._directory, self._shared, self._review_role)
        async with trio.open_nursery() as nursery:
            if self._directory.durable:
                nursery.start_soon(self._syncer.run_lazily)
                nursery.start_soon(self._syncer.free_journal)
            nursery.start_soon(mender.run)
            nursery.start_soon(side_job, "A checkpoint", self.checkpoints.run)
            nursery.start_soon(self.vetting.run)
            nursery.start_soon(self._elections.run)
            nursery.start_soon(side_job, "Deleting moved replicas", self._departures.run)
            nursery.start_soon(self._maintenance.run)
            nursery.start_soon(propose_isr_changes, self._shared)
            nursery.start_soon(self._review_followers)
            self._cluster.subscribe(lambda old, new: self._follow(new))
            self._follow(self._cluster.image)
            task_status.started()
            while True:
                for fetcher in await self._new_fetchers.take():
                    nursery.start_soon(fetcher.run)

    async def _open_logs(self) -> None:
        """Recover before joining the cluster. Other brokers may share this event loop."""
        image, now = self._cluster.image, self._host.clock.now()
        for number, (name, index, topic_id) in enumerate(self._directory.partitions(), 1):
            topic = image.topics_by_id.get(topic_id)
            if topic is None or topic.name != name or index >= len(topic.partitions):
                continue
            if self._cluster.node_id in topic.partitions[index].replicas:
                config = self._settings.topic(image.topic_configs(name))
                log = self._directory.open_log(name, index, topic_id, config, now, blocking=False)
                self._opened[topic_id, index] = log
                await recovered(log)
                if log.is_loaded or number % _LOGS_AT_ONCE == 0:
                    await trio.lowlevel.checkpoint()

    def _follow(self, image: Image) -> None:
        # Until this run has registered, the image may be older than the disk, and the roles in it
        # belong to the last run.
        if self._cluster.broker_epoch < 0:
            return
        old = self._image or Image()
        # Metadata that was put back from a backup can lack a replica that never left this broker.
        is_confirmed = old.index > self._cluster.store.unconfirmed_index
        if_gone = Reason.DELETED if is_confirmed else Reason.UNCLAIMED
        if self._image is None:
            self._remove_strays(image, if_gone)
        self._image = image
        may_lead, self._may_lead = self._may_lead, self._cluster.may_lead
        everything = may_lead != self._may_lead or _broker_configs(old) != _broker_configs(image)
        for topic in image.topics_deleted_since(old):
            for replica in list(self._topics.get(topic.name, {}).values()):
                self._retire(replica)
                reason = Reason.DELETED if topic.id in image.deleted_topics else if_gone
                self._remove_files(topic.name, replica.index, reason)
        for topic in image.topics.values() if everything else image.topics_configured_since(old):
            self._follow_topic(image, topic, None, if_gone)
        for topic in () if everything else image.topics_changed_since(old):
            self._follow_topic(image, topic, old.topics_by_id.get(topic.id), if_gone)
        self._is_starting = False
        self._opened.clear()
        if old.brokers != image.brokers:
            self._review_leaders()

    def _follow_topic(
        self, image: Image, topic: Topic, before: Topic | None, if_moved: Reason
    ) -> None:
        """Act on the partitions that differ from `before`."""
        node_id = self._cluster.node_id
        config = self._settings.topic(image.topic_configs(topic.name))
        unchanged = before.partitions if before else ()
        for index, state in enumerate(topic.partitions):
            if index < len(unchanged) and unchanged[index] is state:
                continue
            replica = self.get(topic.name, index)
            if node_id not in state.replicas:
                if replica:
                    self._remove_moved(replica, if_moved)
                continue
            if replica is None:
                self._departures.make_way(topic.name, index)
                replica = self._open_replica(topic, index, config)
                self._topics.setdefault(topic.name, {})[index] = replica
                if self._is_starting:
                    replica.doubt()
                elif state.adding or before:
                    self._cluster.note_gained_replica()
                if replica.offline:
                    replica.fail()
            replica.configure(config)
            replica.state = state
            self._review_role(replica)

    def _open_replica(
        self, topic: Topic, index: int, config: TopicSettings, blocking: bool = True
    ) -> Replica:
        log = self._opened.pop((topic.id, index), None) or self._directory.open_log(
            topic.name, index, topic.id, config, self._host.clock.now(), blocking=blocking
        )
        return Replica(self._shared, topic.name, topic.id, index, log, topic.partitions[index])

    def _review_role(self, replica: Replica) -> None:
        assert self._image is not None
        if replica.deleted:
            return
        state, node_id, now = replica.state, self._cluster.node_id, trio.current_time()
        # Out of touch with the metadata it may have been replaced, unless there is nobody else.
        may_lead = self._may_lead or len(state.replicas) == 1
        leads = state.leader == node_id and may_lead and not replica.offline
        leads = leads and not replica.log.is_recovering and self.vetting.lets_lead(replica)
        if self._directory.was_repaired(replica.log) and not replica.offline:
            if leads:
                self._directory.forget_repair(replica.log)
            elif state.leader != NO_LEADER and node_id not in state.isr + state.eligible:
                self._replace_repaired(replica)
        replica.assume_role(leads, self._image.min_isr(replica.topic, node_id), now)
        follows = state.leader not in (node_id, NO_LEADER) and not replica.offline
        self._fetch_from(replica, state.leader if follows else NO_LEADER)
        self._announce(replica)
        self._elections.review(replica)

    def _replace_repaired(self, replica: Replica) -> None:
        """A follower fetches only what follows its end, so it would never fill a repair's gap."""
        directory, log, now = self._directory, replica.log, self._host.clock.now()
        try:
            directory.remove_log(log, Reason.DAMAGED, "it is copied again from the leader")
        except StorageError as error:
            logger.error("%s", error.message)
            replica.fail()
            return
        directory.forget_repair(log)
        replica.replace_log(
            directory.open_log(replica.topic, replica.index, replica.topic_id, replica.config, now)
        )

    def _fetch_from(self, replica: Replica, leader: int) -> None:
        fetcher = self._fetchers.get(leader)
        if fetcher is None and leader != NO_LEADER:
            fetcher = Fetcher(leader, self._settings, self._host, self._shared, self._peers)
            self._fetchers[leader] = fetcher
            self._new_fetchers.add(fetcher)
        before = self._following.get(replica)
        if before == (fetcher, replica.leader_epoch):
            return
        if before:
            before[0].remove(replica)
            del self._following[replica]
        if fetcher:
            fetcher.add(replica)
            self._following[replica] = fetcher, replica.leader_epoch

    def _announce(self, replica: Replica) -> None:
        epoch = replica.leader_epoch if replica.is_leader else None
        if self._leading.get(replica) == epoch:
            return
        callbacks = self._callbacks.get(replica.topic, ())
        if self._leading.pop(replica, None) is not None:
            for callback in callbacks:
                callback(replica.index, None)
        if epoch is not None:
            self._leading[replica] = epoch
            for callback in callbacks:
                callback(replica.index, replica)

    def _retire(self, replica: Replica) -> None:
        """Its files stay."""
        replicas = self._topics.get(replica.topic, {})
        if replicas.pop(replica.index, None) and not replicas:
            del self._topics[replica.topic]
        replica.delete()
        self._elections.review(replica)
        self._fetch_from(replica, NO_LEADER)
        self._announce(replica)

    def _remove_moved(self, replica: Replica, reason: Reason) -> None:
        self._retire(replica)
        if reason is Reason.DELETED and replica.log.folder.exists:
            self._departures.add(replica)
        else:
            self._remove_files(replica.topic, replica.index, reason)

    def _remove_strays(self, image: Image, if_moved: Reason) -> None:
        """Remove what was deleted or moved while this broker was away. A topic that is merely
        unknown stays: it may be the metadata that is missing."""
        for name, index, topic_id in self._directory.partitions():
            topic = image.topics_by_id.get(topic_id)
            if topic and index < len(topic.partitions):
                if self._cluster.node_id not in topic.partitions[index].replicas:
                    config = self._settings.topic(image.topic_configs(name))
                    replica = self._open_replica(topic, index, config, blocking=False)
                    self._remove_moved(replica, if_moved)
            elif topic_id in image.deleted_topics:
                self._remove_files(name, index, Reason.DELETED)
            elif topic and len(image.brokers) > 1:
                # If it were added again on other brokers, this one would seem to have moved.
                self._remove_files(name, index, Reason.UNCLAIMED)
            else:
                logger.warning(
                    "Keeping %s-%d, which the metadata does not know. To serve it again, stop the "
                    "broker and run `klamm log adopt %s`.",
                    *(name, index, join(self._directory.path, f"{name}-{index}")),
                )

    def _remove_files(self, topic: str, index: int, reason: Reason) -> None:
        try:
            self._directory.remove_partition(topic, index, reason)
        except StorageError as error:
            logger.error("%s", error.message)
        self.checkpoints.write_soon()

    async def _review_followers(self) -> None:
        await self._cluster.wait_for(lambda image: len(image.brokers) > 1)
        while True:
            lag = self._settings.replica_lag_time_max_ms / 1000
            await trio.sleep(max(0.01, lag / 4))
            self._review_leaders()

    def _review_leaders(self) -> None:
        now, max_lag = trio.current_time(), self._settings.replica_lag_time_max_ms / 1000
        for replica in self._leading:
            replica.review_followers(now, max_lag)


def _broker_configs(image: Image) -> list[object]:
    return [image.broker_configs(node) for node in (None, *image.brokers)]
