"""DescribeUserScramCredentials: shows which SCRAM mechanisms users have, without secrets."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int32


class UserName(Struct, kw_only=True):
    name: str = ""


class DescribeUserScramCredentialsRequest(Struct, kw_only=True):
    users: list[UserName] | None = []


class CredentialInfo(Struct, kw_only=True):
    mechanism: Int8 = 0
    iterations: Int32 = 0


class DescribeUserScramCredentialsResult(Struct, kw_only=True):
    user: str = ""
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""
    credential_infos: list[CredentialInfo] = []


class DescribeUserScramCredentialsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""
    results: list[DescribeUserScramCredentialsResult] = []


DESCRIBE_USER_SCRAM_CREDENTIALS = Api(
    50,
    DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
    versions=range(1),
    flexible_from=0,
)
