"""Fetch, for consumers and for followers: read at once, or wait until there is enough."""

import math
from functools import partial

import trio

from ....protocol.messages.fetch import FETCH, FetchRequest, FetchResponse
from ...host.workers import Workers
from ...pending import NOT_YET, Eventually, NotYet, Pending, Wake
from ..access import PER_ITEM
from ..caller import Caller
from ..registry import handles
from .read import Read
from .regions import start_checking

# A client whose host has vanished is noticed only when its request is answered.
LONGEST_WAIT_MS = 600_000
_BATCHES_FROM_VERSION = 4


def fetch(
    caller: Caller, request: FetchRequest, as_stored: bool = False
) -> Eventually[FetchResponse]:
    if caller.version < _BATCHES_FROM_VERSION and not as_stored:
        from .old_formats import fetch_in_old_format

        return fetch_in_old_format(caller, request, partial(fetch, as_stored=True))
    read = Read(caller, request)
    found = read.look(first=True)
    if (read.ready or request.max_wait_ms <= 0) and not read.unchecked:
        return read.respond(found)
    return _Wait(read, caller.broker.host.workers, min(request.max_wait_ms, LONGEST_WAIT_MS) / 1000)


handles(FETCH, needs=PER_ITEM)(fetch)


class _Wait(Pending[FetchResponse]):
    """A Fetch that looks again whenever one of its partitions changes."""

    __slots__ = ("_changed", "_checking", "_last_look", "_read", "_wake", "_workers", "deadline")

    def __init__(self, read: Read, workers: Workers, seconds: float) -> None:
        self.deadline = trio.current_time() + min(seconds, read.patience)
        self._read = read
        self._workers = workers
        self._wake: Wake | None = None
        self._checking = self._last_look = False
        self._changed = read.ready or seconds <= 0
        read.watch(self._on_change)

    def poll(self, wake: Wake, expired: bool) -> FetchResponse | NotYet:
        self._wake, read = wake, self._read
        if self._checking or not (self._changed or expired):
            return NOT_YET
        self._changed = False
        read.unwatch(self._on_change)
        found = read.look(first=False)
        if not (read.ready or expired or self._last_look):
            if read.patience != math.inf:
                self.deadline = min(self.deadline, trio.current_time() + read.patience)
            read.watch(self._on_change)
            return NOT_YET
        if read.unchecked and not self._last_look:
            self._checking, self.deadline = True, math.inf
            start_checking(self._workers, read.unchecked, self._on_checked)
            return NOT_YET
        return read.respond(found)

    def abandon(self, wake: Wake) -> None:
        self._wake = None
        self._read.unwatch(self._on_change)

    def _on_checked(self) -> None:
        self._checking, self._last_look = False, True
        self._on_change()

    def _on_change(self) -> None:
        self._changed = True
        if self._wake is not None:
            self._wake()
