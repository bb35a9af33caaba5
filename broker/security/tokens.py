"""What signed and unsigned tokens have in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import jwt

from .exchange import AuthenticatedUser, BadCredentials

_LONGEST_TOKEN = 64 * 1024
_LAST_SECOND = 2**40


@contextmanager
def reading_token(token: str) -> Iterator[None]:
    """Whatever is wrong with the token's form becomes BadCredentials."""
    if len(token) > _LONGEST_TOKEN:
        raise BadCredentials("the token is too long")
    try:
        yield
    except (jwt.PyJWTError, ValueError, TypeError, RecursionError) as error:
        # Its message may quote the token.
        raise BadCredentials(f"the token fails with {type(error).__name__}") from None


def identity_in(
    claims: Mapping[str, object], user_claim: str, last_second: float
) -> AuthenticatedUser:
    user = claims.get(user_claim)
    if not isinstance(user, str) or not user.strip():
        raise BadCredentials("the token names no user")
    return AuthenticatedUser(user, int(min(last_second, _LAST_SECOND) * 1000))
