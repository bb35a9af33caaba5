"""StreamsGroupDescribe: the topology, members and tasks of streams groups (KIP-1071)."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct, field

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int32, Since
from .streams_group_heartbeat import Endpoint, KeyValue, TaskIds, TaskOffset, TopicInfo

#: As a `topology_description_status`: the broker has no list of the topology's processors.
NOT_STORED = 1


class StreamsGroupDescribeRequest(Struct, kw_only=True):
    group_ids: list[str] = []
    include_authorized_operations: bool = False
    include_topology_description: Annotated[bool, Since(1)] = False


class Subtopology(Struct, kw_only=True):
    subtopology_id: str = ""
    source_topics: list[str] = []
    repartition_sink_topics: list[str] = []
    state_changelog_topics: list[TopicInfo] = []
    repartition_source_topics: list[TopicInfo] = []


class Topology(Struct, kw_only=True):
    epoch: Int32 = 0
    subtopologies: list[Subtopology] | None = None


class Assignment(Struct, kw_only=True):
    active_tasks: list[TaskIds] = []
    standby_tasks: list[TaskIds] = []
    warmup_tasks: list[TaskIds] = []


class Member(Struct, kw_only=True):
    member_id: str = ""
    member_epoch: Int32 = 0
    instance_id: str | None = None
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    topology_epoch: Int32 = 0
    process_id: str = ""
    user_endpoint: Endpoint | None = None
    client_tags: list[KeyValue] = []
    task_offsets: list[TaskOffset] = []
    task_end_offsets: list[TaskOffset] = []
    assignment: Assignment = field(default_factory=Assignment)
    target_assignment: Assignment = field(default_factory=Assignment)
    is_classic: bool = False


class Node(Struct, kw_only=True):
    name: str = ""
    node_type: Int8 = 0
    source_topics: list[str] = []
    sink_topic: str | None = None
    stores: list[str] = []
    successors: list[str] = []


class SubtopologyDescription(Struct, kw_only=True):
    subtopology_id: str = ""
    nodes: list[Node] = []


class GlobalStore(Struct, kw_only=True):
    source: Node = field(default_factory=Node)
    processor: Node = field(default_factory=Node)


class TopologyDescription(Struct, kw_only=True):
    subtopologies: list[SubtopologyDescription] = []
    global_stores: list[GlobalStore] = []


class DescribedGroup(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    group_id: str = ""
    group_state: str = ""
    group_epoch: Int32 = 0
    assignment_epoch: Int32 = 0
    topology: Topology | None = None
    members: list[Member] = []
    authorized_operations: Int32 = -(2**31)
    topology_description: Annotated[TopologyDescription | None, Since(1)] = None
    topology_description_status: Annotated[Int8, Since(1)] = 0
    assignor_name: Annotated[str | None, Since(1)] = None


class StreamsGroupDescribeResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    groups: list[DescribedGroup] = []


STREAMS_GROUP_DESCRIBE = Api(
    89,
    StreamsGroupDescribeRequest,
    StreamsGroupDescribeResponse,
    versions=range(2),
    flexible_from=0,
)
