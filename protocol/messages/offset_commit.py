"""OffsetCommit: stores how far a group has read."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int32, Int64, Since, Until, Uuid


class OffsetCommitRequestPartition(Struct, kw_only=True):
    partition_index: Int32 = 0
    committed_offset: Int64 = 0
    committed_leader_epoch: Annotated[Int32, Since(6)] = -1
    commit_timestamp: Annotated[Int64, Since(1), Until(1)] = -1
    committed_metadata: str | None = ""


class OffsetCommitRequestTopic(Struct, kw_only=True):
    name: Annotated[str, Until(9)] = ""
    topic_id: Annotated[Uuid, Since(10)] = NO_UUID
    partitions: list[OffsetCommitRequestPartition] = []


class OffsetCommitRequest(Struct, kw_only=True):
    group_id: str = ""
    generation_id_or_member_epoch: Annotated[Int32, Since(1)] = -1
    member_id: Annotated[str, Since(1)] = ""
    group_instance_id: Annotated[str | None, Since(7)] = None
    retention_time_ms: Annotated[Int64, Since(2), Until(4)] = -1
    topics: list[OffsetCommitRequestTopic] = []


class OffsetCommitResponsePartition(Struct, kw_only=True):
    partition_index: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE


class OffsetCommitResponseTopic(Struct, kw_only=True):
    name: Annotated[str, Until(9)] = ""
    topic_id: Annotated[Uuid, Since(10)] = NO_UUID
    partitions: list[OffsetCommitResponsePartition] = []


class OffsetCommitResponse(Struct, kw_only=True):
    throttle_time_ms: Annotated[Int32, Since(3)] = 0
    topics: list[OffsetCommitResponseTopic] = []


OFFSET_COMMIT = Api(
    8, OffsetCommitRequest, OffsetCommitResponse, versions=range(11), flexible_from=8
)
