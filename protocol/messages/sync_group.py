"""SyncGroup: passes the leader's assignment to the members of a classic group."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Since


class SyncGroupRequestAssignment(Struct, kw_only=True):
    member_id: str = ""
    assignment: bytes = b""


class SyncGroupRequest(Struct, kw_only=True):
    group_id: str = ""
    generation_id: Int32 = 0
    member_id: str = ""
    group_instance_id: Annotated[str | None, Since(3)] = None
    protocol_type: Annotated[str | None, Since(5)] = None
    protocol_name: Annotated[str | None, Since(5)] = None
    assignments: list[SyncGroupRequestAssignment] = []


class SyncGroupResponse(Struct, kw_only=True):
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    error_code: ErrorCode = ErrorCode.NONE
    protocol_type: Annotated[str | None, Since(5)] = None
    protocol_name: Annotated[str | None, Since(5)] = None
    assignment: bytes = b""


SYNC_GROUP = Api(14, SyncGroupRequest, SyncGroupResponse, versions=range(6), flexible_from=4)
