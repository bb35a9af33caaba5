"""The state machine of one partition of `__share_group_state`.

Stored state only moves forward: the start offset and delivery counts rise, and a record that is
done stays done. So writes may be repeated, or overtake each other, and do no harm.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import delete_share_group_state as deletion
from ....protocol.messages import initialize_share_group_state as initialization
from ....protocol.messages import read_share_group_state as reading
from ....protocol.messages import read_share_group_state_summary as summary
from ....protocol.messages import write_share_group_state as writing
from ..groups.group import Metadata
from ..machine import Machine, Turn
from ..sweep import Sweep, drain
from .ranges import (
    ACKNOWLEDGED,
    ARCHIVED,
    ARCHIVING,
    AVAILABLE,
    DeliveryStatus,
    Span,
    count_done,
    repaint,
    skip_done,
)
from .records import FORMAT, NO_LEADER_EPOCH, NO_OFFSET, Snapshot, SnapshotKey, to_batches, to_spans

_INT32_MAX = 2**31 - 1
_LAST_OFFSET = 2**63 - 1


class ShareStates(Machine):
    format = FORMAT

    def __init__(self, metadata: Metadata) -> None:
        super().__init__()
        self.snapshots: dict[SnapshotKey, Snapshot] = {}
        self._metadata = metadata
        self._by_topic: dict[bytes, dict[SnapshotKey, None]] = {}
        self._orphans = Sweep(self.timers, self._delete_orphans)

    def apply(self, key: SnapshotKey, value: Snapshot | None, producer_id: int) -> None:
        if value is not None:
            self.snapshots[key] = value
            self._by_topic.setdefault(key.topic_id, {})[key] = None
            return
        self.snapshots.pop(key, None)
        if keys := self._by_topic.get(key.topic_id):
            keys.pop(key, None)
            if not keys:
                del self._by_topic[key.topic_id]

    def resume(self, turn: Turn) -> None:
        self.forget_deleted(turn, list(self._by_topic))

    def discard(self) -> None:
        super().discard()
        del self._orphans

    def forget_deleted(self, turn: Turn, topic_ids: Iterable[bytes]) -> None:
        """Sweeps away the state of those topics, if the metadata says that they were deleted."""
        deleted = self._metadata.image.deleted_topics
        for topic_id in topic_ids:
            if topic_id in self._by_topic and topic_id in deleted:
                self._orphans.add(turn, drain(self._by_topic.pop(topic_id)))

    def _delete_orphans(self, turn: Turn, keys: list[SnapshotKey]) -> None:
        turn.write([(key, None) for key in keys if key in self.snapshots])

    def initialize(
        self, turn: Turn, key: SnapshotKey, data: initialization.PartitionData
    ) -> initialization.PartitionResult:
        """Start afresh in a new state epoch. A repeat must not undo what has happened since."""
        self._check_partition(key, data.state_epoch)
        old = self.snapshots.get(key)
        if old is not None and data.state_epoch < old.state_epoch:
            raise KafkaError(ErrorCode.FENCED_STATE_EPOCH)
        if old is None or data.state_epoch > old.state_epoch:
            start = max(data.start_offset, NO_OFFSET)
            new = Snapshot(
                state_epoch=data.state_epoch,
                start_offset=start,
                delivery_complete_count=-1 if start == NO_OFFSET else 0,
                create_timestamp=turn.now,
                write_timestamp=turn.now,
            )
            turn.write([(key, new)])
        return initialization.PartitionResult(partition=key.partition)

    def read(
        self, turn: Turn, key: SnapshotKey, data: reading.PartitionData
    ) -> reading.PartitionResult:
        """Also fences earlier leaders.

        It always writes: only a commit proves that this coordinator has not been replaced.
        """
        stored = self._for_leader(key, data.leader_epoch)
        turn.write([(key, replace(stored, leader_epoch=data.leader_epoch))])
        return reading.PartitionResult(
            partition=key.partition,
            state_epoch=stored.state_epoch,
            start_offset=stored.start_offset,
            state_batches=to_batches(to_spans(stored.state_batches), reading.StateBatch),
        )

    def write(
        self, turn: Turn, key: SnapshotKey, data: writing.PartitionData
    ) -> writing.PartitionResult:
        if data.state_epoch < 0:
            raise KafkaError(ErrorCode.INVALID_REQUEST, "The state epoch is negative.")
        stored = self._for_leader(key, data.leader_epoch)
        # A leader that has not read this state is writing about an earlier one.
        if data.state_epoch != stored.state_epoch or data.leader_epoch != stored.leader_epoch:
            raise KafkaError(ErrorCode.FENCED_STATE_EPOCH)
        start = max(stored.start_offset, data.start_offset)
        spans = repaint(to_spans(stored.state_batches), start, _checked(data), _further)
        new = replace(
            stored,
            start_offset=skip_done(spans, start),
            delivery_complete_count=min(count_done(spans), _INT32_MAX),
            write_timestamp=turn.now,
            state_batches=to_batches(spans, writing.StateBatch),
        )
        turn.write([(key, new)])
        return writing.PartitionResult(partition=key.partition)

    def summarize(
        self, turn: Turn, key: SnapshotKey, data: summary.PartitionData
    ) -> summary.PartitionResult:
        self._check_partition(key)
        stored = self.snapshots.get(key) or Snapshot()
        return summary.PartitionResult(
            partition=key.partition,
            state_epoch=stored.state_epoch,
            leader_epoch=0 if stored.leader_epoch == NO_LEADER_EPOCH else stored.leader_epoch,
            start_offset=stored.start_offset,
            delivery_complete_count=stored.delivery_complete_count,
        )

    def delete(
        self, turn: Turn, key: SnapshotKey, data: deletion.PartitionData
    ) -> deletion.PartitionResult:
        if key in self.snapshots:
            turn.write([(key, None)])
        else:
            self._check_partition(key)
        return deletion.PartitionResult(partition=key.partition)

    def _check_partition(self, key: SnapshotKey, epoch: int = 0) -> None:
        if key.partition < 0 or epoch < 0:
            raise KafkaError(ErrorCode.INVALID_REQUEST, "A partition or an epoch is negative.")
        topic = self._metadata.image.topics_by_id.get(key.topic_id)
        if topic is None or key.partition >= len(topic.partitions):
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)

    def _for_leader(self, key: SnapshotKey, leader_epoch: int) -> Snapshot:
        stored = self.snapshots.get(key)
        if stored is None or leader_epoch < 0:
            raise KafkaError(
                ErrorCode.INVALID_REQUEST,
                "The partition has no state in the group, or its epoch is negative.",
            )
        if leader_epoch < stored.leader_epoch:
            raise KafkaError(ErrorCode.FENCED_LEADER_EPOCH)
        self._check_partition(key)
        return stored


def _checked(data: writing.PartitionData) -> list[Span]:
    spans, previous = to_spans(data.state_batches), 0
    for first, stop, status in spans:
        known = (
            status.state in (AVAILABLE, ACKNOWLEDGED, ARCHIVING, ARCHIVED)
            and status.deliveries >= 0
        )
        if not (known and previous <= first < stop <= _LAST_OFFSET):
            raise KafkaError(
                ErrorCode.INVALID_REQUEST, "State batches must be in order, and in a stored state."
            )
        previous = stop
    return spans


def _further(old: DeliveryStatus, new: DeliveryStatus) -> DeliveryStatus:
    return old if old.is_done else max(old, new)
