"""RenewDelegationToken: lengthens a token's life."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Int64


class RenewDelegationTokenRequest(Struct, kw_only=True):
    hmac: bytes = b""
    renew_period_ms: Int64 = 0


class RenewDelegationTokenResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    expiry_timestamp_ms: Int64 = 0
    throttle_time_ms: Int32 = 0


RENEW_DELEGATION_TOKEN = Api(
    39,
    RenewDelegationTokenRequest,
    RenewDelegationTokenResponse,
    versions=range(3),
    flexible_from=2,
)
