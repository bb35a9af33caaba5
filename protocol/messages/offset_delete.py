"""OffsetDelete: forgets some of a group's committed offsets."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32


class OffsetDeleteRequestPartition(Struct, kw_only=True):
    partition_index: Int32 = 0


class OffsetDeleteRequestTopic(Struct, kw_only=True):
    name: str = ""
    partitions: list[OffsetDeleteRequestPartition] = []


class OffsetDeleteRequest(Struct, kw_only=True):
    group_id: str = ""
    topics: list[OffsetDeleteRequestTopic] = []


class OffsetDeleteResponsePartition(Struct, kw_only=True):
    partition_index: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE


class OffsetDeleteResponseTopic(Struct, kw_only=True):
    name: str = ""
    partitions: list[OffsetDeleteResponsePartition] = []


class OffsetDeleteResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    throttle_time_ms: Int32 = 0
    topics: list[OffsetDeleteResponseTopic] = []


OFFSET_DELETE = Api(
    47, OffsetDeleteRequest, OffsetDeleteResponse, versions=range(1), flexible_from=None
)
