"""DeleteRecords: moves the start of logs forward."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Int64


class DeleteRecordsPartition(Struct, kw_only=True):
    partition_index: Int32 = 0
    offset: Int64 = 0


class DeleteRecordsTopic(Struct, kw_only=True):
    name: str = ""
    partitions: list[DeleteRecordsPartition] = []


class DeleteRecordsRequest(Struct, kw_only=True):
    topics: list[DeleteRecordsTopic] = []
    timeout_ms: Int32 = 0


class DeleteRecordsPartitionResult(Struct, kw_only=True):
    partition_index: Int32 = 0
    low_watermark: Int64 = 0
    error_code: ErrorCode = ErrorCode.NONE


class DeleteRecordsTopicResult(Struct, kw_only=True):
    name: str = ""
    partitions: list[DeleteRecordsPartitionResult] = []


class DeleteRecordsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    topics: list[DeleteRecordsTopicResult] = []


DELETE_RECORDS = Api(
    21, DeleteRecordsRequest, DeleteRecordsResponse, versions=range(3), flexible_from=2
)
