"""WriteShareGroupState: stores changes in the delivery state of share partitions (KIP-932)."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int8, Int16, Int32, Int64, Since, Uuid


class StateBatch(Struct, kw_only=True):
    first_offset: Int64 = 0
    last_offset: Int64 = 0
    delivery_state: Int8 = 0
    delivery_count: Int16 = 0


class PartitionData(Struct, kw_only=True):
    partition: Int32 = 0
    state_epoch: Int32 = 0
    leader_epoch: Int32 = 0
    start_offset: Int64 = 0
    delivery_complete_count: Annotated[Int32, Since(1)] = -1
    state_batches: list[StateBatch] = []


class WriteStateData(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[PartitionData] = []


class WriteShareGroupStateRequest(Struct, kw_only=True):
    group_id: str = ""
    topics: list[WriteStateData] = []


class PartitionResult(Struct, kw_only=True):
    partition: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


class WriteStateResult(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[PartitionResult] = []


class WriteShareGroupStateResponse(Struct, kw_only=True):
    results: list[WriteStateResult] = []


WRITE_SHARE_GROUP_STATE = Api(
    85,
    WriteShareGroupStateRequest,
    WriteShareGroupStateResponse,
    versions=range(2),
    flexible_from=0,
)
