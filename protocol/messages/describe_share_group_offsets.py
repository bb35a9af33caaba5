"""DescribeShareGroupOffsets: shows how far share groups have come (KIP-932)."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int32, Int64, Since, Uuid


class DescribeShareGroupOffsetsRequestTopic(Struct, kw_only=True):
    topic_name: str = ""
    partitions: list[Int32] = []


class DescribeShareGroupOffsetsRequestGroup(Struct, kw_only=True):
    group_id: str = ""
    topics: list[DescribeShareGroupOffsetsRequestTopic] | None = []


class DescribeShareGroupOffsetsRequest(Struct, kw_only=True):
    groups: list[DescribeShareGroupOffsetsRequestGroup] = []


class DescribeShareGroupOffsetsResponsePartition(Struct, kw_only=True):
    partition_index: Int32 = 0
    start_offset: Int64 = 0
    leader_epoch: Int32 = 0
    lag: Annotated[Int64, Since(1)] = -1
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


class DescribeShareGroupOffsetsResponseTopic(Struct, kw_only=True):
    topic_name: str = ""
    topic_id: Uuid = NO_UUID
    partitions: list[DescribeShareGroupOffsetsResponsePartition] = []


class DescribeShareGroupOffsetsResponseGroup(Struct, kw_only=True):
    group_id: str = ""
    topics: list[DescribeShareGroupOffsetsResponseTopic] = []
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


class DescribeShareGroupOffsetsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    groups: list[DescribeShareGroupOffsetsResponseGroup] = []


DESCRIBE_SHARE_GROUP_OFFSETS = Api(
    90,
    DescribeShareGroupOffsetsRequest,
    DescribeShareGroupOffsetsResponse,
    versions=range(2),
    flexible_from=0,
)
