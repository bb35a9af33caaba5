"""What the records of consumer, share and streams groups have in common."""

from typing import Annotated, NamedTuple

from msgspec import Struct, defstruct

from .....protocol.types import NO_UUID, Int32, Int64, Tag, Uuid
from ...record_format import RecordType


class GroupKey(Struct, frozen=True):
    group_id: str = ""


class MemberKey(Struct, frozen=True):
    group_id: str = ""
    member_id: str = ""


class EpochValue(Struct, kw_only=True):
    epoch: Int32 = 0
    metadata_hash: Int64 = 0


class TargetEpochValue(Struct, kw_only=True):
    assignment_epoch: Int32 = 0
    assignment_timestamp: Annotated[Int64, Tag(0)] = 0
    # When the last member left. Kafka does not store it, and its tools skip the tag.
    emptied_at: Annotated[Int64, Tag(100)] = 0


class TopicPartitions(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[Int32] = []


class TargetValue(Struct, kw_only=True):
    topic_partitions: list[TopicPartitions] = []


class AssignedRecords(NamedTuple):
    """The five kinds of record that all have, each under numbers and key types of its own."""

    #: By group. Its value has the fields `epoch` and `metadata_hash`.
    epoch: RecordType
    #: By member: what it has said of itself.
    profile: RecordType
    #: By group, with a `TargetEpochValue`.
    target_epoch: RecordType
    #: By member: what it is to have.
    target: RecordType
    #: By member: what it has been given so far.
    current: RecordType


#: A record's number, and the type of its value.
_Declared = tuple[int, type[Struct]]


def assigned_records(
    *,
    epoch: _Declared,
    profile: _Declared,
    target_epoch: int,
    target: _Declared,
    current: _Declared,
) -> AssignedRecords:
    def declare(key: type[Struct], number: int, value: type[Struct]) -> RecordType:
        # A record's kind is told by the type of its key, so no two may share one.
        own_key = defstruct(f"{key.__name__}{number}", [], bases=(key,), module=__name__)
        return RecordType(number, own_key, value)

    return AssignedRecords(
        epoch=declare(GroupKey, *epoch),
        profile=declare(MemberKey, *profile),
        target_epoch=declare(GroupKey, target_epoch, TargetEpochValue),
        target=declare(MemberKey, *target),
        current=declare(MemberKey, *current),
    )
