"""DeleteShareGroupState: drops the stored state of share partitions (KIP-932)."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int32, Uuid


class PartitionData(Struct, kw_only=True):
    partition: Int32 = 0


class DeleteStateData(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[PartitionData] = []


class DeleteShareGroupStateRequest(Struct, kw_only=True):
    group_id: str = ""
    topics: list[DeleteStateData] = []


class PartitionResult(Struct, kw_only=True):
    partition: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


class DeleteStateResult(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[PartitionResult] = []


class DeleteShareGroupStateResponse(Struct, kw_only=True):
    results: list[DeleteStateResult] = []


DELETE_SHARE_GROUP_STATE = Api(
    86,
    DeleteShareGroupStateRequest,
    DeleteShareGroupStateResponse,
    versions=range(1),
    flexible_from=0,
)
