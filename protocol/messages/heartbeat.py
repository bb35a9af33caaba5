"""Heartbeat: keeps a classic group's member alive, and tells it of a rebalance."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Since


class HeartbeatRequest(Struct, kw_only=True):
    group_id: str = ""
    generation_id: Int32 = 0
    member_id: str = ""
    group_instance_id: Annotated[str | None, Since(3)] = None


class HeartbeatResponse(Struct, kw_only=True):
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    error_code: ErrorCode = ErrorCode.NONE


HEARTBEAT = Api(12, HeartbeatRequest, HeartbeatResponse, versions=range(5), flexible_from=4)
