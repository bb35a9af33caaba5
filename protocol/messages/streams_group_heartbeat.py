"""StreamsGroupHeartbeat: a Kafka Streams thread states its topology and gets tasks (KIP-1071)."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Annotated, Any

from msgspec import Struct, field

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int16, Int32, Int64, Since, Uint16, Until


class KeyValue(Struct, kw_only=True):
    key: str = ""
    value: str = ""


class TopicInfo(Struct, kw_only=True):
    """An internal topic. A count of 0 leaves the choice to the broker."""

    name: str = ""
    partitions: Int32 = 0
    replication_factor: Int16 = 0
    topic_configs: list[KeyValue] = []


class CopartitionGroup(Struct, kw_only=True):
    """Topics that are joined, each by its place in the subtopology's list of the same name."""

    source_topics: list[Int16] = []
    source_topic_regex: list[Int16] = []
    repartition_source_topics: list[Int16] = []


class Subtopology(Struct, kw_only=True):
    subtopology_id: str = ""
    source_topics: list[str] = []
    source_topic_regex: list[str] = []
    state_changelog_topics: list[TopicInfo] = []
    repartition_sink_topics: list[str] = []
    repartition_source_topics: list[TopicInfo] = []
    copartition_groups: list[CopartitionGroup] = []


class Topology(Struct, kw_only=True):
    epoch: Int32 = 0
    subtopologies: list[Subtopology] = []


class Endpoint(Struct, kw_only=True):
    host: str = ""
    port: Uint16 = 0


class TaskOffset(Struct, kw_only=True):
    subtopology_id: str = ""
    partition: Int32 = 0
    offset: Int64 = 0


class TaskIds(Struct, kw_only=True):
    subtopology_id: str = ""
    partitions: list[Int32] = []


class StreamsGroupHeartbeatRequest(Struct, kw_only=True):
    group_id: str = ""
    member_id: str = ""
    member_epoch: Int32 = 0
    endpoint_information_epoch: Int32 = 0
    instance_id: str | None = None
    rack_id: str | None = None
    rebalance_timeout_ms: Int32 = -1
    topology: Topology | None = None
    active_tasks: list[TaskIds] | None = None
    standby_tasks: list[TaskIds] | None = None
    warmup_tasks: list[TaskIds] | None = None
    process_id: str | None = None
    user_endpoint: Endpoint | None = None
    client_tags: list[KeyValue] | None = None
    task_offsets: list[TaskOffset] | None = None
    task_end_offsets: list[TaskOffset] | None = None
    shutdown_application: bool = False


class StatusCode(IntEnum):
    STALE_TOPOLOGY = 0
    MISSING_SOURCE_TOPICS = 1
    INCORRECTLY_PARTITIONED_TOPICS = 2
    MISSING_INTERNAL_TOPICS = 3
    SHUTDOWN_APPLICATION = 4
    ASSIGNMENT_DELAYED = 5


class Status(Struct, kw_only=True):
    status_code: Int8 = 0
    status_detail: str = ""


class TopicPartition(Struct, kw_only=True):
    topic: str = ""
    partitions: list[Int32] = []


class EndpointToPartitions(Struct, kw_only=True):
    user_endpoint: Endpoint = field(default_factory=Endpoint)
    active_partitions: list[TopicPartition] = []
    standby_partitions: list[TopicPartition] = []


class StreamsGroupHeartbeatResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    member_id: str = ""
    member_epoch: Int32 = 0
    heartbeat_interval_ms: Int32 = 0
    acceptable_recovery_lag_legacy: Annotated[Int32, Until(0)] = 0
    task_offset_interval_ms: Int32 = 0
    acceptable_recovery_lag: Annotated[Int64, Since(1)] = -1
    status: list[Status] | None = []
    active_tasks: list[TaskIds] | None = None
    standby_tasks: list[TaskIds] | None = None
    warmup_tasks: list[TaskIds] | None = None
    topology_description_required: Annotated[bool, Since(1)] = False
    endpoint_information_epoch: Int32 = 0
    partitions_by_user_endpoint: list[EndpointToPartitions] | None = None


STREAMS_GROUP_HEARTBEAT = Api(
    88,
    StreamsGroupHeartbeatRequest,
    StreamsGroupHeartbeatResponse,
    versions=range(2),
    flexible_from=0,
)


def inputs_of(subtopology: Any) -> list[str]:
    """The topics that it reads. Takes the subtopology of a heartbeat or of a description."""
    repartitioned = (topic.name for topic in subtopology.repartition_source_topics)
    return [*subtopology.source_topics, *repartitioned]


def partitions_read(
    tasks: Iterable[TaskIds], subtopologies: Mapping[str, Any], sizes: Mapping[str, int]
) -> dict[str, list[int]]:
    """By topic. A task reads the partition of its number in each input that has one."""
    return {
        name: indexes
        for each in tasks
        for name in inputs_of(subtopologies[each.subtopology_id])
        if (indexes := [index for index in each.partitions if index < sizes.get(name, 0)])
    }
