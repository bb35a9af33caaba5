"""The memory that connections hold for their clients: unfinished requests, and unsent replies.

Over the budget, large requests are read one at a time, so one that exceeds it alone still arrives.
Small ones never wait, and clients that hold memory without moving are closed to make room.
"""

from collections.abc import Callable

import trio

from ..config import Settings

# The most that one read takes, unless a single frame is larger. It fits the processor's cache.
READ_SIZE = 256 * 1024
#: A request up to this size is read whatever the budget. Moving this much counts as progress.
SMALL = 16 * 1024
_TICK_MS = 250
_PATIENCE_WHEN_FULL_MS = 750


class Account:
    """What one connection holds."""

    __slots__ = ("close", "moved", "reading", "shrink", "size", "stalled_ms", "writing")

    def __init__(self, shrink: Callable[[], None], close: Callable[[str], None]) -> None:
        self.size = 0
        #: The bytes received or sent since the last progress.
        self.moved = 0
        self.stalled_ms = 0
        #: Whether it waits for the client to send, or to take a reply.
        self.reading = self.writing = False
        self.shrink = shrink
        self.close = close


class Budget:
    def __init__(self, settings: Settings) -> None:
        self.used = 0
        #: How much a connection may read before it knows the size of the next request.
        self.read_size = READ_SIZE
        self._settings = settings
        self._full = False
        self._accounts: dict[Account, None] = {}
        self._favoured: Account | None = None
        self._waiting = trio.lowlevel.ParkingLot()
        self._watcher = trio.lowlevel.ParkingLot()

    def charge(self, account: Account, size: int) -> None:
        """The connection now holds `size` bytes."""
        turn_ends = account is self._favoured and size < account.size
        self.used += size - account.size
        account.size = size
        if size:
            self._accounts[account] = None
            if self._watcher:
                self._watcher.unpark()
        else:
            self._accounts.pop(account, None)
            account.moved = account.stalled_ms = 0
        self._full = 0 < self._settings.queued_max_request_bytes < self.used
        self.read_size = SMALL if self._full else READ_SIZE
        if turn_ends:
            self._favoured = None
        if self._waiting and (turn_ends or not self._full):
            self._waiting.unpark(count=1 if self._full else len(self._waiting))

    def admits(self, account: Account, request_size: int) -> bool:
        """Whether the connection may read more of its unfinished request."""
        if not self._full or request_size <= SMALL:
            return True
        if self._favoured is None:
            self._favoured = account
        return self._favoured is account

    async def wait(self, account: Account, request_size: int) -> None:
        account.shrink()
        while not self.admits(account, request_size):
            await self._waiting.park()

    async def close_stalled(self) -> None:
        """One timer for all, which runs only while some connection holds memory."""
        while True:
            if not self._accounts:
                await self._watcher.park()
            await trio.sleep(_TICK_MS / 1000)
            for account in self._accounts:
                self._inspect(account)
            # Pass the turn on if its holder has stopped reading, or if the connection that was
            # woken to take it has closed.
            if self._favoured is None or not self._favoured.reading:
                self._favoured = None
                self._waiting.unpark()

    def _inspect(self, account: Account) -> None:
        if account.moved >= SMALL:
            account.moved = account.stalled_ms = 0
            return
        if not account.stalled_ms:
            account.shrink()
        if account.reading or account.writing:
            account.stalled_ms += _TICK_MS
            in_the_way = account.size > SMALL or account is self._favoured
            if self._full and in_the_way and account.stalled_ms >= _PATIENCE_WHEN_FULL_MS:
                account.close("it is stalled, and queued.max.request.bytes is used up")
            elif account.reading and (
                account.stalled_ms > self._settings.socket_request_read_timeout_ms
            ):
                account.close("its request stalled for socket.request.read.timeout.ms")
