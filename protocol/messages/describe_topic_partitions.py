"""DescribeTopicPartitions: topic metadata a page at a time, with eligible leaders (KIP-966)."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int32, Uuid


class TopicRequest(Struct, kw_only=True):
    name: str = ""


class Cursor(Struct, kw_only=True):
    topic_name: str = ""
    partition_index: Int32 = 0


class DescribeTopicPartitionsRequest(Struct, kw_only=True):
    topics: list[TopicRequest] = []
    response_partition_limit: Int32 = 2000
    cursor: Cursor | None = None


class DescribeTopicPartitionsResponsePartition(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    partition_index: Int32 = 0
    leader_id: Int32 = 0
    leader_epoch: Int32 = -1
    replica_nodes: list[Int32] = []
    isr_nodes: list[Int32] = []
    eligible_leader_replicas: list[Int32] | None = None
    last_known_elr: list[Int32] | None = None
    offline_replicas: list[Int32] = []


class DescribeTopicPartitionsResponseTopic(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    name: str | None = ""
    topic_id: Uuid = NO_UUID
    is_internal: bool = False
    partitions: list[DescribeTopicPartitionsResponsePartition] = []
    topic_authorized_operations: Int32 = -(2**31)


class DescribeTopicPartitionsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    topics: list[DescribeTopicPartitionsResponseTopic] = []
    next_cursor: Cursor | None = None


DESCRIBE_TOPIC_PARTITIONS = Api(
    75,
    DescribeTopicPartitionsRequest,
    DescribeTopicPartitionsResponse,
    versions=range(1),
    flexible_from=0,
)
