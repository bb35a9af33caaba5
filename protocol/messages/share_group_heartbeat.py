"""ShareGroupHeartbeat: membership and assignment in a share group (KIP-932)."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int32, Uuid


class ShareGroupHeartbeatRequest(Struct, kw_only=True):
    group_id: str = ""
    member_id: str = ""
    member_epoch: Int32 = 0
    rack_id: str | None = None
    subscribed_topic_names: list[str] | None = None


class TopicPartitions(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[Int32] = []


class Assignment(Struct, kw_only=True):
    topic_partitions: list[TopicPartitions] = []


class ShareGroupHeartbeatResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    member_id: str | None = None
    member_epoch: Int32 = 0
    heartbeat_interval_ms: Int32 = 0
    assignment: Assignment | None = None


SHARE_GROUP_HEARTBEAT = Api(
    76,
    ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
    versions=range(1, 2),
    flexible_from=0,
)
