"""The way into a protected listener: the TLS handshake, the login, and a check on each request."""

import logging
from typing import TYPE_CHECKING

import trio

from ...protocol.decoding import read_request_header
from ...protocol.errors import KafkaError
from ...protocol.frames import INT32
from ...protocol.types import Payload
from ..api.caller import Caller
from ..api.registry import Hangup
from ..api.router import Route, Router
from ..host.transport import Transport
from ..pending import settled

if TYPE_CHECKING:
    from ..security.listener import Guard
    from ..security.login import Login

_log = logging.getLogger(__name__)


async def enter(guard: "Guard", transport: Transport, caller: Caller) -> Transport | None:
    """The connection to serve, or None if this one has been closed."""
    secured = None
    try:
        with trio.move_on_after(caller.broker.settings.socket_request_read_timeout_ms / 1000):
            caller.login = guard.new_login()
            secured, user = await guard.encrypt(transport)
            if user is not None:
                caller.principal = f"User:{user}"
    except OSError as error:
        # Health checks open the port and close it again, which is not worth a warning.
        level = logging.DEBUG if isinstance(error, ConnectionError) else logging.WARNING
        _log.log(level, "The TLS handshake with %s failed: %s", caller.client_host, error)
    except Exception:
        _log.exception("A bug closed the connection from %s", caller.client_host)
    finally:
        if secured is None:
            transport.close()
    return secured


class Gate:
    """Stands in for the router on a SASL listener, so that plaintext ones pay for no check."""

    __slots__ = ("_login", "_router")

    def __init__(self, router: Router, login: "Login") -> None:
        self._router = router
        self._login = login

    def __getitem__(self, wanted: tuple[int, int]) -> Route:
        login = self._login
        if not login.admits(wanted[0]):
            lapse = "its login has run out" if login.user else "it has not logged in"
            raise Hangup(login.failure or f"it sent API key {wanted[0]}, but {lapse}")
        return self._router[wanted]


async def answer_before_login(
    router: Router | Gate, caller: Caller, login: "Login", frame: memoryview
) -> list[bytes | Payload]:
    if login.expects_bare_token:
        try:
            token = await login.step(bytes(frame))
        except KafkaError:
            return []  # This form has no way to tell of a failure.
        return [INT32.pack(len(token)) + token]
    key, caller.version, correlation_id, caller.client_id, body = read_request_header(frame)
    route = router[key, caller.version]
    response = await settled(route.answer(caller, route.decode(frame, body)))
    return route.encode(correlation_id, response)
