"""UpdateFeatures: changes the cluster's feature levels."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int16, Int32, Since, Until


class FeatureUpdateKey(Struct, kw_only=True):
    feature: str = ""
    max_version_level: Int16 = 0
    allow_downgrade: Annotated[bool, Until(0)] = False
    upgrade_type: Annotated[Int8, Since(1)] = 1


class UpdateFeaturesRequest(Struct, kw_only=True):
    timeout_ms: Int32 = 60000
    feature_updates: list[FeatureUpdateKey] = []
    validate_only: Annotated[bool, Since(1)] = False


class UpdatableFeatureResult(Struct, kw_only=True):
    feature: str = ""
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""


class UpdateFeaturesResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""
    results: Annotated[list[UpdatableFeatureResult], Until(1)] = []


UPDATE_FEATURES = Api(
    57, UpdateFeaturesRequest, UpdateFeaturesResponse, versions=range(3), flexible_from=0
)
