"""The records of streams groups (KIP-1071), in Kafka's formats."""

from typing import Annotated

from msgspec import Struct

from .....protocol.messages.streams_group_heartbeat import Endpoint, KeyValue, TaskIds, Topology
from .....protocol.types import Int8, Int32, Tag
from ...record_format import RecordType
from ..assigned.records import EpochValue, GroupKey, assigned_records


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


class TargetValue(Struct, kw_only=True):
    active_tasks: list[TaskIds] = []
    standby_tasks: list[TaskIds] = []
    warmup_tasks: list[TaskIds] = []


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


ASSIGNED = assigned_records(
    epoch=(17, EpochValue),
    profile=(19, Profile),
    target_epoch=20,
    target=(21, TargetValue),
    current=(22, CurrentValue),
)
TOPOLOGY = RecordType(23, TopologyKey, Topology)
