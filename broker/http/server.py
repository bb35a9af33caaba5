"""Runs an ASGI application on a port, on the brokers' event loop."""

import logging

import hypercorn.trio
import trio
from starlette.types import ASGIApp

from .port import Port

_log = logging.getLogger(__name__)

_RESTART_SECONDS = 1
# A link of the console that continues a search or a tail holds an offset for each partition.
_LONGEST_HEAD = 256 * 1024


async def serve(port: Port, app: ASGIApp) -> None:
    """Until it is cancelled."""
    config = hypercorn.Config()
    config.errorlog = _log
    config.include_server_header = False
    config.h11_max_incomplete_size = _LONGEST_HEAD
    while True:
        config.bind = [f"fd://{port.socket.dup().detach()}"]
        try:
            await hypercorn.trio.serve(app, config)  # type: ignore[arg-type]
        except Exception:  # What one connection raises ends the server. The brokers go on.
            _log.exception("The %s's server failed, and starts again", port.service)
        await trio.sleep(_RESTART_SECONDS)
