"""AlterConfigs: replaces all of a resource's dynamic settings."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int32


class AlterableConfig(Struct, kw_only=True):
    name: str = ""
    value: str | None = ""


class AlterConfigsResource(Struct, kw_only=True):
    resource_type: Int8 = 0
    resource_name: str = ""
    configs: list[AlterableConfig] = []


class AlterConfigsRequest(Struct, kw_only=True):
    resources: list[AlterConfigsResource] = []
    validate_only: bool = False


class AlterConfigsResourceResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""
    resource_type: Int8 = 0
    resource_name: str = ""


class AlterConfigsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    responses: list[AlterConfigsResourceResponse] = []


ALTER_CONFIGS = Api(
    33, AlterConfigsRequest, AlterConfigsResponse, versions=range(3), flexible_from=2
)
