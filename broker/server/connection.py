"""The connection loop: handle every whole frame that has arrived, then send the replies at once.

Replies leave in request order. A request that need not wait costs no task, timer or checkpoint.
Only a Produce may overlap, and only earlier Produces that have appended; any other request
waits for the earlier ones and holds back the later ones.
"""

import logging
from collections import deque
from types import CoroutineType
from typing import TYPE_CHECKING, Any

import trio

from ...protocol.decoding import read_request_header
from ...protocol.errors import KafkaError, MalformedMessage
from ...protocol.messages.produce import PRODUCE
from ..api.call import Call
from ..api.registry import Hangup, Pending
from ..api.router import Encoder, Router
from ..host.network import Transport
from .budget import SMALL, Account, Budget
from .entry import Gate, answer_before_login
from .inbox import Inbox
from .outbox import Outbox
from .throttle import Throttle

if TYPE_CHECKING:
    from ..security.login import Login

_log = logging.getLogger(__name__)

_PRODUCE = PRODUCE.key
# A connection lets the others run after this many bytes' worth of work.
_TURN = 1024 * 1024
_FRAME_COST = 8 * 1024
# Reading stops while this much is appended and unacknowledged, or answered and unsent.
_MOST_PENDING = 16 * 1024 * 1024
_MOST_UNSENT = 64 * 1024


class Connection:
    def __init__(
        self,
        transport: Transport,
        call: Call,
        router: Router,
        spare: list[memoryview],
        budget: Budget,
    ) -> None:
        self.call = call
        #: Cancel it to close the connection.
        self.scope = trio.CancelScope()
        #: Set by every frame; whoever looks for idle connections clears it.
        self.active = True
        self.in_handler = False
        self._transport = transport
        self._router = router if call.login is None else Gate(router, call.login)
        self._throttle = Throttle()
        self._inbox = Inbox(transport, spare, budget, call.broker.settings.socket_request_max_bytes)
        self._budget = budget
        self._account = Account(self._inbox.shrink, self._close)
        self._outbox = Outbox(transport, call.broker.host.workers)
        # Produces not yet answered, oldest first: reply, its encoder, correlation id, cost.
        self._pending: deque[tuple[Any, Encoder, int, int]] = deque()
        self._pending_size = 0
        # The present wait, if the pending replies may interrupt it.
        self._waiting: trio.CancelScope | None = None
        self._draining = False

    async def serve(self) -> None:
        """Serve until either side closes. Nothing that a client sends raises from here."""
        try:
            with self.scope:
                try:
                    if self.call.login is not None:
                        await self._log_in(self.call.login)
                    await self._serve_requests()
                except (MalformedMessage, Hangup) as error:
                    _log.warning("Closing the connection from %s: %s", self._peer(), error)
                await self._drain()
                await self._outbox.flush(self._wait_for_room)
        except (OSError, KafkaError) as error:
            _log.debug("Lost the connection from %s: %s", self._peer(), error)
        except Exception:
            _log.exception("A bug closed the connection from %s", self._peer())
        finally:
            if self._pending and isinstance(reply := self._pending[0][0], Pending):
                reply.abandon(self._on_progress)
            self._pending.clear()
            self._outbox.discard()
            self._inbox.discard()
            self._budget.charge(self._account, 0)
            # It refers back here, and TLS buffers must not wait for the collector.
            del self._account
            self._transport.close()
            for farewell in list(self.call.farewells):
                farewell()

    def _close(self, reason: str) -> None:
        _log.warning("Closing the connection from %s: %s", self._peer(), reason)
        self.scope.cancel()

    def _peer(self) -> str:
        host, port = self._transport.peer_address
        return f"{host}:{port} (client id {self.call.client_id!r})"

    async def _log_in(self, login: "Login") -> None:
        """Returns once the client is in. Until then it gets small frames and little time."""
        settings = self.call.broker.settings
        self._inbox.largest_frame = login.largest_frame
        with trio.move_on_after(settings.socket_request_read_timeout_ms / 1000):
            while not login.is_in and not login.failure:
                frame = await self._next_frame()
                self._outbox.add(await answer_before_login(self._router, self.call, login, frame))
                await self._send_ready()
        if not login.is_in:
            self._outbox.discard()  # What it has not taken by now must not keep it here.
            raise Hangup(f"its login failed: {login.failure or 'it took too long'}")
        self.call.principal = f"User:{login.user}"
        self._inbox.largest_frame = settings.socket_request_max_bytes
        self._charge(0)

    async def _next_frame(self) -> memoryview:
        inbox, received = self._inbox, 0
        await trio.lowlevel.checkpoint()
        while (frame := inbox.next_frame()) is None:
            if not self._charge(received):
                await self._budget.wait(self._account, inbox.awaited)
            while (count := inbox.receive()) is None:
                inbox.rest()
                await self._wait_for_input()
            if not (received := count):
                raise ConnectionResetError("it left before it had logged in")
        return frame

    async def _serve_requests(self) -> None:
        inbox, outbox, call = self._inbox, self._outbox, self.call
        account, quotas = self._account, call.broker.quotas
        work = 0
        received = inbox.held or inbox.receive()
        while received != 0:
            if received is None:
                inbox.rest()
                await self._wait_for_input()
                work = 0
            self.active = True
            while (frame := inbox.next_frame()) is not None:
                key, call.version, correlation_id, call.client_id, body = read_request_header(frame)
                route = self._router[key, call.version]
                if self._pending and (key != _PRODUCE or self._pending_size > _MOST_PENDING):
                    await self._drain()
                if quotas.table:
                    route = self._throttle.measured(call, route, key, len(frame))
                request = route.decode(frame, body)
                cost = len(frame) + _FRAME_COST
                try:
                    reply = route.answer(call, request)
                    if type(reply) is CoroutineType:
                        if key != _PRODUCE:  # Only its request refers to the buffer.
                            del frame
                            inbox.rest()
                        reply = await self._await(reply)
                except KafkaError as error:
                    reply = route.refuse(call, request, error)
                if reply is None:
                    pass
                elif self._pending or isinstance(reply, Pending):
                    self._pending.append((reply, route.encode, correlation_id, cost))
                    self._pending_size += cost
                else:
                    outbox.add(route.encode(correlation_id, reply))
                frame = request = reply = None  # They would keep their buffer through a wait.
                if quotas.table:
                    await self._sit_out_throttle()
                work += cost
                if work > _TURN or outbox.size > _MOST_UNSENT:
                    await self._send_ready()
                    await trio.lowlevel.checkpoint()
                    work = 0
            if self._pending or not outbox.send_bytes():
                await self._send_ready()
            if (inbox.awaited or account.size) and not self._charge(received or 0):
                await self._drain()
                await self._budget.wait(account, inbox.awaited)
            received = inbox.receive()

    async def _sit_out_throttle(self) -> None:
        if self._throttle.until > trio.current_time():
            await self._drain()
            self._inbox.rest()
            self._charge(0)
            await trio.sleep_until(self._throttle.until)

    def _charge(self, received: int) -> bool:
        """Account for an unfinished request, and say whether more of it may be read."""
        account, held = self._account, self._inbox.held
        # More has arrived than is held: a request was finished, which is progress at any size.
        account.moved += SMALL if received and held < account.size + received else received
        self._budget.charge(account, held)
        return self._budget.admits(account, self._inbox.awaited)

    async def _await(self, handler: "CoroutineType[Any, Any, Any]") -> Any:
        try:
            if self._pending or self._outbox.size:
                await self._send_ready()
            if self._account.size:
                self._charge(0)
            self.in_handler = True
            return await handler
        finally:
            self.in_handler = False
            handler.close()

    async def _send_ready(self) -> None:
        """Returns with the outbox empty, and the oldest pending reply watching for progress."""
        self._collect()
        while self._outbox.size:
            await self._outbox.flush(self._wait_for_room)
            if self._account.size:
                self._budget.charge(self._account, self._inbox.held)
            self._collect()

    def _collect(self) -> None:
        """Move the pending replies that are ready to the outbox."""
        pending = self._pending
        while pending:
            reply, encode, correlation_id, cost = pending[0]
            if isinstance(reply, Pending):
                reply = reply.poll(self._on_progress, trio.current_time() >= reply.deadline)
                if reply is None:
                    return
            pending.popleft()
            self._pending_size -= cost
            self._outbox.add(encode(correlation_id, reply))

    def _on_progress(self) -> None:
        """A replica's callback. It sends from here where it can, which saves waking the task."""
        if self._waiting is None:
            return  # The task is busy, and collects before it next waits.
        try:
            self._collect()
            if self._outbox.send_bytes() and (self._pending or not self._draining):
                return
        except OSError:
            pass  # The task meets the same error, where it can be handled.
        self._waiting.cancel()

    async def _wait_for_input(self) -> None:
        self._account.reading = True
        if not self._pending:
            await self._transport.wait_readable()
            self._account.reading = False
            return
        try:
            with trio.move_on_at(self._pending[0][0].deadline) as self._waiting:
                await self._transport.wait_readable()
        finally:
            self._account.reading = False
            self._waiting = None

    async def _wait_for_room(self) -> None:
        account = self._account
        self._budget.charge(account, self._inbox.held + self._outbox.memory)
        account.writing = True
        await self._transport.wait_writable()
        account.writing = False
        account.moved += SMALL  # A socket has room again only when much has left it.
        self.active = True

    async def _drain(self) -> None:
        """Wait until every pending reply is sent."""
        await self._send_ready()
        while self._pending:
            self._draining = True
            try:
                with trio.move_on_at(self._pending[0][0].deadline) as self._waiting:
                    await trio.sleep_forever()
            finally:
                self._waiting = None
                self._draining = False
            await self._send_ready()
