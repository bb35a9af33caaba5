"""Calls connections back when they have input, so that a request costs no task switch."""

import os
import select
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import trio

from .transport import Transport

#: It must not raise, and it belongs to no task.
Callback = Callable[[], object]

# More errands than this in one pass are a crowd, which is served a slice at a time.
_CROWD = 128
_SLICE = 24
# How long an errand waits for a lull, counted from the start of the pass that asked for it.
_LULL_WAIT_SECONDS = 0.001


class Poller:
    """The portable form, in which Trio waits for each connection.

    Work goes in passes: the connections that have input, and then the errands that those left.
    So a reply that waits for records is made once for all that a pass has appended.
    """

    def __init__(self) -> None:
        self._errands: dict[Callback, None] = {}
        self._lull_errands: dict[Callback, None] = {}
        self._crowd: deque[Callback] = deque()
        self._in_pass = False
        self._runner = trio.lowlevel.ParkingLot()
        self._endings: dict[Transport, Callback] = {}
        self._token = trio.lowlevel.current_trio_token()

    async def run(self) -> None:
        """Runs the errands that come from outside a pass, or from another errand."""
        while True:
            is_busy = self._errands or self._crowd or self._lull_errands
            await (trio.lowlevel.checkpoint() if is_busy else self._runner.park())
            for _ in range(min(len(self._crowd), _SLICE)):
                self._crowd.popleft()()
            self._finish_pass()
            self._run_lull_errands()

    def soon(self, errand: Callback) -> None:
        """Call it once, after the present work."""
        self._errands[errand] = None
        if not self._in_pass:
            self._runner.unpark()

    def at_lull(self, errand: Callback) -> None:
        """Call it once the input that is there has been served. For work that all of it can share.

        While further passes ask for an errand too, all may wait a little longer.
        """
        self._lull_errands[errand] = None
        self._runner.unpark()

    def from_thread(self, callback: Callback) -> None:
        """Call it on the event loop. Any thread may ask."""
        self._token.run_sync_soon(callback)

    async def watch(self, transport: Transport, on_input: Callback) -> None:
        """Call `on_input` in each pass in which there is input, until `end_watch`."""
        with trio.CancelScope() as scope:
            self._endings[transport] = scope.cancel
            while True:
                await transport.wait_readable()
                self._in_pass = True
                on_input()
                self._finish_pass()

    def end_watch(self, transport: Transport) -> None:
        """`on_input` may still be called until the watching task has woken."""
        self._endings[transport]()

    def forget(self, transport: Transport) -> None:
        """Before closing a transport that has been watched."""
        self._endings.pop(transport, None)

    def close(self) -> None:
        """Once nothing runs or watches, and no thread will call."""

    def _finish_pass(self) -> None:
        if self._errands:
            errands, self._errands = self._errands, {}
            for errand in errands if len(errands) <= _CROWD else self._hold_back(list(errands)):
                errand()
            if self._errands or self._crowd:
                self._runner.unpark()
        self._in_pass = False

    def _run_lull_errands(self) -> None:
        errands, self._lull_errands = self._lull_errands, {}
        for errand in errands:
            errand()

    def _hold_back(self, errands: list[Callback]) -> list[Callback]:
        """Returns those to run now. One event wakes a crowd, so others are before or behind it."""
        self._crowd += errands[_SLICE:-_SLICE]
        return errands[:_SLICE] + errands[-_SLICE:]


class EpollPoller(Poller):
    """Trio waits for one descriptor, and a socket stays registered from request to request."""

    def __init__(self) -> None:
        super().__init__()
        self._epoll = select.epoll()
        # None for a socket that is not watched now. Mostly it is again before it has input.
        self._registered: dict[int, Callback | None] = {}
        self._is_serving = self._asked_for_lull = False
        # Threads ring a bell, so that what they report is served in a pass, like input.
        self._from_threads: deque[Callback] = deque()
        self._bell = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        self._epoll.register(self._bell, select.EPOLLIN)
        self._registered[self._bell] = self._answer_bell

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(super().run)
            descriptor = self._epoll.fileno()
            while True:
                await trio.lowlevel.wait_readable(descriptor)
                started, self._is_serving = time.monotonic(), True
                self._make_pass()
                while self._asked_for_lull and time.monotonic() < started + _LULL_WAIT_SECONDS:
                    self._make_pass()
                self._is_serving = False
                if self._lull_errands:
                    self._run_lull_errands()

    def _make_pass(self) -> None:
        self._in_pass, self._asked_for_lull, registered = True, False, self._registered
        events = self._epoll.poll(0, len(registered))
        for ready, _ in events if len(events) <= _CROWD else self._without_leavers(events):
            if on_input := registered.get(ready):
                on_input()
            else:
                self._unregister(ready)
        self._finish_pass()

    def at_lull(self, errand: Callback) -> None:
        if self._is_serving:
            self._lull_errands[errand], self._asked_for_lull = None, True
        else:
            super().at_lull(errand)

    def from_thread(self, callback: Callback) -> None:
        self._from_threads.append(callback)
        os.eventfd_write(self._bell, 1)

    def _answer_bell(self) -> None:
        os.eventfd_read(self._bell)
        for _ in range(len(self._from_threads)):
            self._from_threads.popleft()()

    async def watch(self, transport: Transport, on_input: Callback) -> None:
        descriptor = transport.fileno()
        if descriptor not in self._registered:
            self._epoll.register(descriptor, select.EPOLLIN | select.EPOLLRDHUP)
        self._registered[descriptor] = on_input
        # Cancelling a scope would cost several times as much, for every handler that is awaited.
        watcher = trio.lowlevel.ParkingLot()
        self._endings[transport] = watcher.unpark
        try:
            await watcher.park()
        finally:
            self._registered[descriptor] = None

    def forget(self, transport: Transport) -> None:
        super().forget(transport)
        self._unregister(transport.fileno())

    def close(self) -> None:
        self._epoll.close()
        os.close(self._bell)

    def _without_leavers(self, events: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
        """Clients that have closed are in no hurry, and are served as a crowd."""
        for descriptor, kinds in events:
            if kinds & select.EPOLLRDHUP:
                self._epoll.modify(descriptor, select.EPOLLONESHOT)
                self._crowd.append(partial(self._serve_leaver, descriptor))
                self._runner.unpark()
            else:
                yield descriptor, kinds

    def _serve_leaver(self, descriptor: int) -> None:
        if descriptor in self._registered:
            self._epoll.modify(descriptor, select.EPOLLIN | select.EPOLLRDHUP)
            if on_input := self._registered[descriptor]:
                on_input()

    def _unregister(self, descriptor: int) -> None:
        if descriptor in self._registered:
            del self._registered[descriptor]
            self._epoll.unregister(descriptor)
