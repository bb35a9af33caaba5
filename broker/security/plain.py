"""SASL PLAIN (RFC 4616)."""

import hmac
from collections.abc import Mapping

from .exchange import Ask, AuthenticatedUser, LoginFailed, check_authorization_id, text_of


class PlainExchange:
    def __init__(self, passwords: Mapping[str, str]) -> None:
        self._passwords = passwords

    async def step(self, token: bytes) -> tuple[bytes, AuthenticatedUser | None]:
        parts = text_of(token).split("\0", 3)
        if len(parts) != 3:
            raise LoginFailed(f"Invalid SASL/PLAIN response: expected 3 tokens, got {len(parts)}")
        asked, user, password = parts
        for what, given in (("username", user), ("password", password)):
            if not given:
                raise LoginFailed(f"Authentication failed: {what} not specified")
        if not hmac.compare_digest(self._passwords.get(user, "").encode(), password.encode()):
            raise LoginFailed("Authentication failed: Invalid username or password")
        check_authorization_id(asked, user)
        return b"", AuthenticatedUser(user)


async def prove(user: str, password: str, ask: Ask) -> None:
    await ask(f"\0{user}\0{password}".encode())
