"""The records of share groups (KIP-932), in Kafka's formats."""

from msgspec import Struct

from .....protocol.types import NO_UUID, Int8, Int32, Int64, Uuid
from ...record_format import RecordType
from ..assigned.records import (
    AssignedRecords,
    GroupKey,
    MemberKey,
    TargetEpochValue,
    TargetValue,
    TopicPartitions,
)


class ProfileKey(MemberKey, frozen=True):
    pass


class Profile(Struct, kw_only=True):
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    subscribed_topic_names: list[str] = []


class EpochKey(GroupKey, frozen=True):
    pass


class EpochValue(Struct, kw_only=True):
    epoch: Int32 = 0
    metadata_hash: Int64 = 0


class TargetEpochKey(GroupKey, frozen=True):
    pass


class TargetKey(MemberKey, frozen=True):
    pass


class CurrentKey(MemberKey, frozen=True):
    pass


class Current(Struct, kw_only=True):
    member_epoch: Int32 = 0
    previous_member_epoch: Int32 = 0
    state: Int8 = 0
    assigned_partitions: list[TopicPartitions] = []


class TopicsKey(GroupKey, frozen=True):
    pass


class Topic(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    topic_name: str = ""


class StatefulTopic(Topic, kw_only=True):
    partitions: list[Int32] = []


class Topics(Struct, kw_only=True):
    """The partitions that may have state at a share coordinator. We fill only `initialized`."""

    initializing: list[StatefulTopic] = []
    initialized: list[StatefulTopic] = []
    deleting: list[Topic] = []


ASSIGNED = AssignedRecords(
    profile=RecordType(10, ProfileKey, Profile),
    epoch=RecordType(11, EpochKey, EpochValue),
    target_epoch=RecordType(12, TargetEpochKey, TargetEpochValue),
    target=RecordType(13, TargetKey, TargetValue),
    current=RecordType(14, CurrentKey, Current),
)
TOPICS = RecordType(15, TopicsKey, Topics)
