"""The records of `__share_group_state`, in Kafka's format.

Each is a whole snapshot, so that plain compaction keeps the topic small. Kafka also writes
updates, and has to prune the topic itself.
"""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

from msgspec import Struct

from ....protocol.messages.write_share_group_state import StateBatch
from ....protocol.types import NO_UUID, Int32, Int64, Tag, Uuid
from ..record_format import RecordFormat, RecordType
from .ranges import DeliveryStatus, Span

NO_OFFSET = -1
NO_LEADER_EPOCH = -1

B = TypeVar("B")


class SnapshotKey(Struct, frozen=True, gc=False):
    group_id: str = ""
    topic_id: Uuid = NO_UUID
    partition: Int32 = 0


class Snapshot(Struct, kw_only=True):
    snapshot_epoch: Int32 = 0
    state_epoch: Int32 = 0
    leader_epoch: Int32 = NO_LEADER_EPOCH
    start_offset: Int64 = NO_OFFSET
    delivery_complete_count: Annotated[Int32, Tag(0)] = -1
    create_timestamp: Int64 = 0
    write_timestamp: Int64 = 0
    state_batches: list[StateBatch] = []


FORMAT = RecordFormat([RecordType(0, SnapshotKey, Snapshot)])


def to_spans(batches: Iterable[Any]) -> list[Span]:
    """From the `StateBatch` of any message."""
    return [
        (
            each.first_offset,
            each.last_offset + 1,
            DeliveryStatus(each.delivery_state, each.delivery_count),
        )
        for each in batches
    ]


def to_batches(spans: Iterable[Span], batch_type: Callable[..., B]) -> list[B]:
    return [
        batch_type(
            first_offset=first,
            last_offset=stop - 1,
            delivery_state=status.state,
            delivery_count=status.deliveries,
        )
        for first, stop, status in spans
    ]
