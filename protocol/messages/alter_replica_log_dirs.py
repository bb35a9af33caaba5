"""AlterReplicaLogDirs: asks a broker to keep partitions in another of its directories."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32


class AlterReplicaLogDirTopic(Struct, kw_only=True):
    name: str = ""
    partitions: list[Int32] = []


class AlterReplicaLogDir(Struct, kw_only=True):
    path: str = ""
    topics: list[AlterReplicaLogDirTopic] = []


class AlterReplicaLogDirsRequest(Struct, kw_only=True):
    dirs: list[AlterReplicaLogDir] = []


class AlterReplicaLogDirPartitionResult(Struct, kw_only=True):
    partition_index: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE


class AlterReplicaLogDirTopicResult(Struct, kw_only=True):
    topic_name: str = ""
    partitions: list[AlterReplicaLogDirPartitionResult] = []


class AlterReplicaLogDirsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    results: list[AlterReplicaLogDirTopicResult] = []


ALTER_REPLICA_LOG_DIRS = Api(
    34, AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse, versions=range(3), flexible_from=2
)
