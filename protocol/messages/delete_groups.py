"""DeleteGroups: removes empty groups with their offsets."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Since


class DeleteGroupsRequest(Struct, kw_only=True):
    groups_names: list[str] = []


class DeletableGroupResult(Struct, kw_only=True):
    group_id: str = ""
    error_code: ErrorCode = ErrorCode.NONE
    error_message: Annotated[str | None, Since(3)] = None


class DeleteGroupsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    results: list[DeletableGroupResult] = []


DELETE_GROUPS = Api(
    42, DeleteGroupsRequest, DeleteGroupsResponse, versions=range(4), flexible_from=2
)
