"""JoinGroup: enters a classic group's next generation."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, NullableSince, Since


class JoinGroupRequestProtocol(Struct, kw_only=True):
    name: str = ""
    metadata: bytes = b""


class JoinGroupRequest(Struct, kw_only=True):
    group_id: str = ""
    session_timeout_ms: Int32 = 0
    rebalance_timeout_ms: Annotated[Int32, Since(1)] = -1
    member_id: str = ""
    group_instance_id: Annotated[str | None, Since(5)] = None
    protocol_type: str = ""
    protocols: list[JoinGroupRequestProtocol] = []
    reason: Annotated[str | None, Since(8)] = None


class JoinGroupResponseMember(Struct, kw_only=True):
    member_id: str = ""
    group_instance_id: Annotated[str | None, Since(5)] = None
    metadata: bytes = b""


class JoinGroupResponse(Struct, kw_only=True):
    throttle_time_ms: Annotated[Int32, Since(2)] = 0
    error_code: ErrorCode = ErrorCode.NONE
    generation_id: Int32 = -1
    protocol_type: Annotated[str | None, Since(7)] = None
    protocol_name: Annotated[str | None, NullableSince(7)] = ""
    leader: str = ""
    skip_assignment: Annotated[bool, Since(9)] = False
    member_id: str = ""
    members: list[JoinGroupResponseMember] = []


JOIN_GROUP = Api(11, JoinGroupRequest, JoinGroupResponse, versions=range(10), flexible_from=6)
