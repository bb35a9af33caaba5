"""The calls for delegation tokens, refused as by a Kafka that has no secret to sign them with.

They are served because tools tell a broker's release by the APIs that it advertises.
"""

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode
from ....protocol.messages.create_delegation_token import (
    CREATE_DELEGATION_TOKEN,
    CreateDelegationTokenRequest,
    CreateDelegationTokenResponse,
)
from ....protocol.messages.describe_delegation_token import (
    DESCRIBE_DELEGATION_TOKEN,
    DescribeDelegationTokenRequest,
    DescribeDelegationTokenResponse,
)
from ....protocol.messages.expire_delegation_token import (
    EXPIRE_DELEGATION_TOKEN,
    ExpireDelegationTokenRequest,
    ExpireDelegationTokenResponse,
)
from ....protocol.messages.renew_delegation_token import (
    RENEW_DELEGATION_TOKEN,
    RenewDelegationTokenRequest,
    RenewDelegationTokenResponse,
)
from ..access import ANYONE
from ..caller import Caller
from ..registry import handles

_DISABLED = ErrorCode.DELEGATION_TOKEN_AUTH_DISABLED


@handles(CREATE_DELEGATION_TOKEN, needs=ANYONE)
def create(caller: Caller, request: CreateDelegationTokenRequest) -> CreateDelegationTokenResponse:
    own_type, _, own_name = caller.principal.partition(":")
    kind, name = own_type, own_name
    if request.owner_principal_name:
        kind, name = request.owner_principal_type or "", request.owner_principal_name
    owner, code = f"{kind}:{name}", _refusal(caller)
    if code is _DISABLED:
        if owner != caller.principal and not caller.may(
            Operation.CREATE_TOKENS, ResourceType.USER, owner
        ):
            code = ErrorCode.DELEGATION_TOKEN_AUTHORIZATION_FAILED
        elif any(renewer.principal_type != "User" for renewer in request.renewers):
            code = ErrorCode.INVALID_PRINCIPAL_TYPE
    time = _no_time(code)
    return CreateDelegationTokenResponse(
        error_code=code,
        principal_type=kind,
        principal_name=name,
        token_requester_principal_type=own_type,
        token_requester_principal_name=own_name,
        issue_timestamp_ms=time,
        expiry_timestamp_ms=time,
        max_timestamp_ms=time,
    )


@handles(RENEW_DELEGATION_TOKEN, needs=ANYONE)
def renew(caller: Caller, request: RenewDelegationTokenRequest) -> RenewDelegationTokenResponse:
    code = _refusal(caller)
    return RenewDelegationTokenResponse(error_code=code, expiry_timestamp_ms=_no_time(code))


@handles(EXPIRE_DELEGATION_TOKEN, needs=ANYONE)
def expire(caller: Caller, request: ExpireDelegationTokenRequest) -> ExpireDelegationTokenResponse:
    code = _refusal(caller)
    return ExpireDelegationTokenResponse(error_code=code, expiry_timestamp_ms=_no_time(code))


@handles(DESCRIBE_DELEGATION_TOKEN, needs=ANYONE)
def describe(
    caller: Caller, request: DescribeDelegationTokenRequest
) -> DescribeDelegationTokenResponse:
    return DescribeDelegationTokenResponse(error_code=_refusal(caller))


def _refusal(caller: Caller) -> ErrorCode:
    if caller.login is None and caller.principal == "User:ANONYMOUS":
        return ErrorCode.DELEGATION_TOKEN_REQUEST_NOT_ALLOWED
    return _DISABLED


def _no_time(code: ErrorCode) -> int:
    """Kafka's controller, which finds that tokens are off, puts 0 where its broker puts -1."""
    return 0 if code is _DISABLED else -1
