"""Compaction: when a log is due for it, and the job that does one pass.

A pass notes the latest offset of each key in the dirty part of the log, as far as memory allows,
and then rewrites the closed segments up to there. Each run of segments is replaced on its own, and
the log is right with any subset of them replaced, so a crash may come at any step.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import takewhile

from ...protocol.errors import KafkaError
from ..errors import Damage, StorageError
from ..log.log import Log
from ..segment.scan import read_batches
from ..segment.segment import MAX_RELATIVE_OFFSET, Segment
from .batch_table import BatchTable
from .chunk import AbortedRanges, Chunk, give_way, open_chunks
from .keys import KeyMap
from .sieve import Sieve

# One step between pauses: about 0.2 ms of work, which is what a request may have to wait.
_READ_BYTES = 128 << 10


def plan_cleaning(log: Log, now: int, dedupe_bytes: int, delete_below: int) -> "CleaningJob | None":
    """A job, if the log is due. At most one may be under way for a log.

    Tombstones and markers are dropped only under `delete_below`, the lowest `cleaned_offset` among
    the replicas: one that had missed them would else keep for ever what they cancel.
    """
    config = log.config
    if "compact" not in config.cleanup_policy or log.offline or not log.size:
        return None

    def is_overdue(segment: Segment) -> bool:
        return (
            0 <= segment.first_timestamp < now + segment.skipped_ms - config.max_compaction_lag_ms
        )

    if is_overdue(log.segments[-1]):
        log.roll(now)
    segments = _cleanable(log, now)
    if not segments:
        return None
    delete_below = min(delete_below, log.cleaned_offset)
    dirty = [segment for segment in segments if segment.end_offset > log.cleaned_offset]
    if (
        _size(dirty) > config.min_cleanable_dirty_ratio * _size(segments)
        or any(map(is_overdue, dirty))
        or (
            log.revisit
            and log.revisit[0] <= now + log.skipped_ms
            and log.revisit[1] <= delete_below
        )
    ):
        return CleaningJob(log, segments, now, dedupe_bytes, delete_below)
    return None


def _cleanable(log: Log, now: int) -> list[Segment]:
    """The closed segments whose records are all decided, on disk and old enough."""
    limit = min(log.high_watermark, log.synced_offset)
    if (unstable := log.first_unstable_offset) is not None:
        limit = min(limit, unstable)
    lag = log.config.min_compaction_lag_ms

    def is_ready(segment: Segment) -> bool:
        too_young = lag and segment.last_modified > now - lag
        return segment.end_offset <= (log.cleaned_offset if too_young else limit)

    return list(takewhile(is_ready, log.segments[:-1]))


def _size(segments: Sequence[Segment]) -> int:
    return sum(segment.size for segment in segments)


def _runs(segments: Sequence[Segment], max_bytes: int) -> Iterator[list[Segment]]:
    """Groups the segments so that each group fits in one, even if nothing is removed."""
    run: list[Segment] = []
    size = 0
    for segment in segments:
        if run and (
            size + segment.size > max_bytes
            or segment.end_offset - run[0].base_offset > MAX_RELATIVE_OFFSET
        ):
            yield run
            run, size = [], 0
        run.append(segment)
        size += segment.size
    yield run


class _Overtaken(Exception):
    """The log was truncated, trimmed or closed under the job, or the job was cancelled."""


class CleaningJob:
    """`run` blocks in a thread; `finish` follows on the loop, and may raise StorageError."""

    def __init__(
        self, log: Log, segments: list[Segment], now: int, dedupe_bytes: int, delete_below: int
    ) -> None:
        self._log = log
        self._disk = log.folder.volume.disk
        self._generation = log.generation
        self._segments = segments
        self._now = now + log.skipped_ms
        self._dedupe_bytes = dedupe_bytes
        self._delete_below = delete_below
        self._delete_retention_ms = log.config.delete_retention_ms
        self._dirty_from = max(log.cleaned_offset, segments[0].base_offset)
        self._mapped_below = max(self._dirty_from, segments[-1].end_offset)
        self._rewrites = [log.rewrite(run) for run in _runs(segments, log.config.segment_bytes)]
        # A transaction's marker may lie in any later segment.
        self._aborted = [segment.aborted.copy() for segment in log.segments]
        self._producers = [
            (each.id, each.epoch, each.last_offset) for each in log.producers.active()
        ]
        self._revisit: tuple[int, int] | None = None
        self._cancelled = False
        self._done = False
        self._error: OSError | StorageError | None = None

    def cancel(self) -> None:
        """Makes `run` return soon, from any thread. `finish` then changes nothing."""
        self._cancelled = True

    def run(self) -> None:
        try:
            aborted = AbortedRanges(each[:3] for entries in self._aborted for each in entries)
            self._rewrite(self._map_keys(aborted), aborted)
            self._done = True
        except _Overtaken:
            pass
        except (OSError, StorageError) as error:
            self._error = error
        finally:
            if not self._done:
                self._abandon()

    def finish(self) -> None:
        log = self._log
        try:
            if self._is_overtaken():
                return
            if self._error:
                raise log.refusal(self._error) from self._error
            while self._done and self._rewrites:
                if not log.swap(self._rewrites.pop(0)):
                    return
            if self._done:
                log.cleaned_offset, log.revisit = self._mapped_below, self._revisit
        finally:
            self._abandon()

    def _is_overtaken(self) -> bool:
        # Retention takes the oldest segment first.
        return (
            self._cancelled
            or self._log.generation != self._generation
            or self._segments[0].file.retired
        )

    def _abandon(self) -> None:
        while self._rewrites:
            self._rewrites.pop().abandon()

    def _map_keys(self, aborted: AbortedRanges) -> KeyMap:
        keys = KeyMap(self._dedupe_bytes, self._dirty_from, self._mapped_below)
        dirty = [segment for segment in self._segments if segment.end_offset > self._dirty_from]
        for chunk in self._chunks(dirty, aborted):
            if (left_out := keys.add(chunk)) is not None:
                self._mapped_below = left_out
                break
        return keys

    def _rewrite(self, keys: KeyMap, aborted: AbortedRanges) -> None:
        sieve = Sieve(
            keys,
            mapped_below=self._mapped_below,
            delete_below=self._delete_below,
            now=self._now,
            delete_retention_ms=self._delete_retention_ms,
            last_batches=(offset for _, _, offset in self._producers),
            marker_epochs={id: epoch for id, epoch, offset in self._producers if offset < 0},
        )
        self._rewrites = [r for r in self._rewrites if r.new.base_offset < self._mapped_below]
        for rewrite in self._rewrites:
            for chunk in self._chunks(rewrite.old, aborted):
                for batch in sieve.sift(chunk):
                    rewrite.write(batch)
            rewrite.seal()
        self._revisit = sieve.revisit

    def _chunks(self, segments: Sequence[Segment], aborted: AbortedRanges) -> Iterator[Chunk]:
        for segment in segments:
            with closing(self._disk.open(segment.path, writable=False)) as file:
                position, offset = 0, segment.base_offset
                while position < segment.size:
                    if self._is_overtaken():
                        raise _Overtaken
                    give_way()
                    data = file.read_at(position, min(_READ_BYTES, segment.size - position))
                    if not (table := BatchTable(data, offset)):
                        # The next batch is larger than one read, or else this raises Damage.
                        scan = read_batches(file, segment.path, position, segment.size, offset)
                        table = BatchTable(next(scan)[2])
                    if table.last_offsets[-1] >= segment.end_offset:
                        raise Damage(segment.path, position, "a batch's offset is out of place")
                    try:
                        yield from open_chunks(table, aborted)
                    except KafkaError as error:
                        raise Damage(segment.path, position, str(error.message)) from error
                    position += len(table.data)
                    offset = table.last_offsets[-1] + 1
