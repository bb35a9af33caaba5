"""DescribeAcls: lists the access rules that a filter matches."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int32, Since


class DescribeAclsRequest(Struct, kw_only=True):
    resource_type_filter: Int8 = 0
    resource_name_filter: str | None = ""
    pattern_type_filter: Annotated[Int8, Since(1)] = 3
    principal_filter: str | None = ""
    host_filter: str | None = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


class AclDescription(Struct, kw_only=True):
    principal: str = ""
    host: str = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


class DescribeAclsResource(Struct, kw_only=True):
    resource_type: Int8 = 0
    resource_name: str = ""
    pattern_type: Annotated[Int8, Since(1)] = 3
    acls: list[AclDescription] = []


class DescribeAclsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""
    resources: list[DescribeAclsResource] = []


DESCRIBE_ACLS = Api(
    29, DescribeAclsRequest, DescribeAclsResponse, versions=range(4), flexible_from=2
)
