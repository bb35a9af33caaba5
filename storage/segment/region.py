"""Whole batches in a segment, on their way to a reader without a copy."""

from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Protocol

from ...protocol.errors import KafkaError
from ..disk import File
from ..errors import Damage, StorageError
from .segment import Segment

_WARM_TAIL_BYTES = 32 << 20
_CHECK_AT_ONCE_BYTES = 64 << 10
_WARM_STEP_BYTES = 256 << 10
_NO_SLOTS = range(0)


class Readers:
    """The regions of one log that are pinned, and so must outlast changes to its files."""

    __slots__ = ("pinned",)

    def __init__(self) -> None:
        self.pinned: dict[Region, None] = {}

    def spoil_from(self, offset: int) -> None:
        """The log has lost its records from `offset` on, so those must not be sent."""
        for region in self.pinned:
            region.stale = region.stale or region.next_offset > offset

    def keep_open(self, segment: Segment) -> None:
        """Before a segment's file is removed or replaced."""
        for region in self.pinned:
            if region.segment is segment:
                region.outlive_segment()

    def retire(self, segments: Iterable[Segment]) -> None:
        for segment in segments:
            self.keep_open(segment)
            segment.retire()


class RegionSource(Protocol):
    """What a region needs of the log that it was read from."""

    end_offset: int
    readers: Readers

    def refusal(self, error: OSError | StorageError) -> KafkaError: ...


class Region:
    """Good until the next await, or from `pin` to `release`. Only `warm` may run in a thread."""

    __slots__ = (
        "_damage",
        "_holds_file",
        "_log",
        "_pins",
        "_position",
        "_to_check",
        "next_offset",
        "segment",
        "size",
        "stale",
        "unchecked",
    )

    def __init__(self, log: RegionSource, segment: Segment, start: int, end: int, next_offset: int):
        self.next_offset = next_offset
        self.segment = segment
        self.stale = False
        """A truncation or a deletion has hit it, so what was sent of it may be wrong."""
        self._log = log
        self._position, self.size = start, end - start
        self._pins = 0
        self._holds_file = False
        self.unchecked = _NO_SLOTS
        """Empty unless it has yet to pass `check`, which is quick after `warm`."""
        if start < segment.unread_size and (slots := segment.unchecked_slots(start, end)):
            self.unchecked = slots
            self._to_check = segment.slot_start(slots.start), segment.slot_start(slots.stop)
            self._damage: Damage | None = None
            if self.size <= _CHECK_AT_ONCE_BYTES:
                self.check()

    def __len__(self) -> int:
        return self.size

    @property
    def can_sendfile(self) -> bool:
        return self._open().can_send

    @property
    def cold(self) -> bool:
        """Whether using it without `warm` would probably hold up the loop."""
        segment = self.segment
        if self.unchecked:
            return True
        if segment.size - self._position < _WARM_TAIL_BYTES and (
            segment.end_offset == self._log.end_offset
        ):
            return False
        return not self._open().is_cached(self._position + self.size - 1)

    def warm(self) -> None:
        """Reads it into the page cache. Blocks, and leaves any error for `check` to raise."""
        segment = self.segment
        disk = segment.folder.volume.disk
        with suppress(OSError), closing(disk.open(segment.path, writable=False)) as file:
            if not self.unchecked:
                end = self._position + self.size
                for position in range(self._position, end, _WARM_STEP_BYTES):
                    file.read_at(position, min(_WARM_STEP_BYTES, end - position))
                return
            try:
                segment.check(file, *self._to_check)
                self._to_check = (0, 0)
            except Damage as damage:
                self._damage = damage

    def check(self) -> None:
        """Raises StorageError if it is damaged. Reading or sending does this first."""
        if self.unchecked:
            segment = self.segment
            try:
                # In a thread, the path could have led to the file that replaced this one.
                if self._damage and not segment.file.retired:
                    raise self._damage
                segment.check(segment.file.open(), *self._to_check)
            except (OSError, Damage) as error:
                raise self._log.refusal(error) from error
            segment.mark_checked(self.unchecked)
            self.unchecked = _NO_SLOTS

    def read(self) -> bytes:
        return self.read_at(0, self.size)

    def read_at(self, skip: int, size: int) -> bytes:
        if self.unchecked:
            self.check()
        if size > self.size - skip:
            size = self.size - skip
        try:
            data = self._open().read_at(self._position + skip, size)
        except OSError as error:
            raise self._log.refusal(error) from error
        if len(data) < size:
            raise self._cut_short(skip + len(data))
        return data

    def send(self, socket_fd: int, skip: int) -> int:
        """Sends some of what follows the first `skip` bytes. Raises the socket's errors too."""
        self.check()
        sent = self._open().send(socket_fd, self._position + skip, self.size - skip)
        if not sent and skip < self.size:
            raise self._cut_short(skip)
        return sent

    def _cut_short(self, skip: int) -> KafkaError:
        position = self._position + skip
        return self._log.refusal(Damage(self.segment.path, position, "the file ends too soon"))

    def _open(self) -> File:
        if self.stale:
            raise StorageError(f"What was being read from {self.segment.path!r} has been removed.")
        try:
            return self.segment.file.file or self.segment.file.open()
        except OSError as error:
            raise self._log.refusal(error) from error

    def pin(self) -> None:
        """Takes no descriptor unless its segment is deleted meanwhile."""
        self._pins += 1
        self._log.readers.pinned[self] = None

    def release(self) -> None:
        self._pins -= 1
        if not self._pins:
            del self._log.readers.pinned[self]
            if self._holds_file:
                self._holds_file = False
                self.segment.file.let_go()

    def outlive_segment(self) -> None:
        if not self._holds_file and not self.stale:
            try:
                self.segment.file.hold()
                self._holds_file = True
            except OSError:
                self.stale = True
