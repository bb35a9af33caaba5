"""DescribeConfigs: shows settings, and where each value comes from."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int32, Since, Until


class DescribeConfigsResource(Struct, kw_only=True):
    resource_type: Int8 = 0
    resource_name: str = ""
    configuration_keys: list[str] | None = []


class DescribeConfigsRequest(Struct, kw_only=True):
    resources: list[DescribeConfigsResource] = []
    include_synonyms: Annotated[bool, Since(1)] = False
    include_documentation: Annotated[bool, Since(3)] = False


class DescribeConfigsSynonym(Struct, kw_only=True):
    name: str = ""
    value: str | None = ""
    source: Int8 = 0


class DescribeConfigsResourceResult(Struct, kw_only=True):
    name: str = ""
    value: str | None = ""
    read_only: bool = False
    is_default: Annotated[bool, Until(0)] = False
    config_source: Annotated[Int8, Since(1)] = -1
    is_sensitive: bool = False
    synonyms: Annotated[list[DescribeConfigsSynonym], Since(1)] = []
    config_type: Annotated[Int8, Since(3)] = 0
    documentation: Annotated[str | None, Since(3)] = ""


class DescribeConfigsResult(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""
    resource_type: Int8 = 0
    resource_name: str = ""
    configs: list[DescribeConfigsResourceResult] = []


class DescribeConfigsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    results: list[DescribeConfigsResult] = []


DESCRIBE_CONFIGS = Api(
    32, DescribeConfigsRequest, DescribeConfigsResponse, versions=range(5), flexible_from=4
)
