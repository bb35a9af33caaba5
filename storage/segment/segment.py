"""One file of batches, and finding a batch in it.

A boundary is an offset and a position such that the batches before the position are exactly those
below the offset. A segment always ends at the next one's base offset, so a lost file shows.
"""

import logging
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from operator import attrgetter

from ...protocol.checksum import crc32c
from ...protocol.records import CRC_FROM, HEADER_SIZE, PREFIX_SIZE, BatchHeader
from .. import steps
from ..disk import File
from ..disk.file_cache import CachedFile
from ..errors import Damage
from ..folder import INDEX, LOG, SUMMARY, TIME_INDEX, TXN_INDEX, Folder
from ..sealed import unseal
from ..steps import Steps, run_steps
from .aborted import AbortedList, decode_aborted, encode_aborted
from .index import Index
from .scan import read_batches
from .summary import SavedHistory, Summary

logger = logging.getLogger(__name__)

BASE_OFFSET = attrgetter("base_offset")
MAX_RELATIVE_OFFSET = 0x7FFFFFFF
_RECENT_BOUNDARIES = 256
_SLOT_READ_BYTES = 4096 + HEADER_SIZE
_EXTENT = struct.Struct(">qi11xi")  # A batch's base offset, length and last offset delta.


class IndexMissing(OSError):
    """Its files are lost, and rebuilding it takes too long to do on the spot."""

    def __init__(self, segment: "Segment") -> None:
        super().__init__(f"The index of {segment.path!r} has to be rebuilt")
        self.segment = segment


class Segment:
    def __init__(self, folder: Folder, base_offset: int, index_interval: int, now: int) -> None:
        self.folder = folder
        self.path = folder.file(base_offset, LOG)
        self.file = CachedFile(folder.volume.files, self.path)
        self.base_offset = self.end_offset = self.offset_of_max_timestamp = base_offset
        self.size = 0
        self.first_timestamp = self.max_timestamp = -1
        self.created_at = self.written_at = now
        """These stand in for the timestamps of batches that have none."""
        self.skipped_ms = 0
        """A test has made its records this much older than they say."""
        self.has_gaps = False
        self.aborted = AbortedList()
        self.summary: Summary | None = None
        """What is saved of it."""
        self.history: SavedHistory | None = None
        self.snapshot = b""
        """The producers as of a closed segment's end, until they are saved."""
        self.unread_size = 0
        """This much was stored by an earlier run, and is checked when it is first read."""
        self._checked_slots = bytearray()
        self._index: Index | None = Index()
        self._index_interval = self._index_after = index_interval
        self._last_position = 0
        # Every boundary near the end, so that a reader who keeps up costs no system call.
        self._recent_offsets = array("q", [base_offset])
        self._recent_positions = array("q", [0])
        # A read often ends in the slot where it began, and the next begins where it ended.
        self._last_slot = [base_offset] * 2, [0] * 2

    @property
    def last_modified(self) -> int:
        latest = self.max_timestamp if self.max_timestamp >= 0 else self.written_at
        return latest - self.skipped_ms

    def add(self, header: BatchHeader, now: int) -> None:
        """Takes in the batch that has just been stored at the end."""
        position, time = self.size, header.max_timestamp
        last_offset = header.base_offset + header.last_offset_delta
        if time > self.max_timestamp:
            self.max_timestamp, self.offset_of_max_timestamp = time, last_offset
        elif time < 0:
            self.written_at = now
        if position > self._index_after:
            base = self.base_offset
            latest = self.offset_of_max_timestamp - base
            self.index.add(last_offset - base, position, self.max_timestamp, latest)
            self._index_after = position + self._index_interval
        elif not position:
            self.first_timestamp = time
        if header.base_offset != self.end_offset:
            self.has_gaps = True
        self._last_position = position
        self.size = position = position + header.length + PREFIX_SIZE
        self.end_offset = last_offset + 1
        offsets = self._recent_offsets
        offsets.append(last_offset + 1)
        self._recent_positions.append(position)
        if len(offsets) > 2 * _RECENT_BOUNDARIES:
            del offsets[:_RECENT_BOUNDARIES], self._recent_positions[:_RECENT_BOUNDARIES]

    def scan(self, file: File, end: int) -> Iterator[tuple[BatchHeader, memoryview]]:
        """Yields the sound batches from `size` on, for the caller to `add`."""
        for position, header, batch in read_batches(
            file, self.path, self.size, end, self.end_offset
        ):
            if position and header.last_offset - self.base_offset > MAX_RELATIVE_OFFSET:
                raise Damage(self.path, position, f"a batch has offset {header.base_offset}")
            yield header, batch

    def read_on(
        self, end: int, take: Callable[[BatchHeader, memoryview], None], is_slow: bool
    ) -> Steps[None]:
        """Gives `take` the batches of `scan`. Nothing else may use the segment meanwhile."""

        def read(file: File, stop: int) -> None:
            for header, batch in self.scan(file, end):
                take(header, batch)
                if self.size >= stop:
                    return

        def read_some() -> None:
            with closing(self.folder.volume.disk.open(self.path, writable=False)) as file:
                read(file, self.size + 4 * steps.SLOW_BYTES)

        if not is_slow:
            read(self.file.open(), end)
        while self.size < end:
            yield read_some

    # Look-ups

    def boundary_at(self, offset: int) -> tuple[int, int]:
        """The last boundary that is not above `offset`."""
        offsets: Sequence[int] = self._recent_offsets
        positions: Sequence[int] = self._recent_positions
        if offset < offsets[0]:
            offsets, positions = self._last_slot
            if not offsets[1] <= offset <= offsets[-1]:
                offsets, positions = self._boundaries(self.slot_before(offset))
        found = bisect_right(offsets, offset) - 1
        return offsets[found], positions[found]

    def boundary_within(self, position: int) -> tuple[int, int]:
        """The last boundary that is not past `position`."""
        offsets: Sequence[int] = self._recent_offsets
        positions: Sequence[int] = self._recent_positions
        if position < positions[0]:
            offsets, positions = self._boundaries_around(position)
        found = bisect_right(positions, position) - 1
        return offsets[found], positions[found]

    def boundary_after(self, position: int) -> tuple[int, int]:
        """The end of the batch that begins at `position`."""
        offsets, positions = self._boundaries_around(position)
        found = bisect_right(positions, position)
        return offsets[found], positions[found]

    def _boundaries_around(self, position: int) -> tuple[list[int], list[int]]:
        positions = self._last_slot[1]
        if positions[0] <= position < positions[-1]:
            return self._last_slot
        return self._boundaries(bisect_right(self.index.positions, position) - 1)

    def slot_before(self, offset: int) -> int:
        """The last slot whose first batch is wholly below `offset`."""
        return bisect_left(self.index.offsets, offset - self.base_offset) - 1

    def slot_start(self, slot: int) -> int:
        positions = self.index.positions
        return 0 if slot < 0 else positions[slot] if slot < len(positions) else self.size

    def _boundaries(self, slot: int) -> tuple[list[int], list[int]]:
        """Those at the start of a slot and after each of its batches, from their headers.

        No checksum covers a batch's offset, so this is where it is held to the index.
        """
        position, end = self.slot_start(slot), self.slot_start(slot + 1)
        if self._last_slot[1][-1] == end:
            return self._last_slot
        file, entries = self.file.open(), self.index.offsets
        offsets, positions = [self.base_offset], [position]
        data, data_start = b"", position
        while position < end:
            if position + _EXTENT.size > data_start + len(data):
                data, data_start = file.read_at(position, _SLOT_READ_BYTES), position
                if len(data) < _EXTENT.size:
                    raise Damage(self.path, position, "a batch is cut short")
            base, length, delta = _EXTENT.unpack_from(data, position - data_start)
            if slot >= 0 and len(offsets) == 1:
                offsets[0] = self.base_offset + entries[slot] - delta
                in_place = base == offsets[0]
            else:
                in_place = base >= offsets[-1] if self.has_gaps else base == offsets[-1]
            size = length + PREFIX_SIZE
            if not (in_place and HEADER_SIZE <= size <= end - position and delta >= 0):
                raise Damage(self.path, position, "a batch's header does not match the index")
            position += size
            offsets.append(base + delta + 1)
            positions.append(position)
        if offsets[-1] > self.end_offset:
            raise Damage(self.path, positions[-2], "a batch's offset is past the segment's end")
        self._last_slot = offsets, positions
        return self._last_slot

    # Checking what an earlier run stored

    def unchecked_slots(self, start: int, end: int) -> range:
        """The slots to `check` before the bytes between two positions are served."""
        positions = self.index.positions
        first, last = bisect_right(positions, start), bisect_left(positions, end)
        if self._checked_slots.count(1, first, last + 1) > last - first:
            return range(0)
        return range(first - 1, last)

    def mark_checked(self, slots: range) -> None:
        checked = self._checked_slots
        checked.extend(bytes(max(0, slots.stop + 1 - len(checked))))
        checked[slots.start + 1 : slots.stop + 1] = b"\1" * len(slots)

    def check(self, file: File, start: int, end: int) -> None:
        """Reads the batches between two positions, or raises `Damage`. Safe in any thread."""
        offset = None
        for position, header, _ in read_batches(file, self.path, start, end, self.base_offset):
            if offset not in (None, header.base_offset) and not self.has_gaps:
                raise Damage(self.path, position, f"a batch has offset {header.base_offset}")
            offset = header.base_offset + header.last_offset_delta + 1

    # The files that derive from it

    @property
    def index(self) -> Index:
        """Raises `IndexMissing` only on a volume that works in the background."""
        if self._index is None and not self.read_index():
            if self.folder.volume.submit and self.size > steps.SLOW_BYTES:
                raise IndexMissing(self)
            run_steps(self.rebuild_index(is_slow=False))
        assert self._index is not None
        return self._index

    def read_index(self) -> bool:
        """Loads it from its files, unless it is loaded. False if they do not hold it."""
        if self._index is not None:
            return True
        folder, summary = self.folder, self.summary
        assert summary is not None
        offset_file = folder.read_derived(folder.file(self.base_offset, INDEX))
        time_file = folder.read_derived(folder.file(self.base_offset, TIME_INDEX))
        vouched_for = summary.index_crc, summary.time_index_crc
        index = Index.decode(offset_file, time_file)
        if index and (crc32c(offset_file), crc32c(time_file)) == vouched_for:
            self._index = index
            self.cache_index()
        return self._index is not None

    def rebuild_index(self, is_slow: bool) -> Steps[None]:
        logger.warning("Rebuilding the indexes of %r.", self.path)
        rebuilt = Segment(self.folder, self.base_offset, self._index_interval, self.written_at)
        try:
            yield from rebuilt.read_on(
                self.size, lambda header, _: rebuilt.add(header, rebuilt.created_at), is_slow
            )
        finally:
            rebuilt.file.close()
        if (rebuilt.end_offset, rebuilt.has_gaps) != (self.end_offset, self.has_gaps):
            raise Damage(self.path, 0, "the offsets of its batches have changed")
        self.summary, self.unread_size, self._index = None, 0, rebuilt.index

    def cache_index(self) -> None:
        """Lets a saved index be dropped when memory is wanted for others."""
        if self._index is not None and self.is_saved:
            self.folder.volume.cache_index(self._unload_index, self._index.size)

    def rest(self) -> None:
        """Once it is closed and saved, it is as after a start: most are never read again."""
        self.folder.volume.forget_index(self._unload_index)
        self._unload_index()
        del self._recent_offsets[:-1], self._recent_positions[:-1]

    def _unload_index(self) -> None:
        if self.is_saved:
            self._index = None

    @property
    def is_saved(self) -> bool:
        return self.summary is not None and self.summary.size == self.size

    @property
    def unsaved_bytes(self) -> int:
        return self.size - (self.summary.size if self.summary else 0)

    def summarize(self, history: SavedHistory | None) -> Summary:
        return Summary(
            size=self.size,
            end_offset=self.end_offset,
            last_position=self._last_position,
            last_prefix=self.file.open().read_at(self._last_position, CRC_FROM),
            has_gaps=self.has_gaps,
            first_timestamp=self.first_timestamp,
            max_timestamp=self.max_timestamp,
            offset_of_max_timestamp=self.offset_of_max_timestamp,
            written_at=self.written_at,
            history=history,
        )

    def adopt_summary(self, file_size: int, limit: int) -> None:
        """Skips what a summary describes, if there is one that holds and ends by offset `limit`."""
        folder = self.folder
        summary = unseal(folder.read_derived(folder.file(self.base_offset, SUMMARY)), Summary)
        if summary is None or summary.size > file_size or summary.end_offset > limit:
            return
        if self.file.open().read_at(summary.last_position, CRC_FROM) != summary.last_prefix:
            return
        if summary.aborted_crc:
            aborted = decode_aborted(folder.read_derived(folder.file(self.base_offset, TXN_INDEX)))
            # Of the whole entries, since damage of another length can keep the file's checksum.
            if crc32c(encode_aborted(aborted)) != summary.aborted_crc:
                return
            self.aborted = aborted
        self.summary, self.history, self._index = summary, summary.history, None
        self.size = self.unread_size = self._recent_positions[0] = summary.size
        self.end_offset = self._recent_offsets[0] = summary.end_offset
        self.has_gaps, self.written_at = summary.has_gaps, summary.written_at
        self.first_timestamp, self.max_timestamp = summary.first_timestamp, summary.max_timestamp
        self.offset_of_max_timestamp = summary.offset_of_max_timestamp
        self._last_position = summary.last_position

    def prepare_to_grow(self) -> None:
        """Loads the index while it still describes the whole file, and keeps it loaded."""
        self._index_after = self.slot_start(len(self.index.positions) - 1) + self._index_interval
        self.folder.volume.forget_index(self._unload_index)

    def retire(self) -> None:
        self.file.retire()
        self.folder.volume.forget_index(self._unload_index)


def number_of(segments: Sequence[Segment], offset: int) -> int:
    """Which of a log's segments holds `offset`. An offset below them all gives the first."""
    return max(bisect_right(segments, offset, key=BASE_OFFSET) - 1, 0)
