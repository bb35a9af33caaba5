"""DeleteShareGroupOffsets: forgets an empty share group's progress in topics (KIP-932)."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int32, Uuid


class DeleteShareGroupOffsetsRequestTopic(Struct, kw_only=True):
    topic_name: str = ""


class DeleteShareGroupOffsetsRequest(Struct, kw_only=True):
    group_id: str = ""
    topics: list[DeleteShareGroupOffsetsRequestTopic] = []


class DeleteShareGroupOffsetsResponseTopic(Struct, kw_only=True):
    topic_name: str = ""
    topic_id: Uuid = NO_UUID
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


class DeleteShareGroupOffsetsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    responses: list[DeleteShareGroupOffsetsResponseTopic] = []


DELETE_SHARE_GROUP_OFFSETS = Api(
    92,
    DeleteShareGroupOffsetsRequest,
    DeleteShareGroupOffsetsResponse,
    versions=range(1),
    flexible_from=0,
)
