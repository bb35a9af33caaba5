"""ListConfigResources: names the things that can have settings."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int32, Since


class ListConfigResourcesRequest(Struct, kw_only=True):
    resource_types: Annotated[list[Int8], Since(1)] = []


class ConfigResource(Struct, kw_only=True):
    resource_name: str = ""
    resource_type: Annotated[Int8, Since(1)] = 16


class ListConfigResourcesResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    config_resources: list[ConfigResource] = []


LIST_CONFIG_RESOURCES = Api(
    74, ListConfigResourcesRequest, ListConfigResourcesResponse, versions=range(2), flexible_from=0
)
