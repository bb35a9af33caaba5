"""ReadShareGroupState: loads the stored state of share partitions (KIP-932)."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int8, Int16, Int32, Int64, Uuid


class PartitionData(Struct, kw_only=True):
    partition: Int32 = 0
    leader_epoch: Int32 = 0


class ReadStateData(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[PartitionData] = []


class ReadShareGroupStateRequest(Struct, kw_only=True):
    group_id: str = ""
    topics: list[ReadStateData] = []


class StateBatch(Struct, kw_only=True):
    first_offset: Int64 = 0
    last_offset: Int64 = 0
    delivery_state: Int8 = 0
    delivery_count: Int16 = 0


class PartitionResult(Struct, kw_only=True):
    partition: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    state_epoch: Int32 = 0
    start_offset: Int64 = 0
    state_batches: list[StateBatch] = []


class ReadStateResult(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[PartitionResult] = []


class ReadShareGroupStateResponse(Struct, kw_only=True):
    results: list[ReadStateResult] = []


READ_SHARE_GROUP_STATE = Api(
    84, ReadShareGroupStateRequest, ReadShareGroupStateResponse, versions=range(1), flexible_from=0
)
