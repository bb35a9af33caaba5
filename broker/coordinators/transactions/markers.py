"""Getting a transaction's marker into each of its partitions, here and on other brokers."""

from collections.abc import Callable, Sequence

import trio
from msgspec import Struct

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.write_txn_markers import (
    WRITE_TXN_MARKERS,
    WritableTxnMarker,
    WritableTxnMarkerTopic,
    WriteTxnMarkersRequest,
)
from ....protocol.records import build_marker, read_header
from ...config import Settings
from ...host import Host
from ...replication.replica import Replica
from ...replication.replicas import Replicas
from ..groups.coordinator import GroupCoordinator
from ..leaders import UNREACHABLE, Leaders
from ..machine import TransactionOwner
from .partitions import Failures, NamedPartition, by_topic
from .records import BUMPING_VERSION

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.01, 0.5


class Marker(Struct, frozen=True):
    producer: TransactionOwner
    commit: bool
    coordinator_epoch: int
    #: Whether its epoch is one above that of the transaction's records.
    bumped: bool


class Markers:
    """`on_marker` is told of each marker that this broker appends as a leader."""

    def __init__(
        self,
        settings: Settings,
        host: Host,
        replicas: Replicas,
        leaders: Leaders,
        groups: GroupCoordinator,
        on_marker: Callable[[Marker], None],
    ) -> None:
        self._settings = settings
        self._clock = host.clock
        self._replicas = replicas
        self._leaders = leaders
        self._groups = groups
        self._on_marker = on_marker

    def deliver_at_once(self, marker: Marker, partitions: Sequence[NamedPartition]) -> bool:
        """Succeeds if every partition is here, and commits with no sync or follower to wait for."""
        try:
            replicas = [self._replicas.leader(*partition) for partition in partitions]
            if any(replica.syncs_first or replica.followers for replica in replicas):
                return False
            for replica in replicas:
                self._append(marker, replica)
        except KafkaError:
            return False
        return True

    async def deliver(self, marker: Marker, partitions: Sequence[NamedPartition]) -> None:
        """Return once each partition has committed the marker, or has been deleted."""
        pause = _FIRST_PAUSE_S
        while failures := await self._send(marker, partitions):
            # A partition that has seen a later epoch must already have this marker.
            over = ErrorCode.INVALID_PRODUCER_EPOCH
            if over in failures.values() and self._settings.behaviour.stalls_at_fenced_marker:
                await trio.sleep_forever()
            partitions = [partition for partition, code in failures.items() if code is not over]
            if partitions:
                await trio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_S)

    async def _send(self, marker: Marker, partitions: Sequence[NamedPartition]) -> Failures:
        by_leader: dict[int, list[NamedPartition]] = {}
        for partition in partitions:
            if (leader := self._leaders.of(partition)) is not None:
                by_leader.setdefault(leader, []).append(partition)
        if len(by_leader) == 1:
            return await self._send_to(*by_leader.popitem(), marker)
        failures: dict[NamedPartition, ErrorCode] = {}

        async def send(leader: int, led: list[NamedPartition]) -> None:
            failures.update(await self._send_to(leader, led, marker))

        async with trio.open_nursery() as nursery:
            for leader, led in by_leader.items():
                nursery.start_soon(send, leader, led)
        return failures

    async def _send_to(
        self, leader: int, partitions: list[NamedPartition], marker: Marker
    ) -> Failures:
        if leader == self._leaders.node_id:
            return await self.write(marker, partitions)
        writable = WritableTxnMarker(
            producer_id=marker.producer.id,
            producer_epoch=marker.producer.epoch,
            transaction_result=marker.commit,
            coordinator_epoch=marker.coordinator_epoch,
            transaction_version=BUMPING_VERSION if marker.bumped else 0,
            topics=[
                WritableTxnMarkerTopic(name=topic, partition_indexes=indexes)
                for topic, indexes in by_topic(partitions)
            ],
        )
        request = WriteTxnMarkersRequest(markers=[writable])
        try:
            response = await self._leaders.request(partitions[0], WRITE_TXN_MARKERS, request)
        except KafkaError as error:
            return dict.fromkeys(partitions, error.code)
        return {
            (topic.name, each.partition_index): each.error_code
            for result in response.markers
            for topic in result.topics
            for each in topic.partitions
            if each.error_code
        }

    async def write(self, marker: Marker, partitions: Sequence[NamedPartition]) -> Failures:
        """Append to partitions that this broker leads, and then wait for all of them."""
        failures = {}
        uncommitted = []
        for partition in partitions:
            try:
                replica = self._replicas.leader(*partition)
                self._append(marker, replica)
            except KafkaError as error:
                failures[partition] = error.code
                continue
            if replica.high_watermark < replica.log.end_offset:
                uncommitted.append(
                    (partition, replica, replica.log.end_offset, replica.leader_epoch)
                )
        if uncommitted:
            # Sooner than a coordinator gives up on the request.
            deadline = trio.current_time() + self._settings.request_timeout_ms / 2000
            for partition, replica, end, epoch in uncommitted:
                try:
                    await replica.committed(end, epoch, deadline)
                except KafkaError as error:
                    failures[partition] = error.code
        return failures

    def _append(self, marker: Marker, replica: Replica) -> None:
        producer, commit, epoch = marker.producer, marker.commit, marker.coordinator_epoch
        demands_more = self._settings.behaviour.demands_min_isr_beyond_replicas
        if demands_more and replica.is_smaller_than_min_isr:
            raise KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS)
        if producer.epoch < 0:
            raise KafkaError(ErrorCode.INVALID_PRODUCER_EPOCH)
        if marker.bumped:
            replica.log.producers.check_bumped_marker(producer.id, producer.epoch)
        if replica.topic == self._groups.topic:
            self._append_to_offsets(marker, replica)
        else:
            now = self._clock.now()
            batch = build_marker(producer.id, producer.epoch, commit, epoch, now)
            replica.append(memoryview(batch), read_header(batch), now, True)
        self._on_marker(marker)

    def _append_to_offsets(self, marker: Marker, replica: Replica) -> None:
        """Through the group coordinator, whose pending offsets it settles."""
        shard = next((s for s in self._groups.loaded_shards() if s.replica is replica), None)
        if shard is None:
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        verdict = marker.producer, marker.commit, marker.coordinator_epoch
        try:
            shard.execute(lambda state, turn: shard.write_marker(*verdict))
        except KafkaError as error:
            if error.code in UNREACHABLE:
                raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER) from error
            raise
