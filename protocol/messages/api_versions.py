"""ApiVersions: what a broker serves, and which features are on.

The response header never has tagged fields, so that a client can read the refusal of a
version that the broker does not know.
"""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int16, Int32, Int64, Since, Tag


class ApiVersionsRequest(Struct, kw_only=True):
    client_software_name: Annotated[str, Since(3)] = ""
    client_software_version: Annotated[str, Since(3)] = ""
    cluster_id: Annotated[str | None, Since(5)] = None
    node_id: Annotated[Int32, Since(5)] = -1


class ApiVersion(Struct, kw_only=True):
    api_key: Int16 = 0
    min_version: Int16 = 0
    max_version: Int16 = 0


class SupportedFeatureKey(Struct, kw_only=True):
    name: str = ""
    min_version: Int16 = 0
    max_version: Int16 = 0


class FinalizedFeatureKey(Struct, kw_only=True):
    name: str = ""
    max_version_level: Int16 = 0
    min_version_level: Int16 = 0


class ApiVersionsResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    api_keys: list[ApiVersion] = []
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    supported_features: Annotated[list[SupportedFeatureKey], Since(3), Tag(0)] = []
    finalized_features_epoch: Annotated[Int64, Since(3), Tag(1)] = -1
    finalized_features: Annotated[list[FinalizedFeatureKey], Since(3), Tag(2)] = []
    zk_migration_ready: Annotated[bool, Since(3), Tag(3)] = False


API_VERSIONS = Api(
    18,
    ApiVersionsRequest,
    ApiVersionsResponse,
    versions=range(6),
    flexible_from=3,
    response_header_tags=False,
)
