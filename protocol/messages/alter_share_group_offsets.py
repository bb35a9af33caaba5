"""AlterShareGroupOffsets: sets where an empty share group starts (KIP-932)."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int32, Int64, Uuid


class AlterShareGroupOffsetsRequestPartition(Struct, kw_only=True):
    partition_index: Int32 = 0
    start_offset: Int64 = 0


class AlterShareGroupOffsetsRequestTopic(Struct, kw_only=True):
    topic_name: str = ""
    partitions: list[AlterShareGroupOffsetsRequestPartition] = []


class AlterShareGroupOffsetsRequest(Struct, kw_only=True):
    group_id: str = ""
    topics: list[AlterShareGroupOffsetsRequestTopic] = []


class AlterShareGroupOffsetsResponsePartition(Struct, kw_only=True):
    partition_index: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


class AlterShareGroupOffsetsResponseTopic(Struct, kw_only=True):
    topic_name: str = ""
    topic_id: Uuid = NO_UUID
    partitions: list[AlterShareGroupOffsetsResponsePartition] = []


class AlterShareGroupOffsetsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    responses: list[AlterShareGroupOffsetsResponseTopic] = []


ALTER_SHARE_GROUP_OFFSETS = Api(
    91,
    AlterShareGroupOffsetsRequest,
    AlterShareGroupOffsetsResponse,
    versions=range(1),
    flexible_from=0,
)
