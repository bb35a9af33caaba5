"""DescribeGroups: shows classic groups and their members."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Since


class DescribeGroupsRequest(Struct, kw_only=True):
    groups: list[str] = []
    include_authorized_operations: Annotated[bool, Since(3)] = False


class DescribedGroupMember(Struct, kw_only=True):
    member_id: str = ""
    group_instance_id: Annotated[str | None, Since(4)] = None
    client_id: str = ""
    client_host: str = ""
    member_metadata: bytes = b""
    member_assignment: bytes = b""


class DescribedGroup(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    error_message: Annotated[str | None, Since(6)] = None
    group_id: str = ""
    group_state: str = ""
    protocol_type: str = ""
    protocol_data: str = ""
    members: list[DescribedGroupMember] = []
    authorized_operations: Annotated[Int32, Since(3)] = -(2**31)


class DescribeGroupsResponse(Struct, kw_only=True):
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    groups: list[DescribedGroup] = []


DESCRIBE_GROUPS = Api(
    15, DescribeGroupsRequest, DescribeGroupsResponse, versions=range(7), flexible_from=5
)
