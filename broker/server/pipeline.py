# cython: auto_pickle=False
# mypy: allow-untyped-decorators, no-warn-return-any
# mypy: disable-error-code="import-untyped, valid-type"
"""A connection's requests, from frames to replies, as far as that goes without waiting.

Replies leave in request order. Only a Produce may overlap, and only earlier Produces that have
appended; any other request waits for the earlier ones and holds back the later ones.

The build compiles this module, the inbox and the outbox. So their classes list their fields, and
only those that are declared with a visibility can be used from outside.
"""

import enum
import math
from collections import deque
from collections.abc import Callable
from types import CoroutineType
from typing import Any

import cython
import trio

from ...protocol.decoding import read_request_header
from ...protocol.messages.fetch import FETCH
from ...protocol.messages.produce import PRODUCE
from ..api.caller import Caller
from ..api.router import Encoder, Router
from ..pending import NOT_YET, Pending
from ..security.quotas import Quotas
from .budget import SMALL, Account, Budget
from .entry import Gate
from .inbox import Inbox
from .outbox import Outbox
from .throttle import Throttle

_PRODUCE = cython.declare(cython.int, PRODUCE.key)
_FETCH = cython.declare(cython.int, FETCH.key)
# A connection lets the others run after this many bytes' worth of work.
_TURN = cython.declare(cython.int, 1024 * 1024)
_FRAME_COST = cython.declare(cython.int, 8 * 1024)
# Handling stops while this much is appended and unacknowledged, or answered and unsent.
_MOST_PENDING = 16 * 1024 * 1024
_MOST_UNSENT = 128 * 1024


class Need(enum.Enum):
    """What the pipeline waits for."""

    INPUT = "more requests, or progress of its pending replies"
    REPLIES = "progress of its pending replies, before it takes more requests"
    FETCH = "progress of a waiting Fetch with requests behind it, or the client to leave"
    ROOM = "the client to take a reply"
    HANDLER = "a task to run `await_handler`"
    THROTTLE = "the end of a pause that a quota imposes"
    BUDGET = "memory for the rest of a request"
    NOTHING = "the client has sent its last request, and has all its replies"


# Looking a member up on its enum costs as much as a call.
_INPUT, _REPLIES = Need.INPUT, Need.REPLIES


@cython.final
@cython.cclass
class Pipeline:
    #: Pending replies that were due by this time give up. Its owner keeps the clock.
    now = cython.declare(cython.double, visibility="public")
    #: When the oldest pending reply is due.
    deadline = cython.declare(cython.double, visibility="readonly")
    #: Set when it is to take no more requests.
    ended = cython.declare(cython.bint, visibility="public")
    throttle: Throttle = cython.declare(object, visibility="readonly")
    _caller: Caller
    _quotas: Quotas
    _router: Router | Gate
    _inbox: Inbox
    _outbox: Outbox
    _budget: Budget
    _account: Account
    _wake: Callable[[], None]
    # Requests not yet answered, oldest first: reply, its encoder, correlation id, cost.
    _pending: deque[tuple[Any, Encoder, int, int]]
    _pending_size: cython.longlong
    # A handler that has to wait in a task, its encoder, correlation id and cost.
    _handler: tuple[Any, Encoder, int, int] | None
    _last_key: cython.int
    _work: cython.longlong
    _received: cython.longlong
    _client_left: cython.bint

    def __init__(
        self,
        caller: Caller,
        router: Router | Gate,
        inbox: Inbox,
        outbox: Outbox,
        budget: Budget,
        account: Account,
        wake: Callable[[], None],
    ) -> None:
        """`wake` must have `advance` called soon, but not from inside it."""
        self.now = -math.inf
        self.deadline = math.inf
        self.ended = False
        self.throttle = Throttle()
        self._caller = caller
        self._quotas = caller.broker.quotas
        self._router = router
        self._inbox = inbox
        self._outbox = outbox
        self._budget = budget
        self._account = account
        self._wake = wake
        self._pending = deque()
        self._pending_size = 0
        self._handler = None
        self._last_key = _PRODUCE
        self._work = self._received = 0
        self._client_left = False
        caller.has_left = self._has_client_left

    @property
    def in_handler(self) -> bool:
        return self._handler is not None or (bool(self._pending) and self._last_key != _PRODUCE)

    def advance(self) -> Need:
        """Read, handle every whole frame and send the replies. Calling again is harmless."""
        if self._pending:
            self._collect()
        need = self._take_requests()
        if self._pending:
            self._collect()
        if not self._outbox.send():
            need = Need.ROOM
        elif need is _INPUT:
            self._work = 0  # Only now are the others sure to run before the next turn.
        elif not self._pending and (need is _REPLIES or need is Need.FETCH):
            self._wake()
        if self._handler is None or self._last_key != _PRODUCE:
            self._inbox.rest()  # Only a Produce refers to the buffer.
        # What has arrived behind a request that waits counts too: a fetch can wait for minutes.
        if self._account.size or (need is not _INPUT and self._inbox.held):
            self._budget.charge(self._account, self._inbox.held)
        return need

    @cython.cfunc
    def _take_requests(self) -> Need:
        inbox, outbox, has_read = self._inbox, self._outbox, False
        while (need := self._obstacle()) is None:
            if outbox.size > _MOST_UNSENT and not outbox.send():
                return Need.ROOM
            if self._work > _TURN:
                self._wake()
                return _INPUT
            if (frame := inbox.next_frame()) is not None:
                if not self._handle(frame):
                    inbox.put_back(frame)
                    return _REPLIES
            elif (inbox.awaited or self._account.size) and not self.charge():
                return _REPLIES if self._pending else Need.BUDGET
            elif inbox.readable and (not has_read or (inbox.awaited and not outbox.size)):
                count, has_read = inbox.receive(), True
                self.ended = count == 0
                self._received = count or 0
                self._work += self._received
            else:
                if inbox.readable:
                    self._wake()
                return _INPUT
        return need

    @cython.cfunc
    def _obstacle(self) -> Need | None:
        """What stands before the next request."""
        if self._handler is not None:
            return Need.HANDLER
        if self._pending:
            if self._last_key != _PRODUCE:
                # A client seldom sends more now, so its socket can stay watched.
                if not (self._inbox.readable or self._inbox.held):
                    return _INPUT
                return self._read_ahead() if self._last_key == _FETCH else _REPLIES
            if self._pending_size > _MOST_PENDING:
                return _REPLIES
        if self.ended:
            return _REPLIES if self._pending else Need.NOTHING
        if self._quotas.table and self.throttle.until > trio.current_time():
            return _REPLIES if self._pending else Need.THROTTLE
        return None

    @cython.cfunc
    def _read_ahead(self) -> Need:
        """A Fetch can wait for minutes, and only reading tells that its client has left."""
        inbox = self._inbox
        if self._client_left or self.ended or inbox.held >= SMALL:
            return _REPLIES
        if inbox.readable and inbox.receive() == 0:
            # What it sent before is still to be handled, and then the end is read again.
            self._client_left = inbox.readable = True
            return _REPLIES
        if inbox.readable:
            self._wake()
        return Need.FETCH

    def _has_client_left(self) -> bool:
        self._inbox.readable = True
        self._read_ahead()
        self._inbox.rest()
        return self._client_left

    @cython.cfunc
    def _handle(self, frame: memoryview) -> cython.bint:
        """False if it has to wait for the earlier requests."""
        caller = self._caller
        key, caller.version, correlation_id, caller.client_id, body = read_request_header(frame)
        route = self._router[key, caller.version]
        if key != _PRODUCE and self._pending:
            return False
        self._last_key = key
        if self._quotas.table:
            route = self.throttle.measured(caller, route, key, len(frame))
        request = route.decode(frame, body)
        cost = len(frame) + _FRAME_COST
        self._work += _FRAME_COST
        reply = route.answer(caller, request)
        if type(reply) is CoroutineType:
            self._handler = reply, route.encode, correlation_id, cost
        else:
            self._queue(reply, route.encode, correlation_id, cost)
        return True

    async def await_handler(self) -> None:
        assert self._handler is not None
        handler, encode, correlation_id, cost = self._handler
        try:
            reply = await handler
        finally:
            self._handler = None
        self._queue(reply, encode, correlation_id, cost)

    @cython.cfunc
    def _queue(self, reply: Any, encode: Encoder, correlation_id: int, cost: int) -> None:
        if reply is None:
            return
        if self._pending or isinstance(reply, Pending):
            self._pending.append((reply, encode, correlation_id, cost))
            self._pending_size += cost
        else:
            self._work += self._outbox.add(encode(correlation_id, reply))

    @cython.cfunc
    def _collect(self) -> None:
        """Move the replies that are ready to the outbox. The oldest other one will wake us."""
        pending = self._pending
        while pending:
            reply, encode, correlation_id, cost = pending[0]
            if isinstance(reply, Pending):
                expired = self.now >= reply.deadline or (
                    self._client_left and self._last_key == _FETCH
                )
                response = reply.poll(self._wake, expired)
                if response is NOT_YET:
                    self.deadline = reply.deadline
                    return
                reply = response
            pending.popleft()
            self._pending_size -= cost
            self._outbox.add(encode(correlation_id, reply))
        self.deadline = math.inf

    def charge(self, received: int = 0) -> bool:
        """Account for an unfinished request, and say whether more of it may be read."""
        account, held = self._account, self._inbox.held
        received, self._received = received or self._received, 0
        # More has arrived than is held: a request was finished, which is progress at any size.
        account.moved += SMALL if received and held < account.size + received else received
        self._budget.charge(account, held)
        return self._budget.admits(account, self._inbox.awaited)

    def close(self) -> None:
        self._caller.has_left = lambda: True
        if self._pending and isinstance(reply := self._pending[0][0], Pending):
            reply.abandon(self._wake)
        self._pending.clear()
        if self._handler is not None:
            self._handler[0].close()
        self._outbox.discard()
        self._inbox.discard()
        self._budget.charge(self._account, 0)
