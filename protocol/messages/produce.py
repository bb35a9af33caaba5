"""Produce: appends a record batch to each of some partitions.

Versions 0 to 2 carry the older record formats of `message_sets.py`.
"""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int16, Int32, Int64, Records, Since, Tag, Until, Uuid


class PartitionProduceData(Struct, kw_only=True):
    index: Int32 = 0
    records: Records | None = None


class TopicProduceData(Struct, kw_only=True):
    name: Annotated[str, Until(12)] = ""
    topic_id: Annotated[Uuid, Since(13)] = NO_UUID
    partition_data: list[PartitionProduceData] = []


class ProduceRequest(Struct, kw_only=True):
    transactional_id: Annotated[str | None, Since(3)] = None
    acks: Int16 = 0
    timeout_ms: Int32 = 0
    topic_data: list[TopicProduceData] = []


class BatchIndexAndErrorMessage(Struct, kw_only=True):
    batch_index: Int32 = 0
    batch_index_error_message: str | None = None


class LeaderIdAndEpoch(Struct, kw_only=True, frozen=True):
    leader_id: Int32 = -1
    leader_epoch: Int32 = -1


class PartitionProduceResponse(Struct, kw_only=True):
    index: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    base_offset: Int64 = 0
    log_append_time_ms: Annotated[Int64, Since(2)] = -1
    log_start_offset: Annotated[Int64, Since(5)] = -1
    record_errors: Annotated[list[BatchIndexAndErrorMessage], Since(8)] = []
    error_message: Annotated[str | None, Since(8)] = None
    current_leader: Annotated[LeaderIdAndEpoch, Since(10), Tag(0)] = LeaderIdAndEpoch()


class TopicProduceResponse(Struct, kw_only=True):
    name: Annotated[str, Until(12)] = ""
    topic_id: Annotated[Uuid, Since(13)] = NO_UUID
    partition_responses: list[PartitionProduceResponse] = []


class NodeEndpoint(Struct, kw_only=True):
    node_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    rack: str | None = None


class ProduceResponse(Struct, kw_only=True):
    responses: list[TopicProduceResponse] = []
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    node_endpoints: Annotated[list[NodeEndpoint], Since(10), Tag(0)] = []


PRODUCE = Api(0, ProduceRequest, ProduceResponse, versions=range(14), flexible_from=9)
