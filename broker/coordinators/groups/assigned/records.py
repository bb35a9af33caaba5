"""What the records of consumer groups and share groups have in common."""

from typing import Annotated, NamedTuple

from msgspec import Struct

from .....protocol.types import NO_UUID, Int32, Int64, Tag, Uuid
from ...record_format import RecordType


class GroupKey(Struct, frozen=True):
    group_id: str = ""


class MemberKey(Struct, frozen=True):
    group_id: str = ""
    member_id: str = ""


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
    """The five kinds of record that both have, each under numbers and key types of its own."""

    #: By group. Its value has the fields `epoch` and `metadata_hash`.
    epoch: RecordType
    #: By member: what it has said of itself.
    profile: RecordType
    #: By group, with a `TargetEpochValue`.
    target_epoch: RecordType
    #: By member, with a `TargetValue`.
    target: RecordType
    #: By member: what it has been given so far.
    current: RecordType
