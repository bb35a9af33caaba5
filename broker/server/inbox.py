# cython: auto_pickle=False
# mypy: allow-untyped-decorators, no-warn-return-any
# mypy: disable-error-code="import-untyped, valid-type"
"""Cuts a connection's bytes into frames, in place. The build compiles this module."""

import struct

import cython

from ...protocol.errors import MalformedMessage
from ..host.transport import Transport
from .budget import READ_SIZE, Budget
from .buffers import USUAL_SIZE, Buffers

_LENGTH = struct.Struct(">i")
_NO_BUFFER = memoryview(b"")


@cython.final
@cython.cclass
class Inbox:
    """A frame is valid until the next `receive` or `rest`."""

    largest_frame = cython.declare(cython.Py_ssize_t, visibility="public")
    #: The size, with its length field, of the frame that has begun to arrive.
    awaited = cython.declare(cython.Py_ssize_t, visibility="readonly")
    #: False once a read has taken all that there was. Whoever learns of more input sets it.
    readable = cython.declare(cython.bint, visibility="public")
    _buffer: memoryview = cython.declare(object, visibility="readonly")
    _transport: Transport
    _buffers: Buffers
    _budget: Budget
    _start: cython.Py_ssize_t
    _end: cython.Py_ssize_t

    def __init__(
        self, transport: Transport, buffers: Buffers, budget: Budget, largest_frame: int
    ) -> None:
        self.largest_frame = largest_frame
        self._transport = transport
        self._buffers = buffers
        self._budget = budget
        self._buffer = _NO_BUFFER
        self._start = self._end = 0
        self.awaited = 0
        self.readable = True

    @property
    def held(self) -> int:
        return self._end - self._start

    def receive(self) -> int | None:
        """Read what has arrived, as `Transport.recv_into` does."""
        held: cython.Py_ssize_t = self._end - self._start
        if held:
            self._make_room(held)
        else:
            if self._buffer is _NO_BUFFER:
                self._buffer = self._buffers.take()
            self._start = self._end = self.awaited = 0
        size: cython.Py_ssize_t = max(self._budget.read_size, self.awaited)
        room = self._buffer[self._end : self._start + size]
        count = self._transport.recv_into(room)
        self.readable = count == len(room)
        if count:
            self._end += count
        return count

    def _make_room(self, held: int) -> None:
        source = target = self._buffer
        if held == len(source):
            target = self._buffers.take_larger(held, self.awaited)
        elif self._start == 0 or self._start + max(self.awaited, READ_SIZE) <= len(source):
            return
        target[:held] = source[self._start : self._end]
        self._buffer, self._start, self._end = target, 0, held
        if len(source) == USUAL_SIZE < len(target):
            self._buffers.give_back(source)

    def next_frame(self) -> memoryview | None:
        """The next whole frame, without its length."""
        start: cython.Py_ssize_t = self._start + 4
        if start > self._end:
            self.awaited = 0 if self._start == self._end else 4
            return None
        size: cython.Py_ssize_t
        (size,) = _LENGTH.unpack_from(self._buffer, self._start)
        if not 0 <= size <= self.largest_frame:
            raise MalformedMessage(
                f"a frame of {size} bytes is outside the limit of {self.largest_frame}"
            )
        end: cython.Py_ssize_t = start + size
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
        if 0 < held < min(len(self._buffer), USUAL_SIZE):
            kept = memoryview(bytearray(self._buffer[self._start : self._end]))
            self._buffer, self._start, self._end = kept, 0, held

    def discard(self) -> None:
        """Nobody else gets its buffer: a Produce that was cut off may still refer to it."""
        self._buffer, self._start = _NO_BUFFER, self._end

    def rest(self) -> None:
        """Give the buffer back if it is used up, so that a waiting connection holds none."""
        if self._start == self._end and self._buffer is not _NO_BUFFER:
            self._buffers.give_back(self._buffer)
            self._buffer = _NO_BUFFER
