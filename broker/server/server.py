"""Accepts connections on a broker's listeners, and closes the idle ones."""

import logging
from collections.abc import Mapping

import trio

from ..api.call import Call
from ..api.router import Router
from ..api.services import Services
from ..host.network import Acceptor, Transport
from .connection import Connection

_log = logging.getLogger(__name__)

_ACCEPT_RETRY_SECONDS = 0.1


class Server:
    def __init__(self, broker: Services, acceptors: Mapping[str, Acceptor]) -> None:
        self.router = Router()
        #: Open connections, oldest first.
        self.connections: dict[Connection, None] = {}
        self._broker = broker
        self._acceptors = acceptors
        self._spare_buffers: list[memoryview] = []

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for listener, acceptor in self._acceptors.items():
                nursery.start_soon(self._accept, nursery, listener, acceptor)
            await self._close_idle_connections()

    async def _accept(self, nursery: trio.Nursery, listener: str, acceptor: Acceptor) -> None:
        while True:
            try:
                transport = await acceptor.accept()
            except OSError as error:
                # Out of descriptors or memory: clients that leave will free some.
                _log.warning("Cannot accept a connection on %s: %s", listener, error)
                await trio.sleep(_ACCEPT_RETRY_SECONDS)
            else:
                nursery.start_soon(self._serve, listener, transport)

    async def _serve(self, listener: str, transport: Transport) -> None:
        call = Call(self._broker, listener, transport.local_address, transport.peer_address)
        connection = Connection(transport, call, self.router, self._spare_buffers)
        self.connections[connection] = None
        try:
            await connection.serve()
        finally:
            del self.connections[connection]

    async def _close_idle_connections(self) -> None:
        """One timer for all: a connection goes one to two idle limits after its last use."""
        while (limit := self._broker.settings.connections_max_idle_ms) > 0:
            await trio.sleep(limit / 1000)
            for connection in self.connections:
                if not connection.active and not connection.in_handler:
                    connection.scope.cancel()
                connection.active = connection.in_handler
        await trio.sleep_forever()
