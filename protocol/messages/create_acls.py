"""CreateAcls: adds access rules."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int32, Since


class AclCreation(Struct, kw_only=True):
    resource_type: Int8 = 0
    resource_name: str = ""
    resource_pattern_type: Annotated[Int8, Since(1)] = 3
    principal: str = ""
    host: str = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


class CreateAclsRequest(Struct, kw_only=True):
    creations: list[AclCreation] = []


class AclCreationResult(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""


class CreateAclsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    results: list[AclCreationResult] = []


CREATE_ACLS = Api(30, CreateAclsRequest, CreateAclsResponse, versions=range(4), flexible_from=2)
