"""A connection's task: the login, and whatever its pipeline has to wait for.

While the pipeline needs only input or the progress of a reply, the task sleeps and the poller's
callbacks advance it. So a request costs no task switch, timer or checkpoint.
"""

import logging
from functools import partial
from typing import TYPE_CHECKING

import trio

from ...protocol.errors import KafkaError, MalformedMessage
from ..api.caller import Caller
from ..api.registry import Hangup
from ..api.router import Router
from ..host.poller import Poller
from ..host.transport import Transport
from .budget import SMALL, Account, Budget
from .buffers import Buffers
from .entry import Gate, answer_before_login
from .inbox import Inbox
from .outbox import Outbox
from .pipeline import Need, Pipeline

if TYPE_CHECKING:
    from ..security.login import Login

_log = logging.getLogger(__name__)


class Connection:
    def __init__(
        self,
        transport: Transport,
        caller: Caller,
        router: Router,
        poller: Poller,
        buffers: Buffers,
        budget: Budget,
    ) -> None:
        self.caller = caller
        #: Cancel it to close the connection.
        self.scope = trio.CancelScope()
        #: Set by all progress; whoever looks for idle connections clears it.
        self.active = True
        self._transport = transport
        self._poller = poller
        self._on_hangup = router.on_hangup
        self._router = router if caller.login is None else Gate(router, caller.login)
        largest_frame = caller.broker.settings.socket_request_max_bytes
        self._inbox = Inbox(transport, buffers, budget, largest_frame)
        self._outbox = Outbox(transport, caller.broker.host.workers)
        self._budget = budget
        self._account = Account(self._inbox.shrink, self._close)
        wake = partial(poller.soon, self._advance)
        self._pipeline = Pipeline(
            caller, self._router, self._inbox, self._outbox, budget, self._account, wake
        )
        # While the task sleeps: what the pipeline needed, and the scope that ends the sleep.
        self._need: Need | None = None
        self._sleep = trio.CancelScope()
        self._alarm = 0.0
        self._failure: Exception | None = None

    @property
    def in_handler(self) -> bool:
        return self._pipeline.in_handler

    async def serve(self) -> None:
        """Serve until either side closes. Nothing that a client sends raises from here."""
        try:
            with self.scope:
                try:
                    if self.caller.login is not None:
                        await self._log_in(self.caller.login)
                    await self._serve_requests()
                except (MalformedMessage, Hangup) as error:
                    _log.warning("Closing the connection from %s: %s", self._peer(), error)
                    for observe in self._on_hangup:
                        observe(self.caller, error)
                    self._pipeline.ended = True
                    # Requests that came earlier still get their replies.
                    await self._serve_requests()
        except (OSError, KafkaError) as error:
            _log.debug("Lost the connection from %s: %s", self._peer(), error)
        except Exception:
            _log.exception("A bug closed the connection from %s", self._peer())
        finally:
            self._pipeline.close()
            # These refer back to the connection. Break the cycle, so that TLS buffers are freed now
            # and not at the next garbage collection.
            del self._pipeline, self._account, self._failure
            self._poller.forget(self._transport)
            self._transport.close()
            for callback in list(self.caller.on_close):
                callback()
            self.caller.on_close.clear()  # They may refer to the caller.

    def _close(self, reason: str) -> None:
        _log.warning("Closing the connection from %s: %s", self._peer(), reason)
        self.scope.cancel()

    def _peer(self) -> str:
        host, port = self._transport.peer_address
        return f"{host}:{port} (client id {self.caller.client_id!r})"

    async def _log_in(self, login: "Login") -> None:
        """Returns once the client is in. Until then it gets small frames and little time."""
        settings = self.caller.broker.settings
        self._inbox.largest_frame = login.largest_frame
        with trio.move_on_after(settings.socket_request_read_timeout_ms / 1000):
            while not login.is_in and not login.failure:
                frame = await self._next_frame()
                self._outbox.add(await answer_before_login(self._router, self.caller, login, frame))
                await self._outbox.flush(self._wait_for_room)
        if not login.is_in:
            # Drop unsent replies, so that a client cannot stay connected by not reading them.
            self._outbox.discard()
            raise Hangup(f"its login failed: {login.failure or 'it took too long'}")
        self.caller.principal = f"User:{login.user}"
        self._inbox.largest_frame = settings.socket_request_max_bytes
        self._pipeline.charge()

    async def _next_frame(self) -> memoryview:
        inbox, received = self._inbox, 0
        await trio.lowlevel.checkpoint()
        while (frame := inbox.next_frame()) is None:
            if not self._pipeline.charge(received):
                await self._budget.wait(self._account, inbox.awaited)
            while (count := inbox.receive()) is None:
                inbox.rest()
                self._account.reading = True
                await self._transport.wait_readable()
                self._account.reading = False
            if not (received := count):
                raise ConnectionResetError("it left before it had logged in")
        return frame

    async def _serve_requests(self) -> None:
        pipeline = self._pipeline
        while (need := pipeline.advance()) is not Need.NOTHING:
            if need is Need.INPUT or need is Need.REPLIES or need is Need.FETCH:
                await self._sleep_through(need)
                continue
            if need is Need.HANDLER:
                await pipeline.await_handler()
            elif need is Need.ROOM:
                await self._outbox.flush(self._wait_for_room)
            elif need is Need.THROTTLE:
                pipeline.charge()
                await trio.sleep_until(pipeline.throttle.until)
            else:
                await self._budget.wait(self._account, self._inbox.awaited)
            self.active = True

    async def _sleep_through(self, need: Need) -> None:
        """Leave the pipeline to the callbacks, until it needs something else or a reply is due."""
        self._need, self._alarm = need, self._pipeline.deadline
        self._account.reading = need is Need.INPUT
        try:
            with trio.move_on_at(self._alarm) as self._sleep:
                if need is not Need.REPLIES:
                    await self._poller.watch(self._transport, self._on_input)
                else:
                    await trio.sleep_forever()
        finally:
            self._need, self._account.reading = None, False
        self._pipeline.now = trio.current_time()
        if self._failure is not None:
            try:
                raise self._failure
            finally:
                self._failure = None

    def _on_input(self) -> None:
        self._inbox.readable = True
        self._advance()

    def _advance(self) -> None:
        if self._need is None:
            return  # The task is awake, and advances before it next sleeps.
        self.active = True
        try:
            if self._pipeline.advance() is self._need:
                # Only ever move the alarm earlier. A needless wake-up costs less than a new timer
                # for each reply.
                if self._pipeline.deadline < self._alarm:
                    self._sleep.deadline = self._alarm = self._pipeline.deadline
                return
        except Exception as error:
            self._failure = error
        need, self._need = self._need, None
        if need is not Need.REPLIES:
            self._poller.end_watch(self._transport)
        else:
            self._sleep.cancel()

    async def _wait_for_room(self) -> None:
        account = self._account
        self._budget.charge(account, self._inbox.held + self._outbox.memory)
        account.writing = True
        await self._transport.wait_writable()
        account.writing = False
        # The socket became writable, so the client is reading. Count that as progress.
        account.moved += SMALL
        self.active = True
