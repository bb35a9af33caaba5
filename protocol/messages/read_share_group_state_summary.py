"""ReadShareGroupStateSummary: where share partitions start, without their batches (KIP-932)."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int32, Int64, Since, Uuid


class PartitionData(Struct, kw_only=True):
    partition: Int32 = 0
    leader_epoch: Int32 = 0


class ReadStateSummaryData(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[PartitionData] = []


class ReadShareGroupStateSummaryRequest(Struct, kw_only=True):
    group_id: str = ""
    topics: list[ReadStateSummaryData] = []


class PartitionResult(Struct, kw_only=True):
    partition: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    state_epoch: Int32 = 0
    leader_epoch: Int32 = 0
    start_offset: Int64 = 0
    delivery_complete_count: Annotated[Int32, Since(1)] = -1


class ReadStateSummaryResult(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[PartitionResult] = []


class ReadShareGroupStateSummaryResponse(Struct, kw_only=True):
    results: list[ReadStateSummaryResult] = []


READ_SHARE_GROUP_STATE_SUMMARY = Api(
    87,
    ReadShareGroupStateSummaryRequest,
    ReadShareGroupStateSummaryResponse,
    versions=range(2),
    flexible_from=0,
)
