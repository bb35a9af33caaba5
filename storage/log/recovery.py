"""Opening a log from its files, whatever a crash left of them.

What lies below the recovery point was synced, so a fault there is damage and nothing is touched.
A fault from there on is a torn tail, which is cut off. A truncation is the same cut, on purpose.
"""

import logging
import sys
from contextlib import closing
from functools import partial

from ...protocol.records import BatchHeader
from .. import steps
from ..disk import File
from ..errors import Damage
from ..folder import (
    CLEANED,
    LOG,
    MERGED,
    START,
    SUMMARY,
    SUSPECT,
    TRUNCATED,
    Folder,
    read_metadata_file,
)
from ..journal.replay import MARK_SUFFIX
from ..removal import Reason, SegmentTail, remove
from ..segment.segment import Segment
from ..segment.summary import Summary
from ..steps import Steps, run_steps
from .history import History
from .recovery_point import RecoveryPoint, read_summaries

logger = logging.getLogger(__name__)

NO_LIMIT = sys.maxsize
# Opening a segment costs as much as reading this many of its bytes.
_OPENING_BYTES = 8 << 10


class Recovery:
    """Raises `Damage` or `OSError`."""

    def __init__(
        self,
        folder: Folder,
        *,
        start_offset: int,
        recovery_point: int,
        index_interval: int,
        now: int,
        limit: int = NO_LIMIT,
        cut_reason: Reason = Reason.TORN,
    ) -> None:
        """Batches from offset `limit` on are cut off, like a torn tail, for `cut_reason`."""
        self._folder, self._disk = folder, folder.volume.disk
        self._index_interval, self._now = index_interval, now
        self._limit, self._cut_reason = limit, cut_reason
        self._bases: list[int] = []
        self._history: History | None = None
        """None after skipping batches by a summary."""
        self._bytes_read = 0
        self.start_offset = start_offset
        self.recovery_point = min(recovery_point, limit)
        self.segments: list[Segment] = []

    def run(self) -> Steps[History]:
        """It yields only once there has been much to read."""
        try:
            # An upkeep job that begins after this finds its segments retired.
            with self._folder.lock:
                self._take_stock()
            yield from self._open_segments()
            history = yield from self._current_history()
            yield from self._prepare_to_grow(self.segments[-1])
            yield from self._sync_all()
            return history
        except BaseException:
            self._forget_segments()
            raise

    def _is_slow(self, more_bytes: int = 0) -> bool:
        self._bytes_read += more_bytes
        return self._bytes_read > steps.SLOW_BYTES

    def _prepare_to_grow(self, segment: Segment) -> Steps[None]:
        if not segment.read_index():
            yield from segment.rebuild_index(self._is_slow(segment.size))
        segment.prepare_to_grow()

    def _sync_all(self) -> Steps[None]:
        """After a kill, the page cache holds batches that a retry would be told are stored."""
        folder = self._folder
        for segment in self.segments:
            if segment.size and segment.end_offset > self.recovery_point:
                yield from self._sync(segment)
        self._leave_journal()
        if folder.exists and folder.volume.durable:
            folder.sync_names(folder.is_new, folder.changes)
            folder.names_synced(folder.is_new, folder.changes)

    def _leave_journal(self) -> None:
        """The segments hold all that counts now, and a replay would bring back what was cut."""
        folder = self._folder
        for suffix, bases in list(self._listing.items()):
            if suffix.endswith(MARK_SUFFIX):
                self._disk.discard(folder.file(bases[0], suffix))
                if self._limit != NO_LIMIT:
                    folder.changes += 1
        if folder.volume.journal.is_left_over:
            folder.changes += 1  # A mark that came back would let old batches overwrite new ones.
        folder.volume.journal.release(folder.name)

    def _sync(self, segment: Segment) -> Steps[None]:
        file = segment.file.open()
        try:
            if self._folder.volume.durable and self._is_slow():
                yield partial(self._disk.sync_file, segment.path)
            elif self._folder.volume.durable:
                file.sync()
        except OSError:
            yield from self._prepare_to_grow(segment)
            self._write_again(segment)
            raise

    def _write_again(self, segment: Segment) -> None:
        """A failed sync leaves pages that no later one would write. They cannot be cut off, as
        they are for a running log, because here nobody knows which were acknowledged."""
        start = segment.boundary_at(max(self.recovery_point, segment.base_offset))[1]
        file = segment.file.open()
        file.copy_to(file, start, segment.size, at=start)
        remove(self._folder.volume, SegmentTail(segment.path, file, segment.size), self._cut_reason)

    def run_and_close(self) -> None:
        run_steps(self.run())
        self._forget_segments()

    def _take_stock(self) -> None:
        folder = self._folder
        listing = self._listing = folder.listing()
        self._bases = listing[LOG]
        folder.trash.clear()
        folder.truncations = listing[TRUNCATED]
        self.start_offset = max([self.start_offset, *listing[START]])
        self._point = RecoveryPoint(self.recovery_point, folder.truncations[:])
        self.recovery_point = self._point.offset
        for base in listing[CLEANED]:
            self._disk.discard(folder.file(base, CLEANED))
        if folder.exists and not folder.has_topic_id:
            if read_metadata_file(self._disk, folder.path) != folder.topic_id:
                folder.write_topic_id()
            folder.has_topic_id = True

    def _open_segments(self) -> Steps[None]:
        bases, segments = self._bases, self.segments
        replaced: dict[int, Reason] = {}
        fault: Damage | None = None
        rest: list[int] = []
        # What lies past the limit is cut, so that a copy is kept, even if the start lies there too.
        deleted_to = min(self.start_offset, self._limit)
        for number, base in enumerate(bases):
            end = segments[-1].end_offset if segments else self.start_offset
            if segments and base < end and end in bases:
                replaced[base] = self._why_overlapped(segments[-1], base)
            elif segments and base < end:
                raise Damage(segments[-1].path, 0, f"it runs past offset {base}, the next's start")
            elif base > max(end, self.start_offset):
                path = segments[-1].path if segments else self._folder.file(end, LOG)
                size = segments[-1].size if segments else 0
                fault = fault or Damage(path, size, f"offsets {end} to {base - 1} are missing")
                rest = bases[number:]
                break
            else:
                if base > end:  # What came before is all deleted.
                    replaced |= dict.fromkeys(self._forget_segments(), Reason.TRIMMED)
                if fault := (yield from self._open(base)):
                    sound_to, later = segments[-1].end_offset, bases[number + 1 :]
                    if sound_to in later:
                        # Nothing is missing: this is what a failed write left behind.
                        self._refuse_changed_offsets(segments[-1], is_last=False)
                        yield from self._cut(segments[-1], fault)
                    elif not any(sound_to < each <= deleted_to for each in later):
                        rest = later
                        break
                    fault = None  # Or else it lies among records that have been deleted.
        yield from self._settle_end(fault, replaced, rest)

    def _settle_end(
        self, fault: Damage | None, replaced: dict[int, Reason], rest: list[int]
    ) -> Steps[None]:
        """Removes the `replaced` segments, and cuts off the `rest`, which follow the `fault`."""
        folder, segments = self._folder, self.segments
        last = segments[-1] if segments else self._new_segment(self.start_offset)
        summaries = read_summaries(folder, self._listing, last.base_offset if segments else 0)
        self._point.advance(summaries.values())
        if max(last.end_offset, self.start_offset) < self._point.offset:
            reason = f"it ends at offset {last.end_offset}, but {self._point.offset} was synced"
            raise fault or Damage(last.path, last.size, reason)
        if segments:
            self._refuse_changed_offsets(last, is_last=True)
        if last.end_offset < self.start_offset:
            replaced |= dict.fromkeys(self._forget_segments(), Reason.TRIMMED)
        if replaced:
            folder.mark_start(self.start_offset)
            folder.sync()
        for base in sorted(replaced):
            folder.remove_segment(base, replaced[base])
        for base in rest:
            assert fault is not None
            folder.remove_segment(base, self._cut_reason, fault.reason)
        if not segments:
            segments.append(self._new_segment(self.start_offset))
        elif fault:
            yield from self._cut(last, fault)
        self._discard_outdated(summaries)

    def _refuse_changed_offsets(self, segment: Segment, *, is_last: bool) -> None:
        """Before what follows the sound part of a segment is taken for a torn tail."""
        point = self._point
        if is_last and segment.has_gaps and not segment.is_saved:
            offset, position = segment.boundary_at(max(point.batch_end, segment.base_offset))
            if position < segment.size and point.is_leapt(
                offset, segment.boundary_after(position)[0]
            ):
                raise Damage(segment.path, position, f"a batch runs past offset {point.batch_end}")
        file = segment.file.open()
        if file.size() > segment.size and point.is_contested(
            file, segment.size, segment.end_offset
        ):
            _, position = segment.boundary_within(max(segment.size - 1, 0))
            raise Damage(segment.path, position, "two batches claim the same offset")

    def _why_overlapped(self, segment: Segment, base: int) -> Reason:
        """Why the segment at `base` may go, when this one covers its offsets."""
        if base in self._listing[MERGED]:
            return Reason.COMPACTED
        summary = read_summaries(self._folder, self._listing).get(segment.base_offset)
        if summary and summary.size == segment.size and summary.end_offset <= base:
            raise Damage(segment.path, 0, f"it runs past offset {base}, the next's start")
        # The cleaner of an older release left no mark. Neither does damage to an offset.
        return Reason.OVERLAPPED

    def _discard_outdated(self, summaries: dict[int, Summary]) -> None:
        """Or a later start would take them for proof that records are missing."""
        folder, end = self._folder, self.segments[-1].end_offset
        paths = [
            folder.file(base, SUMMARY) for base, each in summaries.items() if each.end_offset > end
        ]
        for suffix in SUSPECT, MERGED:
            paths += (folder.file(base, suffix) for base in self._listing[suffix])
        for path in paths:
            self._disk.discard(path)
        if paths:
            folder.sync()

    def _forget_segments(self) -> list[int]:
        bases = [segment.base_offset for segment in self.segments]
        while self.segments:
            self.segments.pop().retire()
        self._history = None
        return bases

    def _new_segment(self, base: int) -> Segment:
        return Segment(self._folder, base, self._index_interval, self._now)

    def _open(self, base: int) -> Steps[Damage | None]:
        """Adds a segment, as far as it is sound, and returns what stopped it."""
        if self._is_slow(_OPENING_BYTES):
            yield lambda: None  # Only so that the event loop gets a turn.
        segment = self._new_segment(base)
        self.segments.append(segment)
        size = segment.file.open().size()
        segment.adopt_summary(size, self._limit)
        if segment.size:
            self._history = None
        if segment.size < size or base == self._bases[-1]:
            self._history = yield from self._current_history()
            return (yield from self._scan(self.segments[-1], self._history, size))
        return None

    def _scan(self, segment: Segment, history: History, size: int) -> Steps[Damage | None]:
        def take(header: BatchHeader, batch: memoryview) -> None:
            if header.base_offset + header.last_offset_delta >= self._limit:
                raise Damage(segment.path, segment.size, "what follows was not synced")
            history.add(segment, header, batch, self._now)

        yield from self._prepare_to_grow(segment)
        fault = None
        try:
            yield from segment.read_on(size, take, self._is_slow(size - segment.size))
        except Damage as damage:
            fault = damage
        if not segment.is_saved:
            segment.history, segment.snapshot = history.capture(segment.end_offset, 0)
        return fault

    def _current_history(self) -> Steps[History]:
        """As of the last segment's end: from the latest snapshot that holds, and what follows."""
        if self._history is not None:
            return self._history
        segments = self.segments
        known, history = self._latest_saved_history()
        for number, skipped in enumerate(segments[known:], known):
            if skipped.size:
                logger.warning("Rebuilding the producer state from %r.", skipped.path)
                skipped.retire()
                segment = segments[number] = self._new_segment(skipped.base_offset)
                if fault := (yield from self._scan(segment, history, skipped.size)):
                    raise fault
                if (segment.end_offset, segment.has_gaps) != (skipped.end_offset, skipped.has_gaps):
                    raise Damage(segment.path, 0, "the offsets of its batches have changed")
        return history

    def _latest_saved_history(self) -> tuple[int, History]:
        """Also says how many of the segments it covers."""
        segments = self.segments
        for count in range(len(segments), 0, -1):
            if segments[count - 1].is_saved and (history := History.after(segments[count - 1])):
                return count, history
        return 0, History.before(self._folder, segments[0].base_offset)

    def _cut(self, segment: Segment, fault: Damage) -> Steps[None]:
        def cut(file: File) -> None:
            tail = SegmentTail(segment.path, file, segment.size)
            remove(self._folder.volume, tail, self._cut_reason, fault.reason)

        def cut_in_thread() -> None:
            with self._folder.lock:
                if not (self._folder.retired or segment.file.retired):
                    with closing(self._disk.open(segment.path)) as file:
                        cut(file)

        if not segment.summary:
            self._disk.discard(self._folder.file(segment.base_offset, SUMMARY))
        file = segment.file.open()
        if file.size() > segment.size:
            if self._is_slow():  # What is cut is copied first, and has been counted.
                yield cut_in_thread
            else:
                cut(file)
            yield from self._sync(segment)
