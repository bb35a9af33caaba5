"""The records of streams groups (KIP-1071), in Kafka's formats."""

from typing import Annotated

from msgspec import Struct

from .....protocol.messages.streams_group_heartbeat import Endpoint, KeyValue, TaskIds, Topology
from .....protocol.types import Int8, Int32, Int64, Tag
from ...record_format import RecordType
from ..assigned.records import AssignedRecords, GroupKey, MemberKey, TargetEpochValue


class EpochKey(GroupKey, frozen=True):
    pass


class EpochValue(Struct, kw_only=True):
    epoch: Int32 = 0
    metadata_hash: Int64 = 0


class ProfileKey(MemberKey, frozen=True):
    pass


class Profile(Struct, kw_only=True):
    """What a member has said of itself. A member is one thread of a process."""

    instance_id: str | None = None
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    rebalance_timeout_ms: Int32 = -1
    topology_epoch: Int32 = 0
    process_id: str = ""
    user_endpoint: Endpoint | None = None
    client_tags: list[KeyValue] = []


class TargetEpochKey(GroupKey, frozen=True):
    pass


class TargetKey(MemberKey, frozen=True):
    pass


class TargetValue(Struct, kw_only=True):
    active_tasks: list[TaskIds] = []
    standby_tasks: list[TaskIds] = []
    warmup_tasks: list[TaskIds] = []


class CurrentKey(MemberKey, frozen=True):
    pass


class HeldTasks(Struct, kw_only=True):
    subtopology_id: str = ""
    partitions: list[Int32] = []
    assignment_epochs: Annotated[list[Int32] | None, Tag(0)] = None


class CurrentValue(Struct, kw_only=True):
    member_epoch: Int32 = 0
    previous_member_epoch: Int32 = 0
    state: Int8 = 0  # One more than the `MemberState`.
    active_tasks: list[HeldTasks] = []
    standby_tasks: list[HeldTasks] = []
    warmup_tasks: list[HeldTasks] = []
    active_tasks_pending_revocation: list[HeldTasks] = []
    standby_tasks_pending_revocation: list[HeldTasks] = []
    warmup_tasks_pending_revocation: list[HeldTasks] = []


class TopologyKey(GroupKey, frozen=True):
    pass


ASSIGNED = AssignedRecords(
    epoch=RecordType(17, EpochKey, EpochValue),
    profile=RecordType(19, ProfileKey, Profile),
    target_epoch=RecordType(20, TargetEpochKey, TargetEpochValue),
    target=RecordType(21, TargetKey, TargetValue),
    current=RecordType(22, CurrentKey, CurrentValue),
)
TOPOLOGY = RecordType(23, TopologyKey, Topology)
