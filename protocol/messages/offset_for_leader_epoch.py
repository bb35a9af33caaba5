"""OffsetForLeaderEpoch: where an epoch ends, from which a reader detects truncation."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Int64, Since


class OffsetForLeaderPartition(Struct, kw_only=True):
    partition: Int32 = 0
    current_leader_epoch: Annotated[Int32, Since(2)] = -1
    leader_epoch: Int32 = 0


class OffsetForLeaderTopic(Struct, kw_only=True):
    topic: str = ""
    partitions: list[OffsetForLeaderPartition] = []


class OffsetForLeaderEpochRequest(Struct, kw_only=True):
    replica_id: Annotated[Int32, Since(3)] = -2
    topics: list[OffsetForLeaderTopic] = []


class EpochEndOffset(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    partition: Int32 = 0
    leader_epoch: Annotated[Int32, Since(1)] = -1
    end_offset: Int64 = -1


class OffsetForLeaderTopicResult(Struct, kw_only=True):
    topic: str = ""
    partitions: list[EpochEndOffset] = []


class OffsetForLeaderEpochResponse(Struct, kw_only=True):
    throttle_time_ms: Annotated[Int32, Since(2)] = 0
    topics: list[OffsetForLeaderTopicResult] = []


OFFSET_FOR_LEADER_EPOCH = Api(
    23,
    OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse,
    versions=range(5),
    flexible_from=4,
)
