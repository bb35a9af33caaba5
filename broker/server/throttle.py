"""Applies quotas to a connection. A reply says how long to wait, and the next request is held.

That is Kafka's way (KIP-219). Brokers that copy from each other have no quota.
"""

import math
from collections.abc import Callable, Coroutine, Generator
from time import perf_counter
from types import CoroutineType, coroutine
from typing import Any

import trio
from msgspec.structs import replace

from ...protocol.api import FIRST_OWN_KEY
from ...protocol.messages.fetch import FETCH
from ...protocol.messages.produce import PRODUCE
from ...protocol.types import Payload
from ..api.caller import Caller
from ..api.router import Route
from ..pending import Pending, Wake
from ..security.quotas import FETCH_RATE, PRODUCE_RATE, REQUEST_TIME

_WRITE_TXN_MARKERS, _SHARE_FETCH = 27, 78
_QUOTA_OF = {PRODUCE.key: PRODUCE_RATE, FETCH.key: FETCH_RATE, _SHARE_FETCH: FETCH_RATE}
# Fetch, CreateTopics, DeleteTopics and CreatePartitions, whose handlers may ask for a pause.
_SELF_THROTTLING = (FETCH.key, 19, 20, 37)


class Throttle:
    __slots__ = ("until",)

    def __init__(self) -> None:
        #: No request is handled before this time.
        self.until = -math.inf

    def measured(self, caller: Caller, route: Route, key: int, size: int) -> Route:
        """The route for a request of `size` bytes, with its reply's throttle time filled in."""
        if key == _WRITE_TXN_MARKERS or key >= FIRST_OWN_KEY:
            return route
        meter = _Meter(self, caller, route, key, size)
        return Route(meter.decode, meter.answer, route.refuse, meter.encode)


class _Meter:
    """Measures one request. Only its time on the event loop counts, and not its waits."""

    def __init__(
        self, throttle: Throttle, caller: Caller, route: Route, key: int, size: int
    ) -> None:
        self._throttle, self._route, self._key, self._size = throttle, route, key, size
        self._bytes = caller.quota(_QUOTA_OF[key]) if key in _QUOTA_OF else None
        self._time = caller.quota(REQUEST_TIME)
        self._longest_pause = caller.broker.settings.quota_window_size_seconds * 1000
        self._seconds = 0.0
        self._pause = 0

    def decode(self, frame: memoryview, position: int) -> Any:
        request = self._timed(self._route.decode, frame, position)
        if self._key == FETCH.key and (
            max(request.replica_id, request.replica_state.replica_id) >= 0
        ):
            self._bytes = self._time = None
        if self._bytes is None:
            pass
        elif self._key == PRODUCE.key:
            # Charge before handling it, since with acks=0 there is no reply.
            self._hold(self._bytes.spend(self._size, trio.current_time()))
        elif self._key == _SHARE_FETCH and self._bytes.spend(0, trio.current_time()):
            # Over quota, so acquire no records: withholding them later would leave them locked.
            request.max_bytes = 0
        else:
            request.max_bytes = min(request.max_bytes, int(self._bytes.burst))
        return request

    def answer(self, caller: Caller, request: Any) -> Any:
        reply = self._timed(self._route.answer, caller, request)
        # Charge now, since the next Produce is handled without waiting for this one's reply.
        if self._key == PRODUCE.key and request.acks:
            self._hold(self._spend_time())
        if self._time and isinstance(reply, Pending):  # A Fetch does its work again at each look.
            return _TimedPolls(reply, self._timed)
        return self._awaited(reply) if self._time and type(reply) is CoroutineType else reply

    def encode(self, correlation_id: int, response: Any) -> list[bytes | Payload]:
        if self._bytes and self._key != PRODUCE.key:
            self._hold(self._bytes.spend(_fetched(response), trio.current_time()))
        if self._key in _SELF_THROTTLING:
            self._hold(response.throttle_time_ms)
        self._hold(self._spend_time())
        if self._pause and hasattr(response, "throttle_time_ms"):
            response = replace(response, throttle_time_ms=self._pause)
        parts: list[bytes | Payload] = self._timed(self._route.encode, correlation_id, response)
        self._spend_time()  # Too late for this reply: the next one tells of it.
        return parts

    def _hold(self, pause: int) -> None:
        self._pause = max(self._pause, pause)
        self._throttle.until = max(self._throttle.until, trio.current_time() + pause / 1000)

    def _spend_time(self) -> int:
        if self._time is None:
            return 0
        percent, self._seconds = self._seconds * 100, 0.0
        # Pauses have a maximum, so unpaid time could add up for ever. Cap it, as Kafka does by
        # forgetting old windows.
        pause = self._time.spend(percent, trio.current_time(), most_debt=self._time.burst)
        return min(pause, self._longest_pause)

    def _timed(self, work: Callable[..., Any], *arguments: Any) -> Any:
        started = perf_counter()
        try:
            return work(*arguments)
        finally:
            self._seconds += perf_counter() - started

    async def _awaited(self, handler: Coroutine[Any, Any, Any]) -> Any:
        return await self._steps(handler)

    @coroutine
    def _steps(self, handler: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Trio only ever sends into a task, its errors and cancellations too."""
        sent = None
        try:
            while True:
                sent = yield self._timed(handler.send, sent)
        except StopIteration as end:
            return end.value
        finally:
            handler.close()


class _TimedPolls(Pending[Any]):
    def __init__(self, reply: Pending[Any], timed: Callable[..., Any]) -> None:
        self.deadline = reply.deadline
        self._reply = reply
        self._timed = timed

    def poll(self, wake: Wake, expired: bool) -> Any:
        response = self._timed(self._reply.poll, wake, expired)
        self.deadline = self._reply.deadline
        return response

    def abandon(self, wake: Wake) -> None:
        self._reply.abandon(wake)


def _fetched(response: Any) -> int:
    return sum(
        len(each.records or b"") for topic in response.responses for each in topic.partitions
    )
