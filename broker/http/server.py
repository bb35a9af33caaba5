"""Runs an ASGI application on a port, on the brokers' event loop."""

import logging
import ssl
from typing import Any

import hypercorn.trio
import trio
from starlette.types import ASGIApp

from ..launch import Brokers
from .port import Port

_log = logging.getLogger(__name__)

_RESTART_SECONDS = 1
# Longer than clients keep an idle connection, so that none sends on one that is being closed.
_IDLE_SECONDS = 120
# A link of the console that continues a search or a tail holds an offset for each partition.
_LONGEST_HEAD = 256 * 1024


class _ListenersContext(ssl.SSLContext):
    """Gives each connection the certificate that a listener has at that moment."""

    listener: str
    brokers: Brokers
    _current: ssl.SSLContext

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        return self.refreshed().wrap_bio(*args, **options)

    def refreshed(self) -> ssl.SSLContext:
        for node in self.brokers.nodes.values():  # While none runs, the last one's stays.
            if guard := node.server.guards.get(self.listener):
                self._current = guard.certificates.context
        return self._current


class _TlsConfig(hypercorn.Config):
    ssl_enabled = True

    def __init__(self, listener: str, brokers: Brokers) -> None:
        super().__init__()
        self._context = _ListenersContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.listener, self._context.brokers = listener, brokers
        self._context.refreshed()

    def create_ssl_context(self) -> ssl.SSLContext:
        return self._context


async def serve(port: Port, brokers: Brokers, app: ASGIApp) -> None:
    """Until it is cancelled."""
    config = (
        _TlsConfig(port.tls_listener.name, brokers) if port.tls_listener else hypercorn.Config()
    )
    config.errorlog = _log
    config.include_server_header = False
    config.keep_alive_timeout = _IDLE_SECONDS
    config.h11_max_incomplete_size = _LONGEST_HEAD
    while True:
        config.bind = [f"fd://{port.socket.dup().detach()}"]
        try:
            await hypercorn.trio.serve(app, config)  # type: ignore[arg-type]
        except Exception:  # What one connection raises ends the server. The brokers go on.
            _log.exception("The %s's server failed, and starts again", port.service)
        await trio.sleep(_RESTART_SECONDS)
