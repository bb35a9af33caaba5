"""CreateDelegationToken: asks for a secret that stands in for a login."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32, Int64, Since


class CreatableRenewers(Struct, kw_only=True):
    principal_type: str = ""
    principal_name: str = ""


class CreateDelegationTokenRequest(Struct, kw_only=True):
    owner_principal_type: Annotated[str | None, Since(3)] = ""
    owner_principal_name: Annotated[str | None, Since(3)] = ""
    renewers: list[CreatableRenewers] = []
    max_lifetime_ms: Int64 = 0


class CreateDelegationTokenResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    principal_type: str = ""
    principal_name: str = ""
    token_requester_principal_type: Annotated[str, Since(3)] = ""
    token_requester_principal_name: Annotated[str, Since(3)] = ""
    issue_timestamp_ms: Int64 = 0
    expiry_timestamp_ms: Int64 = 0
    max_timestamp_ms: Int64 = 0
    token_id: str = ""
    hmac: bytes = b""
    throttle_time_ms: Int32 = 0


CREATE_DELEGATION_TOKEN = Api(
    38,
    CreateDelegationTokenRequest,
    CreateDelegationTokenResponse,
    versions=range(4),
    flexible_from=2,
)
