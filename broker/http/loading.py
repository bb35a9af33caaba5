"""Imports a service's application, and answers for it while that cannot be done.

The port already accepts connections, so a request would otherwise wait for ever. Nothing here
needs an HTTP library, since that may be what fails to load.
"""

import logging
from contextlib import suppress
from importlib import import_module
from types import ModuleType

import trio

from ..launch import Brokers
from .port import Port

_log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 1


async def load(port: Port, brokers: Brokers, package: str | None) -> ModuleType:
    """The package's module `app`, once a broker runs. Each new connection brings another try."""
    is_logged = False
    while True:
        try:
            # In a thread, so that clients are served meanwhile.
            app = await trio.to_thread.run_sync(import_module, ".app", package)
        except Exception:
            if not is_logged:
                _log.exception("The %s cannot be loaded. The broker carries on.", port.service)
            is_logged = True
            reason = f"The {port.service} cannot be loaded. The broker's log says why."
        else:
            if brokers.nodes:
                return app
            reason = "Every broker is stopped."
        await _turn_away(port, reason)
        await trio.lowlevel.wait_readable(port.socket)


async def _turn_away(port: Port, reason: str) -> None:
    """One connection, if there is one. Where the port serves TLS, it is only closed."""
    reply = (
        "HTTP/1.1 503 Service Unavailable\r\nContent-Type: text/plain\r\nConnection: close\r\n"
        f"Content-Length: {len(reason) + 1}\r\n\r\n{reason}\n"
    )
    with (
        trio.socket.from_stdlib_socket(port.socket.dup()) as listening,
        trio.move_on_after(_PATIENCE_SECONDS),
    ):
        async with await trio.SocketListener(listening).accept() as stream:
            with suppress(trio.BrokenResourceError):
                if not port.tls_listener and await stream.receive_some():
                    await stream.send_all(reply.encode())
                    # Closing with input unread would reset the connection, and lose the reply.
                    async for _ in stream:
                        pass
