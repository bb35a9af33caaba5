"""SASL OAUTHBEARER (RFC 7628), with tokens that are signed with one of the operator's keys."""

import json
import logging
import math
import re
import time
from base64 import b64encode
from contextlib import suppress
from typing import Any
from urllib.parse import quote_plus, urlencode

import jwt
import trio

from ..config import ConfigError
from ..config.keys.security import SaslKeys
from ..host.clock import Clock
from .exchange import Ask, AuthenticatedUser, BadCredentials, LoginFailed, text_of, unescape_name
from .files import is_file, read_url
from .jaas import Options
from .tokens import identity_in, reading_token
from .unsigned import UnsignedSource, UnsignedTokens

_log = logging.getLogger(__name__)

_FIRST = re.compile("n,(?:a=([^,]*))?,\x01(.*)\x01\x01", re.DOTALL)
# Never a shared secret: whoever can read the key set could then make tokens.
_ALGORITHMS = [
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
]
_INVALID = '{"status":"invalid_token"}'
_SECONDS_BETWEEN_READS = 10


class TokenVerifier:
    """Verifies tokens. Reads the key set again when it is old or lacks a token's key."""

    def __init__(self, keys: SaslKeys, clock: Clock, listener: str) -> None:
        if not keys.sasl_oauthbearer_jwks_endpoint_url:
            raise ConfigError(
                f"OAUTHBEARER on {listener} needs sasl.oauthbearer.jwks.endpoint.url: Klamm takes"
                " no unsigned token unless the JAAS entry's unsecured* options alone ask for"
                " that, and will not start unprotected."
            )
        self._url = keys.sasl_oauthbearer_jwks_endpoint_url
        self._settings = keys
        self._clock = clock
        self._keys: list[tuple[jwt.PyJWK, list[str]]] = []
        self._read_at = self._tried_at = -math.inf

    async def read_keys(self) -> None:
        """Raises ConfigError."""
        self._tried_at = trio.current_time()
        found = []
        try:
            for each in json.loads(await read_url(self._url))["keys"]:
                allowed = [name for name in _ALGORITHMS if each.get("alg", name) == name]
                if allowed and each.get("use", "sig") == "sig" and each.get("kty") != "oct":
                    with suppress(jwt.PyJWTError):
                        found.append((jwt.PyJWK(each), allowed))
        except OSError as error:
            raise ConfigError(f"Cannot read sasl.oauthbearer.jwks.endpoint.url: {error}") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ConfigError("sasl.oauthbearer.jwks.endpoint.url holds no JWK set.") from None
        if not found:
            raise ConfigError("sasl.oauthbearer.jwks.endpoint.url holds no public signing key.")
        self._keys, self._read_at = found, self._tried_at

    async def verify(self, token: str) -> AuthenticatedUser:
        """Raises BadCredentials."""
        with reading_token(token):
            key_id = jwt.get_unverified_header(token).get("kid")
            await self._refresh(key_id)
            return self._identity(self._claims(token, key_id))

    async def _refresh(self, key_id: object) -> None:
        now, period = trio.current_time(), self._settings.sasl_oauthbearer_jwks_endpoint_refresh_ms
        known = key_id is None or any(key.key_id == key_id for key, _ in self._keys)
        due = not known or now > self._read_at + period / 1000
        if due and now > self._tried_at + min(_SECONDS_BETWEEN_READS, period / 1000):
            try:
                await self.read_keys()
            except ConfigError as error:
                _log.warning("The old keys stay in use. %s", error)

    def _claims(self, token: str, key_id: object) -> dict[str, Any]:
        for key, algorithms in self._keys:
            if key_id in (None, key.key_id):
                with suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError, TypeError):
                    return jwt.decode(
                        token,
                        key.key,
                        algorithms,
                        audience=self._settings.sasl_oauthbearer_expected_audience or None,
                        issuer=self._settings.sasl_oauthbearer_expected_issuer,
                        # Times are checked against the broker's own clock.
                        options={"verify_exp": False, "verify_nbf": False, "verify_iat": False},
                    )
        raise BadCredentials("no known key has signed the token")

    def _identity(self, claims: dict[str, Any]) -> AuthenticatedUser:
        now, skew = self._clock.now() / 1000, self._settings.sasl_oauthbearer_clock_skew_seconds
        end = claims.get("exp", 0)
        if not claims.get("nbf", 0) <= now + skew or not now - skew < end:
            raise BadCredentials("the token has expired, or is not yet valid")
        # A token that only the skew lets in lasts as long as it would be let in.
        return identity_in(
            claims, self._settings.sasl_oauthbearer_sub_claim_name, end if end > now else end + skew
        )


class OAuthExchange:
    def __init__(self, tokens: TokenVerifier | UnsignedTokens) -> None:
        self._tokens = tokens
        self._failure: BadCredentials | None = None

    async def step(self, token: bytes) -> tuple[bytes, AuthenticatedUser | None]:
        if self._failure is not None:
            raise LoginFailed(_INVALID) from self._failure
        first = _FIRST.fullmatch(text_of(token))
        pairs = dict(each.partition("=")[::2] for each in first[2].split("\x01")) if first else {}
        scheme, _, bearer = pairs.get("auth", "").partition(" ")
        if first is None or scheme.lower() != "bearer":
            raise BadCredentials("the message is malformed")
        try:
            identity = await self._tokens.verify(bearer.strip())
        except BadCredentials as failure:
            # The RFC has the client acknowledge the error before the login fails.
            self._failure = failure
            return _INVALID.encode(), None
        if unescape_name(first[1] or "") not in ("", identity.user):
            raise BadCredentials("the authorization id is not the token's user")
        return b"", identity


class TokenSource:
    """A client's token: from a file, an endpoint that knows its secret (RFC 6749), or unsigned."""

    def __init__(self, keys: SaslKeys, options: Options) -> None:
        self._url = keys.sasl_oauthbearer_token_endpoint_url or ""
        self._id = keys.sasl_oauthbearer_client_credentials_client_id or options.get("clientId", "")
        secret = keys.sasl_oauthbearer_client_credentials_client_secret
        self._secret = secret or options.get("clientSecret", "")
        self._scope = keys.sasl_oauthbearer_scope or options.get("scope")
        self._extensions = "".join(
            f"{name.removeprefix('extension_')}={text}\x01"
            for name, text in options.items()
            if name.startswith("extension_")
        )
        self._unsigned = UnsignedSource(options)
        if not self._url and self._unsigned.claims:
            return
        if not (is_file(self._url) or (self._url and self._id and self._secret)):
            raise ConfigError(
                "To log in with OAUTHBEARER, set sasl.oauthbearer.token.endpoint.url, and unless"
                " that is a file, a client id and secret."
            )

    async def prove(self, ask: Ask) -> None:
        token = await self._token()
        if await ask(f"n,,\x01auth=Bearer {token}\x01{self._extensions}\x01".encode()):
            await ask(b"\x01")
            raise LoginFailed("The broker did not accept the token.")

    async def _token(self) -> str:
        if not self._url:
            return self._unsigned.token(time.time())
        if is_file(self._url):
            return text_of(await read_url(self._url)).strip()
        basic = b64encode(f"{quote_plus(self._id)}:{quote_plus(self._secret)}".encode()).decode()
        form = {"grant_type": "client_credentials"} | (
            {"scope": self._scope} if self._scope else {}
        )
        headers = {
            "Authorization": f"Basic {basic}",
            "Content-Type": "application/x-www-form-urlencoded",
        }
        try:
            answer = await read_url(self._url, urlencode(form).encode(), headers)
            return str(json.loads(answer)["access_token"])
        except OSError as error:
            # Not as it is: a refused connection would be taken for that of a dead broker.
            raise LoginFailed(f"Cannot get a token from its endpoint: {error}") from None
        except (ValueError, LookupError, TypeError):
            raise LoginFailed("The token endpoint's answer holds no token.") from None
