"""LeaveGroup: takes members out of a classic group."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Since, Until


class MemberIdentity(Struct, kw_only=True):
    member_id: str = ""
    group_instance_id: str | None = None
    reason: Annotated[str | None, Since(5)] = None


class LeaveGroupRequest(Struct, kw_only=True):
    group_id: str = ""
    member_id: Annotated[str, Until(2)] = ""
    members: Annotated[list[MemberIdentity], Since(3)] = []


class MemberResponse(Struct, kw_only=True):
    member_id: str = ""
    group_instance_id: str | None = ""
    error_code: ErrorCode = ErrorCode.NONE


class LeaveGroupResponse(Struct, kw_only=True):
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    error_code: ErrorCode = ErrorCode.NONE
    members: Annotated[list[MemberResponse], Since(3)] = []


LEAVE_GROUP = Api(13, LeaveGroupRequest, LeaveGroupResponse, versions=range(6), flexible_from=4)
