"""What the SASL mechanisms have in common."""

import re
from collections.abc import Awaitable, Callable
from typing import Protocol

import msgspec

#: A client's way to send a token and get the broker's.
Ask = Callable[[bytes], Awaitable[bytes]]
#: A client's side of a whole login.
Prove = Callable[[Ask], Awaitable[None]]


class LoginFailed(PermissionError):
    """The message is shown to the other side and logged, so it holds no secret."""


class BadCredentials(LoginFailed):
    """The client learns no more than that. The message is for the log."""


class AuthenticatedUser(msgspec.Struct, frozen=True):
    user: str
    #: When the credential runs out, on the wall clock.
    expires_at: int | None = None


class Exchange(Protocol):
    """The broker's side of one login."""

    async def step(self, token: bytes) -> tuple[bytes, AuthenticatedUser | None]:
        """The reply, and the client's identity once that is proved. Raises LoginFailed."""


def text_of(token: bytes) -> str:
    try:
        return token.decode()
    except UnicodeDecodeError:
        raise BadCredentials("the message is not UTF-8") from None


def check_authorization_id(asked: str, user: str) -> None:
    if asked not in ("", user):
        raise LoginFailed(
            "Authentication failed: Client requested an authorization id that is different"
            " from username"
        )


def escape_name(name: str) -> str:
    return name.replace("=", "=3D").replace(",", "=2C")


def unescape_name(name: str) -> str:
    if re.search("=(?!2C|3D)", name):
        raise BadCredentials("the user name is malformed")
    return name.replace("=2C", ",").replace("=3D", "=")
