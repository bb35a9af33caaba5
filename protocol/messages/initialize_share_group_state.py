"""InitializeShareGroupState: starts the stored state of share partitions (KIP-932)."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int32, Int64, Uuid


class PartitionData(Struct, kw_only=True):
    partition: Int32 = 0
    state_epoch: Int32 = 0
    start_offset: Int64 = 0


class InitializeStateData(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[PartitionData] = []


class InitializeShareGroupStateRequest(Struct, kw_only=True):
    group_id: str = ""
    topics: list[InitializeStateData] = []


class PartitionResult(Struct, kw_only=True):
    partition: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


class InitializeStateResult(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[PartitionResult] = []


class InitializeShareGroupStateResponse(Struct, kw_only=True):
    results: list[InitializeStateResult] = []


INITIALIZE_SHARE_GROUP_STATE = Api(
    83,
    InitializeShareGroupStateRequest,
    InitializeShareGroupStateResponse,
    versions=range(1),
    flexible_from=0,
)
