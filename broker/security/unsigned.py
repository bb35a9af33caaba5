"""Unsigned OAUTHBEARER tokens, for development (KIP-255). They prove nothing of who shows them."""

import logging
from collections.abc import Mapping
from typing import Any

import jwt

from ..config import ConfigError
from ..config.keys.security import LinkKeys
from ..config.protection import UNSIGNED_VALIDATOR
from ..host.clock import Clock
from .exchange import AuthenticatedUser, BadCredentials
from .jaas import Options
from .tokens import identity_in, reading_token

_log = logging.getLogger(__name__)

_STRING, _NUMBER, _LIST = (f"unsecuredLogin{kind}Claim_" for kind in ("String", "Number", "List"))
_HANDLER = "sasl.server.callback.handler.class"


def asks_for_unsigned(keys: LinkKeys, options: Options) -> bool:
    """Only in so many words, and never where anything suggests that tokens are to be verified.

    A listener that verifies often has `unsecuredLoginStringClaim_sub` too, since Kafka needs it.
    """
    handler = keys.text_of(_HANDLER)
    verifies = (
        handler not in (None, UNSIGNED_VALIDATOR)
        or keys.text_of("sasl.oauthbearer.jwt.validator.class")
        or keys.sasl_oauthbearer_jwks_endpoint_url
        or keys.sasl_oauthbearer_token_endpoint_url
        or keys.sasl_oauthbearer_expected_audience
        or keys.sasl_oauthbearer_expected_issuer
    )
    return not verifies and bool(handler or any(name.startswith("unsecured") for name in options))


class UnsignedTokens:
    def __init__(self, options: Options, clock: Clock, listener: str) -> None:
        self._clock = clock
        self._user_claim = options.get("unsecuredValidatorPrincipalClaimName", "").strip() or "sub"
        self._scope_claim = options.get("unsecuredValidatorScopeClaimName", "").strip() or "scope"
        self._scope = set(options.get("unsecuredValidatorRequiredScope", "").split())
        self._skew = _number(options, "unsecuredValidatorAllowableClockSkewMs", 0) / 1000
        _log.warning(
            "The listener %s takes unsigned OAUTHBEARER tokens: anyone can log in as any user",
            listener,
        )

    async def verify(self, token: str) -> AuthenticatedUser:
        """Raises BadCredentials."""
        with reading_token(token):
            return self._identity(jwt.decode_complete(token, options={"verify_signature": False}))

    def _identity(self, found: dict[str, Any]) -> AuthenticatedUser:
        if found["header"].get("alg") != "none" or found["signature"]:
            raise BadCredentials("the token is signed, and this listener cannot verify it")
        claims, now = found["payload"], self._clock.now() / 1000
        start, end = claims.get("iat", 0), claims.get("exp", 0)
        if not (start <= now + self._skew and now - self._skew < end and start < end):
            raise BadCredentials("the token has expired, or is not yet valid")
        scope = claims.get(self._scope_claim, [])
        if not self._scope.issubset(scope.split() if isinstance(scope, str) else scope):
            raise BadCredentials("the token lacks a required scope")
        return identity_in(claims, self._user_claim, end)


class UnsignedSource:
    """Makes a client's tokens from the `unsecuredLogin` options of its JAAS entry."""

    def __init__(self, options: Options) -> None:
        self._lifetime = _number(options, "unsecuredLoginLifetimeSeconds", 3600)
        self.claims: dict[str, Any] = {}
        for name, text in options.items():
            if name.startswith(_STRING):
                self.claims[name.removeprefix(_STRING)] = text
            elif name.startswith(_NUMBER):
                self.claims[name.removeprefix(_NUMBER)] = _number(options, name, 0, signed=True)
            elif name.startswith(_LIST):  # Its first character is its separator.
                self.claims[name.removeprefix(_LIST)] = text[1:].split(text[0]) if text[1:] else []

    def token(self, now: float) -> str:
        claims = self.claims | {"exp": now + self._lifetime}
        return jwt.encode(claims, "", "none")


def _number(options: Mapping[str, str], name: str, default: float, signed: bool = False) -> float:
    try:
        if (number := float(options.get(name) or default)) >= 0 or signed:
            return number
    except ValueError:
        pass
    raise ConfigError(f"The JAAS option {name!r} must be a number{'' if signed else ' from 0'}.")
