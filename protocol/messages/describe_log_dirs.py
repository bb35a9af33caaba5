"""DescribeLogDirs: shows a broker's directories and the size of each partition in them."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Int64, Since


class DescribableLogDirTopic(Struct, kw_only=True):
    topic: str = ""
    partitions: list[Int32] = []


class DescribeLogDirsRequest(Struct, kw_only=True):
    topics: list[DescribableLogDirTopic] | None = []


class DescribeLogDirsPartition(Struct, kw_only=True):
    partition_index: Int32 = 0
    partition_size: Int64 = 0
    offset_lag: Int64 = 0
    is_future_key: bool = False


class DescribeLogDirsTopic(Struct, kw_only=True):
    name: str = ""
    partitions: list[DescribeLogDirsPartition] = []


class DescribeLogDirsResult(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    log_dir: str = ""
    topics: list[DescribeLogDirsTopic] = []
    total_bytes: Annotated[Int64, Since(4)] = -1
    usable_bytes: Annotated[Int64, Since(4)] = -1
    is_cordoned: Annotated[bool, Since(5)] = False


class DescribeLogDirsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: Annotated[ErrorCode, Since(3)] = ErrorCode.NONE
    results: list[DescribeLogDirsResult] = []


DESCRIBE_LOG_DIRS = Api(
    35, DescribeLogDirsRequest, DescribeLogDirsResponse, versions=range(6), flexible_from=2
)
