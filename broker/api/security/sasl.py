"""SaslHandshake and SaslAuthenticate. The connection admits each only at its stage of a login."""

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.sasl_authenticate import (
    SASL_AUTHENTICATE,
    SaslAuthenticateRequest,
    SaslAuthenticateResponse,
)
from ....protocol.messages.sasl_handshake import (
    SASL_HANDSHAKE,
    SaslHandshakeRequest,
    SaslHandshakeResponse,
)
from ..access import ANYONE
from ..caller import Caller
from ..registry import handles


@handles(SASL_HANDSHAKE, needs=ANYONE)
async def sasl_handshake(caller: Caller, request: SaslHandshakeRequest) -> SaslHandshakeResponse:
    if caller.login is None or not caller.login.may_begin:
        raise KafkaError(ErrorCode.ILLEGAL_SASL_STATE)
    response = SaslHandshakeResponse(mechanisms=list(caller.login.mechanisms))
    try:
        await caller.login.begin(request.mechanism, bare=caller.version == 0)
    except KafkaError as error:
        response.error_code = error.code
    return response


@handles(SASL_AUTHENTICATE, needs=ANYONE)
async def sasl_authenticate(
    caller: Caller, request: SaslAuthenticateRequest
) -> SaslAuthenticateResponse:
    login = caller.login
    if login is None or login.is_in:
        raise KafkaError(
            ErrorCode.ILLEGAL_SASL_STATE,
            "SaslAuthenticate request received after successful authentication",
        )
    reply = await login.step(request.auth_bytes)
    lifetime_ms = login.lifetime_ms if login.is_in else 0
    return SaslAuthenticateResponse(auth_bytes=reply, session_lifetime_ms=lifetime_ms)
