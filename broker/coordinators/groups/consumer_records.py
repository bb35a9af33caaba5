"""The records of consumer groups (KIP-848), in Kafka's formats."""

from typing import Annotated

from msgspec import Struct

from ....protocol.types import NO_UUID, Int8, Int32, Int64, Tag, Uuid
from ..record_format import RecordType


class GroupKey(Struct, frozen=True):
    group_id: str = ""


class MemberKey(Struct, frozen=True):
    group_id: str = ""
    member_id: str = ""


class EpochKey(GroupKey, frozen=True):
    pass


class EpochValue(Struct, kw_only=True):
    epoch: Int32 = 0
    metadata_hash: Annotated[Int64, Tag(0)] = 0


class ProfileKey(MemberKey, frozen=True):
    pass


class ClassicProtocol(Struct, kw_only=True):
    name: str = ""
    metadata: bytes = b""


class ClassicProfile(Struct, kw_only=True):
    session_timeout_ms: Int32 = 0
    protocols: list[ClassicProtocol] = []


class Profile(Struct, kw_only=True):
    """What a member has said of itself."""

    instance_id: str | None = None
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    subscribed_topic_names: list[str] = []
    subscribed_topic_regex: str | None = ""
    rebalance_timeout_ms: Int32 = -1
    server_assignor: str | None = None
    classic: Annotated[ClassicProfile | None, Tag(0)] = None


class TargetEpochKey(GroupKey, frozen=True):
    pass


class TargetEpochValue(Struct, kw_only=True):
    assignment_epoch: Int32 = 0
    assignment_timestamp: Annotated[Int64, Tag(0)] = 0


class TargetKey(MemberKey, frozen=True):
    pass


class TopicPartitions(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[Int32] = []


class TargetValue(Struct, kw_only=True):
    topic_partitions: list[TopicPartitions] = []


class CurrentKey(MemberKey, frozen=True):
    pass


class HeldPartitions(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[Int32] = []
    assignment_epochs: Annotated[list[Int32] | None, Tag(0)] = None


class CurrentValue(Struct, kw_only=True):
    member_epoch: Int32 = 0
    previous_member_epoch: Int32 = 0
    state: Int8 = 0
    assigned_partitions: list[HeldPartitions] = []
    partitions_pending_revocation: list[HeldPartitions] = []


class PatternKey(Struct, frozen=True):
    group_id: str = ""
    pattern: str = ""


class PatternValue(Struct, kw_only=True):
    topics: list[str] = []
    version: Int64 = 0
    timestamp: Int64 = 0


EPOCH = RecordType(3, EpochKey, EpochValue)
PROFILE = RecordType(5, ProfileKey, Profile)
TARGET_EPOCH = RecordType(6, TargetEpochKey, TargetEpochValue)
TARGET = RecordType(7, TargetKey, TargetValue)
CURRENT = RecordType(8, CurrentKey, CurrentValue)
PATTERN = RecordType(16, PatternKey, PatternValue)
