"""The records of consumer groups (KIP-848), in Kafka's formats."""

from typing import Annotated

from msgspec import Struct

from .....protocol.types import NO_UUID, Int8, Int32, Int64, Tag, Uuid
from ...record_format import RecordType
from ..assigned.records import TargetValue, assigned_records


class EpochValue(Struct, kw_only=True):
    epoch: Int32 = 0
    metadata_hash: Annotated[Int64, Tag(0)] = 0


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


ASSIGNED = assigned_records(
    epoch=(3, EpochValue),
    profile=(5, Profile),
    target_epoch=6,
    target=(7, TargetValue),
    current=(8, CurrentValue),
)
PATTERN = RecordType(16, PatternKey, PatternValue)
