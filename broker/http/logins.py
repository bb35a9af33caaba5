"""Turns an Authorization header into a user of the broker."""

import base64
import hmac
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import trio

from ...protocol.errors import KafkaError
from ..api.services import Services
from ..config import Listener
from ..metadata.image import Image
from ..security import plain, scram
from ..security.exchange import Ask
from ..security.listener import Guard

_LOGIN_SECONDS = 10
_LOGINS_KEPT = 1000


class Logins:
    """Tries a password or a token on a listener's own SASL mechanisms."""

    def __init__(self, listener: Listener, broker: Services, image: Callable[[], Image]) -> None:
        self._guard = Guard(broker.settings, listener, broker.host.clock, image)
        # A browser sends the password with each request, and SCRAM is slow on purpose.
        self._recent: dict[bytes, tuple[str, float]] = {}
        self._secret = os.urandom(32)

    async def user_of(self, authorization: str) -> str | None:
        digest = hmac.digest(self._secret, authorization.encode(), "sha256")
        user, until = self._recent.get(digest, ("", 0.0))
        if user and trio.current_time() < until:
            return user
        with suppress(ValueError):  # It is not Base64, or not UTF-8.
            if found := await self._log_in(authorization):
                if len(self._recent) >= _LOGINS_KEPT:
                    self._recent.clear()
                self._recent[digest] = found
                return found[0]
        return None

    async def _log_in(self, authorization: str) -> tuple[str, float] | None:
        scheme, _, proof = authorization.partition(" ")
        if scheme.lower() == "basic":
            user, _, password = base64.b64decode(proof).decode().partition(":")
            provers = {"PLAIN": partial(plain.prove, user, password)} | {
                name: partial(scram.prove, name, user, password)
                for name in ("SCRAM-SHA-256", "SCRAM-SHA-512")
            }
        elif scheme.lower() == "bearer":
            provers = {"OAUTHBEARER": partial(_show_token, proof)}
        else:
            return None
        for mechanism, prove in provers.items():
            login = self._guard.new_login()
            if login is not None and mechanism in login.mechanisms:
                with suppress(KafkaError, OSError):
                    await login.begin(mechanism, False)
                    await prove(login.step)
                    if login.is_in:
                        soon = trio.current_time() + _LOGIN_SECONDS
                        return login.user, min(soon, login.open_until)
        return None


async def _show_token(token: str, ask: Ask) -> None:
    await ask(f"n,,\x01auth=Bearer {token}\x01\x01".encode())
