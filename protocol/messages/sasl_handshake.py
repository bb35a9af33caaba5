"""SaslHandshake: settles the mechanism of a login."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode


class SaslHandshakeRequest(Struct, kw_only=True):
    mechanism: str = ""


class SaslHandshakeResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    mechanisms: list[str] = []


SASL_HANDSHAKE = Api(
    17, SaslHandshakeRequest, SaslHandshakeResponse, versions=range(2), flexible_from=None
)
