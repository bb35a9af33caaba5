"""DeleteAcls: removes the access rules that filters match."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int32, Since


class DeleteAclsFilter(Struct, kw_only=True):
    resource_type_filter: Int8 = 0
    resource_name_filter: str | None = ""
    pattern_type_filter: Annotated[Int8, Since(1)] = 3
    principal_filter: str | None = ""
    host_filter: str | None = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


class DeleteAclsRequest(Struct, kw_only=True):
    filters: list[DeleteAclsFilter] = []


class DeleteAclsMatchingAcl(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""
    resource_type: Int8 = 0
    resource_name: str = ""
    pattern_type: Annotated[Int8, Since(1)] = 3
    principal: str = ""
    host: str = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


class DeleteAclsFilterResult(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""
    matching_acls: list[DeleteAclsMatchingAcl] = []


class DeleteAclsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    filter_results: list[DeleteAclsFilterResult] = []


DELETE_ACLS = Api(31, DeleteAclsRequest, DeleteAclsResponse, versions=range(4), flexible_from=2)
