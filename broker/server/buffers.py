"""Read buffers that connections share. Reusing memory costs a tenth of touching fresh pages."""

import mmap
from typing import NoReturn

import trio

from ..config import Settings

USUAL_SIZE = 2 * 1024 * 1024
_MOST_SPARE = 8
_LARGEST_SPARE = 32 * 1024 * 1024
_LARGE_KEPT_SECONDS = 1.0


class Buffers:
    """Keeps a few buffers of the usual size, and a large one while large requests keep coming."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._usual: list[memoryview] = []
        self._large: memoryview | None = None
        self._large_returned = trio.lowlevel.ParkingLot()

    def take(self) -> memoryview:
        return self._usual.pop() if self._usual else _allocate(USUAL_SIZE)

    def take_larger(self, held: int, wanted: int) -> memoryview:
        """For a frame of `wanted` bytes, which has filled a buffer of `held`."""
        if wanted <= USUAL_SIZE:
            return self.take()
        if self._large is not None and len(self._large) > held:
            buffer, self._large = self._large, None
            return buffer
        # Grow in steps, so that a client cannot reserve memory just by declaring a large frame.
        return _allocate(max(USUAL_SIZE, min(wanted, 4 * held)))

    def give_back(self, buffer: memoryview) -> None:
        size = len(buffer)
        if size == USUAL_SIZE:
            if len(self._usual) < _MOST_SPARE:
                self._usual.append(buffer)
        elif (
            max(USUAL_SIZE, len(self._large or b"")) < size <= _LARGEST_SPARE
            and not 0 < self._settings.queued_max_request_bytes < size
        ):
            self._large = buffer
            self._large_returned.unpark()

    async def drop_large(self) -> NoReturn:
        while True:
            await self._large_returned.park()
            await trio.sleep(_LARGE_KEPT_SECONDS)
            self._large = None


def _allocate(size: int) -> memoryview:
    # Unlike a bytearray's, these pages cost nothing until bytes arrive in them.
    return memoryview(mmap.mmap(-1, size, access=mmap.ACCESS_COPY))
