"""Cuts a connection's bytes into frames, in place, in buffers that connections take turns with."""

import mmap
import struct

from ...protocol.errors import MalformedMessage
from ..host.network import Transport
from .budget import READ_SIZE, Budget

_LENGTH = struct.Struct(">i")
_BUFFER_SIZE = 2 * 1024 * 1024
_SPARE_BUFFERS = 8
_NO_BUFFER = memoryview(b"")


def _allocate(size: int) -> memoryview:
    # Unlike a bytearray's, these pages cost nothing until bytes arrive in them.
    return memoryview(mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


class Inbox:
    """A frame is valid until the next `receive` or `rest`."""

    def __init__(
        self, transport: Transport, spare: list[memoryview], budget: Budget, largest_frame: int
    ) -> None:
        self.largest_frame = largest_frame
        self._transport = transport
        self._spare = spare
        self._budget = budget
        self._buffer = _NO_BUFFER
        self._start = self._end = 0
        #: The size, with its length field, of the frame that has begun to arrive.
        self.awaited = 0
        #: False once a read has taken all that there was. Whoever learns of more input sets it.
        self.readable = True

    @property
    def held(self) -> int:
        return self._end - self._start

    def receive(self) -> int | None:
        """Read what has arrived, as `Transport.recv_into` does."""
        held = self._end - self._start
        if held:
            self._make_room(held)
        else:
            if self._buffer is _NO_BUFFER:
                self._buffer = self._spare.pop() if self._spare else _allocate(_BUFFER_SIZE)
            self._start = self._end = self.awaited = 0
        stop = self._start + max(self.awaited, self._budget.read_size)
        room = self._buffer[self._end : stop]
        count = self._transport.recv_into(room)
        self.readable = count == len(room)
        if count:
            self._end += count
        return count

    def _make_room(self, held: int) -> None:
        target = self._buffer
        if held == len(target):
            # Growing only when full makes memory follow the bytes, not the declared length.
            target = _allocate(max(_BUFFER_SIZE, min(self.awaited, 4 * held)))
        elif self._start == 0 or self._start + max(self.awaited, READ_SIZE) <= len(target):
            return
        target[:held] = self._buffer[self._start : self._end]
        self._buffer, self._start, self._end = target, 0, held

    def next_frame(self) -> memoryview | None:
        """The next whole frame, without its length."""
        start = self._start + 4
        if start > self._end:
            self.awaited = 0 if self._start == self._end else 4
            return None
        (size,) = _LENGTH.unpack_from(self._buffer, self._start)
        if not 0 <= size <= self.largest_frame:
            raise MalformedMessage(
                f"a frame of {size} bytes is outside the limit of {self.largest_frame}"
            )
        end = start + size
        if end > self._end:
            self.awaited = size + 4
            return None
        self._start = end
        return self._buffer[start:end]

    def put_back(self, frame: memoryview) -> None:
        """Undo `next_frame`."""
        self._start -= len(frame) + 4

    def shrink(self) -> None:
        """Before a long wait: keep the bytes, and not the pages that earlier frames touched."""
        held = self.held
        if 0 < held < min(len(self._buffer), _BUFFER_SIZE):
            kept = memoryview(bytearray(self._buffer[self._start : self._end]))
            self._buffer, self._start, self._end = kept, 0, held

    def discard(self) -> None:
        self._start = self._end
        self.rest()

    def rest(self) -> None:
        """Give the buffer back if it is used up, so that a waiting connection holds none."""
        if self._start == self._end:
            if len(self._buffer) == _BUFFER_SIZE and len(self._spare) < _SPARE_BUFFERS:
                self._spare.append(self._buffer)
            self._buffer = _NO_BUFFER
