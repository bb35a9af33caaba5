"""DescribeProducers: shows the producers that partitions remember."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Int64


class TopicRequest(Struct, kw_only=True):
    name: str = ""
    partition_indexes: list[Int32] = []


class DescribeProducersRequest(Struct, kw_only=True):
    topics: list[TopicRequest] = []


class ProducerState(Struct, kw_only=True):
    producer_id: Int64 = 0
    producer_epoch: Int32 = 0
    last_sequence: Int32 = -1
    last_timestamp: Int64 = -1
    coordinator_epoch: Int32 = 0
    current_txn_start_offset: Int64 = -1


class PartitionResponse(Struct, kw_only=True):
    partition_index: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    active_producers: list[ProducerState] = []


class TopicResponse(Struct, kw_only=True):
    name: str = ""
    partitions: list[PartitionResponse] = []


class DescribeProducersResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    topics: list[TopicResponse] = []


DESCRIBE_PRODUCERS = Api(
    61, DescribeProducersRequest, DescribeProducersResponse, versions=range(1), flexible_from=0
)
