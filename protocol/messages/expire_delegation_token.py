"""ExpireDelegationToken: shortens or ends a token's life."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Int64


class ExpireDelegationTokenRequest(Struct, kw_only=True):
    hmac: bytes = b""
    expiry_time_period_ms: Int64 = 0


class ExpireDelegationTokenResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    expiry_timestamp_ms: Int64 = 0
    throttle_time_ms: Int32 = 0


EXPIRE_DELEGATION_TOKEN = Api(
    40,
    ExpireDelegationTokenRequest,
    ExpireDelegationTokenResponse,
    versions=range(3),
    flexible_from=2,
)
