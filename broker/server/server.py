"""Accepts connections on a broker's listeners, and closes the idle ones."""

import logging
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import trio

from ..api.caller import Caller
from ..api.router import Router
from ..api.services import Services
from ..host.failures import side_job
from ..host.network import Acceptor
from ..host.poller import Poller
from ..host.transport import Transport
from .admission import ConnectionLimits
from .budget import Budget
from .buffers import Buffers
from .connection import Connection
from .entry import enter

if TYPE_CHECKING:
    from ..security.listener import Guard

_log = logging.getLogger(__name__)

_ACCEPT_RETRY_SECONDS = 0.1
_SECONDS_BETWEEN_WARNINGS = 10


class Server:
    def __init__(
        self,
        broker: Services,
        poller: Poller,
        acceptors: Mapping[str, Acceptor],
        guards: Mapping[str, "Guard"],
    ) -> None:
        """A listener that has no guard is plaintext."""
        self.router = Router(broker.settings.release)
        #: Open connections, oldest first.
        self.connections: dict[Connection, None] = {}
        self.budget = Budget(broker.settings)
        self._admission = ConnectionLimits(broker.settings, broker.quotas)
        self._warned_at = -math.inf
        self._broker = broker
        self._poller = poller
        self.guards = dict(guards)
        self._acceptors = dict(acceptors)
        # Each holds a listener's task and those of its connections.
        self._scopes: dict[str, trio.CancelScope] = {}
        self._nursery: trio.Nursery | None = None
        self._buffers = Buffers(broker.settings)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            self._nursery = nursery
            for listener, acceptor in self._acceptors.items():
                self.open_listener(listener, acceptor, self.guards.get(listener))
            nursery.start_soon(side_job, "Closing stalled clients", self.budget.close_stalled)
            nursery.start_soon(side_job, "Freeing buffers", self._buffers.drop_large)
            await side_job("Closing idle connections", self._close_idle_connections)

    def open_listener(self, listener: str, acceptor: Acceptor, guard: "Guard | None") -> None:
        async def listen(scope: trio.CancelScope) -> None:
            with scope:
                async with trio.open_nursery() as nursery:
                    await self._accept(nursery, listener, acceptor)

        self._acceptors[listener] = acceptor
        if guard is None:
            self.guards.pop(listener, None)
        else:
            self.guards[listener] = guard
        if self._nursery is not None:
            self._scopes[listener] = trio.CancelScope()
            self._nursery.start_soon(listen, self._scopes[listener])

    def close_listener(self, listener: str) -> None:
        """Closes its connections too. Its guard stays, for one that has just been accepted."""
        if scope := self._scopes.pop(listener, None):
            scope.cancel()
        self._acceptors.pop(listener).close()

    async def _accept(self, nursery: trio.Nursery, listener: str, acceptor: Acceptor) -> None:
        while True:
            try:
                transport = await acceptor.accept()
            except OSError as error:
                # Out of descriptors or memory: clients that leave will free some.
                _log.warning("Cannot accept a connection on %s: %s", listener, error)
                await trio.sleep(_ACCEPT_RETRY_SECONDS)
                continue
            address = transport.peer_address[0]
            if limit := self._admission.exceeded_limit(listener, address):
                transport.close()
                if trio.current_time() > self._warned_at + _SECONDS_BETWEEN_WARNINGS:
                    self._warned_at = trio.current_time()
                    _log.warning("Refusing connections from %s: %s is reached", address, limit)
                continue
            self._admission.enter(listener, address)
            if pause := self._admission.address_pause(address, trio.current_time()):
                nursery.start_soon(self._turn_away, listener, transport, pause)
                continue
            nursery.start_soon(self._serve, listener, transport)
            if pause := self._admission.listener_pause(listener, trio.current_time()):
                await trio.sleep(pause)

    async def _turn_away(self, listener: str, transport: Transport, pause: float) -> None:
        """Delay the close, so that a rate-limited client cannot reconnect in a tight loop."""
        try:
            await trio.sleep(pause)
        finally:
            transport.close()
            self._admission.leave(listener, transport.peer_address[0])

    async def _serve(self, listener: str, transport: Transport) -> None:
        caller = Caller(self._broker, listener, transport.local_address, transport.peer_address)
        try:
            guard = self.guards.get(listener)
            if entered := (transport if guard is None else await enter(guard, transport, caller)):
                await self._serve_entered(entered, caller)
        finally:
            self._admission.leave(listener, caller.client_host)

    async def _serve_entered(self, transport: Transport, caller: Caller) -> None:
        connection = Connection(
            transport, caller, self.router, self._poller, self._buffers, self.budget
        )
        self.connections[connection] = None
        try:
            await connection.serve()
        finally:
            del self.connections[connection]

    async def _close_idle_connections(self) -> None:
        """One timer serves all, so an idle connection lasts between one and two idle limits."""
        while (limit := self._broker.settings.connections_max_idle_ms) > 0:
            await trio.sleep(limit / 1000)
            for connection in self.connections:
                if not connection.active and not connection.in_handler:
                    connection.scope.cancel()
                connection.active = connection.in_handler
        await trio.sleep_forever()
