"""All that one broker runs for share groups, and the work that spans coordinators."""

from collections.abc import Iterable, Mapping

import trio

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import delete_share_group_state as deletion
from ....protocol.messages import initialize_share_group_state as initialization
from ....protocol.messages import list_offsets
from ...cluster.cluster import Cluster
from ...cluster.peers import Peers
from ...config import Settings
from ...host import Host
from ...host.failures import side_job
from ...replication.replicas import Replicas
from ..groups.coordinator import GroupCoordinator
from ..groups.partitions import IdPartition
from ..groups.share import commands
from ..leaders import Leaders
from .coordinator import DELETE, INITIALIZE, ShareCoordinator
from .dead_letters import ConfiguredTopicMaker, DeadLetters
from .deliveries import Deliveries
from .records import NO_OFFSET
from .sessions import Sessions
from .store import StateStore, TopicMaker

# No state has a lower epoch, so initializing with this one changes only what does not exist.
_FIRST_STATE_EPOCH = 0
_LATEST = -1


class ShareService:
    def __init__(
        self,
        settings: Settings,
        host: Host,
        cluster: Cluster,
        replicas: Replicas,
        peers: Peers,
        groups: GroupCoordinator,
        create_topic: TopicMaker,
        create_dead_letter_topic: ConfiguredTopicMaker,
        nursery: trio.Nursery,
    ) -> None:
        self._cluster = cluster
        self._replicas = replicas
        self._groups = groups
        self._leaders = Leaders(cluster, peers)
        self.coordinator = ShareCoordinator(settings, host, cluster, replicas)
        self.store = StateStore(settings, cluster, self._leaders, self.coordinator, create_topic)
        letters = DeadLetters(
            settings, host, cluster, replicas, self._leaders, create_dead_letter_topic
        )
        # Locks run on the clock of the groups' sessions.
        self.deliveries = Deliveries(
            settings, cluster, self.store, letters, groups, host.workers, nursery
        )
        self.sessions = Sessions(settings, self.deliveries)
        nursery.start_soon(self.coordinator.run)
        nursery.start_soon(side_job, "Ending share locks", self.deliveries.end_overdue_locks)
        cluster.subscribe(self._end_sessions_if_off)

    def _end_sessions_if_off(self, *images: object) -> None:
        if not self.deliveries.level():
            for session in list(self.sessions.by_member.values()):
                session.close()

    async def prepare(self, group_id: str, partitions: Iterable[IdPartition]) -> None:
        """See that partitions have stored state. The next heartbeat tries again where not."""
        offsets = dict.fromkeys(partitions, NO_OFFSET)
        results = await self.initialize(group_id, offsets, _FIRST_STATE_EPOCH)
        exists = (ErrorCode.NONE, ErrorCode.FENCED_STATE_EPOCH)
        ready = [key for key, result in results.items() if result.error_code in exists]
        await self._groups.ask(group_id, commands.mark_ready, group_id, ready)

    async def initialize(
        self, group_id: str, offsets: Mapping[IdPartition, int], epoch: int
    ) -> dict[IdPartition, initialization.PartitionResult]:
        items = {
            key: initialization.PartitionData(
                partition=key[1], state_epoch=epoch, start_offset=offset
            )
            for key, offset in offsets.items()
        }
        return await self.store.ask(INITIALIZE, group_id, items)

    async def erase(self, group_id: str, partitions: Iterable[IdPartition]) -> None:
        """Delete the stored state of partitions, and then the group's note of it."""
        items = {key: deletion.PartitionData(partition=key[1]) for key in partitions}
        results = await self.store.ask(DELETE, group_id, items)
        gone = (ErrorCode.NONE, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        erased = {key: result.error_code in gone for key, result in results.items()}
        await self._groups.ask(group_id, commands.mark_erased, group_id, erased)
        for result in results.values():
            if result.error_code not in gone:
                raise KafkaError(result.error_code, result.error_message)

    async def erase_group(self, group_id: str) -> None:
        """The step before an empty group is deleted."""
        partitions = await self._groups.ask(group_id, commands.begin_erasure, group_id)
        await self.erase(group_id, partitions)

    async def latest_offsets(
        self, partitions: Iterable[tuple[str, int]]
    ) -> dict[tuple[str, int], int | ErrorCode]:
        """The high watermark of each partition, from its leader."""
        by_leader: dict[int | None, list[tuple[str, int]]] = {}
        for partition in partitions:
            by_leader.setdefault(self._leaders.of(partition), []).append(partition)
        found: dict[tuple[str, int], int | ErrorCode] = {}
        for leader, led in by_leader.items():
            try:
                if leader == self._cluster.node_id:
                    found |= {each: self._replicas.leader(*each).high_watermark for each in led}
                else:
                    found |= await self._list_offsets(led)
            except KafkaError as error:
                found |= dict.fromkeys(led, error.code)
        return found

    async def _list_offsets(
        self, partitions: list[tuple[str, int]]
    ) -> dict[tuple[str, int], int | ErrorCode]:
        topics = [
            list_offsets.ListOffsetsTopic(
                name=name,
                partitions=[
                    list_offsets.ListOffsetsPartition(partition_index=index, timestamp=_LATEST)
                ],
            )
            for name, index in partitions
        ]
        request = list_offsets.ListOffsetsRequest(replica_id=-1, topics=topics)
        response = await self._leaders.request(partitions[0], list_offsets.LIST_OFFSETS, request)
        return {
            (topic.name, each.partition_index): each.error_code or each.offset
            for topic in response.topics
            for each in topic.partitions
        }
