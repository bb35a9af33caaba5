"""AlterUserScramCredentials: sets and removes salted passwords."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int32

MECHANISM_NUMBERS = {"SCRAM-SHA-256": 1, "SCRAM-SHA-512": 2}


class ScramCredentialDeletion(Struct, kw_only=True):
    name: str = ""
    mechanism: Int8 = 0


class ScramCredentialUpsertion(Struct, kw_only=True):
    name: str = ""
    mechanism: Int8 = 0
    iterations: Int32 = 0
    salt: bytes = b""
    salted_password: bytes = b""


class AlterUserScramCredentialsRequest(Struct, kw_only=True):
    deletions: list[ScramCredentialDeletion] = []
    upsertions: list[ScramCredentialUpsertion] = []


class AlterUserScramCredentialsResult(Struct, kw_only=True):
    user: str = ""
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""


class AlterUserScramCredentialsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    results: list[AlterUserScramCredentialsResult] = []


ALTER_USER_SCRAM_CREDENTIALS = Api(
    51,
    AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse,
    versions=range(1),
    flexible_from=0,
)
