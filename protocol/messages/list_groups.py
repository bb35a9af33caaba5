"""ListGroups: names the groups that one broker coordinates."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Since


class ListGroupsRequest(Struct, kw_only=True):
    states_filter: Annotated[list[str], Since(4)] = []
    types_filter: Annotated[list[str], Since(5)] = []


class ListedGroup(Struct, kw_only=True):
    group_id: str = ""
    protocol_type: str = ""
    group_state: Annotated[str, Since(4)] = ""
    group_type: Annotated[str, Since(5)] = ""


class ListGroupsResponse(Struct, kw_only=True):
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    error_code: ErrorCode = ErrorCode.NONE
    groups: list[ListedGroup] = []


LIST_GROUPS = Api(16, ListGroupsRequest, ListGroupsResponse, versions=range(6), flexible_from=3)
