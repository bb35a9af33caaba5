"""One connection's SASL login, from its first handshake through each renewal (KIP-368)."""

import enum
import math
from collections.abc import Callable, Mapping

import trio

from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.api_versions import API_VERSIONS
from ...protocol.messages.sasl_authenticate import SASL_AUTHENTICATE
from ...protocol.messages.sasl_handshake import SASL_HANDSHAKE
from ..config.keys.security import SaslKeys
from ..host.clock import Clock
from .exchange import AuthenticatedUser, BadCredentials, Exchange, LoginFailed

Mechanisms = Mapping[str, Callable[[], Exchange]]

_SECONDS_BETWEEN_RENEWALS = 1


class Stage(enum.Enum):
    NEW = enum.auto()
    PROVING = enum.auto()
    #: After a handshake of version 0, tokens come as frames with no header.
    PROVING_BARE = enum.auto()
    IN = enum.auto()
    FAILED = enum.auto()


# The API keys that are admitted without a login that is in force.
_ADMITTED = {
    Stage.NEW: (API_VERSIONS.key, SASL_HANDSHAKE.key),
    Stage.PROVING: (SASL_AUTHENTICATE.key,),
    Stage.IN: (SASL_HANDSHAKE.key,),
}


class Login:
    def __init__(
        self, mechanisms: Mechanisms, keys_of: Callable[[str], SaslKeys], clock: Clock
    ) -> None:
        """`keys_of` gives the listener's settings for a mechanism, or for none."""
        self.stage = Stage.NEW
        self.mechanisms = mechanisms
        self.user = ""
        #: Why it failed, for the log.
        self.failure = ""
        #: What the client is told of how long this login lasts; 0 for no limit.
        self.lifetime_ms = 0
        #: On Trio's clock. Until then every request is admitted.
        self.open_until = -math.inf
        self._keys_of, self._keys = keys_of, keys_of("")
        self.largest_frame = self._keys.sasl_server_max_receive_size
        self._clock = clock
        self._mechanism = ""
        self._renewable_at = -math.inf

    @property
    def is_in(self) -> bool:
        return self.stage is Stage.IN

    @property
    def expects_bare_token(self) -> bool:
        return self.stage is Stage.PROVING_BARE

    @property
    def may_begin(self) -> bool:
        """As in Kafka, only a login that runs out can be renewed, and only once a second."""
        return not self.is_in or (
            self.lifetime_ms > 0 and trio.current_time() >= self._renewable_at
        )

    def admits(self, key: int) -> bool:
        until = self.open_until
        return (
            until == math.inf or trio.current_time() < until or key in _ADMITTED.get(self.stage, ())
        )

    async def begin(self, mechanism: str, bare: bool) -> None:
        """Raises KafkaError."""
        self.open_until = -math.inf
        if self.is_in:
            self._renewable_at = trio.current_time() + _SECONDS_BETWEEN_RENEWALS
        if mechanism not in self.mechanisms:
            raise await self._fail(
                ErrorCode.UNSUPPORTED_SASL_MECHANISM, f"{mechanism[:50]!r} is not enabled"
            )
        if self.user and (bare or mechanism != self._mechanism):
            raise await self._fail(ErrorCode.ILLEGAL_SASL_STATE, "a renewal changed its mechanism")
        self._mechanism, self._exchange = mechanism, self.mechanisms[mechanism]()
        self._keys = self._keys_of(mechanism)
        self.stage = Stage.PROVING_BARE if bare else Stage.PROVING

    async def step(self, token: bytes) -> bytes:
        """The reply to a client's token. Raises KafkaError."""
        try:
            reply, identity = await self._exchange.step(token)
            if identity is not None:
                self._let_in(identity)
        except LoginFailed as error:
            told = str(error)
            if isinstance(error, BadCredentials):
                told = (
                    f"Authentication failed during {'re-' if self.user else ''}authentication due"
                    f" to invalid credentials with SASL mechanism {self._mechanism}"
                )
            cause = f"{self._mechanism}: {error.__cause__ or error}"
            raise await self._fail(ErrorCode.SASL_AUTHENTICATION_FAILED, cause, told) from None
        return reply

    def _let_in(self, identity: AuthenticatedUser) -> None:
        if self.user not in ("", identity.user):
            raise LoginFailed("Cannot change principals during re-authentication")
        longest = self._keys.connections_max_reauth_ms
        limits = [longest] if longest else []
        if identity.expires_at is not None:
            limits.append(max(identity.expires_at - self._clock.now(), 1))
        self.stage, self.user, self.lifetime_ms = Stage.IN, identity.user, min(limits, default=0)
        self.open_until = trio.current_time() + self.lifetime_ms / 1000 if limits else math.inf

    async def _fail(self, code: ErrorCode, cause: str, told: str | None = None) -> KafkaError:
        self.stage, self.failure = Stage.FAILED, cause
        await trio.sleep(self._keys.connection_failed_authentication_delay_ms / 1000)
        return KafkaError(code, told)
