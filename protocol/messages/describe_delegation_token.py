"""DescribeDelegationToken: lists the tokens of some owners, or of all."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Int64, Since


class Principal(Struct, kw_only=True):
    principal_type: str = ""
    principal_name: str = ""


class DescribeDelegationTokenRequest(Struct, kw_only=True):
    owners: list[Principal] | None = []


class DescribedDelegationToken(Struct, kw_only=True):
    principal_type: str = ""
    principal_name: str = ""
    token_requester_principal_type: Annotated[str, Since(3)] = ""
    token_requester_principal_name: Annotated[str, Since(3)] = ""
    issue_timestamp: Int64 = 0
    expiry_timestamp: Int64 = 0
    max_timestamp: Int64 = 0
    token_id: str = ""
    hmac: bytes = b""
    renewers: list[Principal] = []


class DescribeDelegationTokenResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    tokens: list[DescribedDelegationToken] = []
    throttle_time_ms: Int32 = 0


DESCRIBE_DELEGATION_TOKEN = Api(
    41,
    DescribeDelegationTokenRequest,
    DescribeDelegationTokenResponse,
    versions=range(4),
    flexible_from=2,
)
