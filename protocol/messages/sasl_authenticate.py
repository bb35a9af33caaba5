"""SaslAuthenticate: carries one step of a login."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int64, Since


class SaslAuthenticateRequest(Struct, kw_only=True):
    auth_bytes: bytes = b""


class SaslAuthenticateResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""
    auth_bytes: bytes = b""
    session_lifetime_ms: Annotated[Int64, Since(1)] = 0


SASL_AUTHENTICATE = Api(
    36, SaslAuthenticateRequest, SaslAuthenticateResponse, versions=range(3), flexible_from=2
)
