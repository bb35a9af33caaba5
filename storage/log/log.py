"""A partition's log: appending records, reading them, removing them and syncing them."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec

from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.records import BatchHeader, stamp
from ..config import LogConfig
from ..disk import Buffer
from ..errors import Damage, StorageError
from ..folder import SUMMARY, SUSPECT, Folder
from ..removal import Reason, SegmentTail, remove
from ..segment.region import Readers, Region
from ..segment.rewrite import Rewrite
from ..segment.segment import BASE_OFFSET, IndexMissing, Segment, number_of
from ..steps import LogBusy, Steps, run_steps
from .background import BackgroundWork
from .entry import CheckpointEntry
from .epochs import Epochs
from .history import History
from .journaling import Journaling
from .producers import Producers
from .recovery import NO_LIMIT, Recovery
from .replicated import checked_batches, next_write
from .retention import is_full, may_expire, retained_from
from .sync import SyncJob, cut_after_failed_sync, reason_after_failed_sync
from .timestamps import AT_ONCE, Walks, find_latest_time, find_time
from .upkeep import Upkeep, UpkeepJob

logger = logging.getLogger(__name__)


class Log:
    """It reads its files when first used; until then its checkpoint entry answers for it.

    Any method may raise StorageError. For the event loop only.

    What takes long to read is read in the background, if the volume allows: the log's files, or a
    segment whose index is lost. Until then a method that needs them raises LogBusy.
    """

    __slots__ = (
        "_active",
        "_background",
        "_entry",
        "_history",
        "_journaling",
        "_opened_at",
        "_segments",
        "_upkeep",
        "cleaned_offset",
        "config",
        "durable_offset",
        "end_offset",
        "epochs",
        "failure",
        "folder",
        "generation",
        "high_watermark",
        "is_loaded",
        "is_recovering",
        "offline",
        "on_journaled",
        "on_offline",
        "on_ready",
        "purged_offset",
        "readers",
        "revisit",
        "size",
        "skipped_ms",
        "start_offset",
        "synced_offset",
    )
    _history: History
    _upkeep: Upkeep

    def __init__(self, folder: Folder, config: LogConfig, entry: CheckpointEntry, now: int) -> None:
        self.folder = folder
        self.config = config
        self.start_offset = entry.start_offset
        self.end_offset = self.synced_offset = entry.recovery_point
        self.durable_offset = self.synced_offset
        """What is below is synced in the journal or in the segments. `synced_offset` counts only
        the segments."""
        self.high_watermark = entry.high_watermark
        self.cleaned_offset = entry.cleaned_offset
        """The cleaner's to set: it has compacted what is below."""
        self.purged_offset = entry.purged_offset
        """Every replica had compacted what is below, so tombstones there may be gone."""
        self.revisit = entry.revisit
        """The cleaner's too: the time, and the offset, past which tombstones wait for nothing."""
        self.skipped_ms = 0
        """The time that a test has let pass. Tombstones' horizons count it."""
        self.size = entry.size
        self.epochs = Epochs(entry.epochs)
        self.offline = ""
        """Why it refuses everything."""
        self.on_offline: Callable[[], None] | None = None
        self.on_journaled: Callable[[], None] | None = None
        """Called when a write of the journal that concerns this log has ended, well or badly."""
        self.on_ready: Callable[[], None] | None = None
        """Called when work in the background has ended, well or badly."""
        self.failure: StorageError | None = None
        """What took it offline, in the background."""
        self.is_loaded = False
        self.is_recovering = False
        """Its files are being checked or cut, so nobody may act on its offsets yet."""
        self._background: BackgroundWork | None = None
        self.generation = 0
        """Changes whenever work that was planned on its files must be dropped."""
        self.readers = Readers()
        self._entry = entry
        self._opened_at = now
        self._segments: list[Segment] = []
        self._active: Segment | None = None
        self._journaling: Journaling | None = None

    @property
    def segments(self) -> list[Segment]:
        """Oldest first. Each ends at the next one's base offset; the last takes appends."""
        if self._active is None:
            self._load()
        return self._segments

    @property
    def producers(self) -> Producers:
        if self._active is None:
            self._load()
        return self._history.producers

    @property
    def first_unstable_offset(self) -> int | None:
        if self._active is None:
            return None
        offset = self._history.producers.first_unstable_offset(self.high_watermark)
        return offset if offset is None else max(offset, self.start_offset)

    # Appending

    def append(self, batch: memoryview, header: BatchHeader, leader_epoch: int, now: int) -> int:
        """As the leader. Returns the base offset, which for a duplicate is the original's."""
        segment = self._active or self._load()
        history = self._history
        if header.producer_id >= 0:
            original = history.producers.check(header, batch)
            if original is not None:
                return original
        header.base_offset = base_offset = self.end_offset
        header.leader_epoch = leader_epoch
        stamp(batch, base_offset, leader_epoch)
        try:
            segment = self._write(segment, header, batch, now)
        except StorageError:
            history.producers.await_retry(header)
            raise
        history.add(segment, header, batch, now)
        self.end_offset = segment.end_offset
        if not self.folder.volume.durable:
            self.synced_offset = self.durable_offset = self.end_offset
        return base_offset

    def append_replicated(self, data: Buffer, now: int) -> None:
        """As a follower: keeps offsets and epochs, and ignores a last batch that is cut short."""
        segment = self._active or self._load()
        batches, rest = checked_batches(data, self.end_offset), memoryview(data)
        while batches:
            count, size = next_write(segment, batches, self.config, now)
            segment = self._write(segment, batches[0][0], rest[:size], now)
            for header, batch in batches[:count]:
                self._history.add(segment, header, batch, now)
            self.end_offset = segment.end_offset
            if not self.folder.volume.durable:
                self.synced_offset = self.durable_offset = self.end_offset
            batches, rest = batches[count:], rest[size:]

    def _write(self, segment: Segment, first: BatchHeader, data: Buffer, now: int) -> Segment:
        size = len(data)
        try:
            if not segment.size:
                self._create(segment)
            elif is_full(segment, segment.size + size, first, self.config, now):
                segment = self._roll(now)
            file = segment.file.file or segment.file.open()
        except (OSError, Damage) as error:
            raise self.refusal(error) from error
        try:
            file.write_at(segment.size, data)
        except OSError as error:
            try:
                remove(
                    self.folder.volume,
                    SegmentTail(segment.path, file, segment.size),
                    Reason.UNACKNOWLEDGED,
                )
            except OSError:
                raise self.fail(StorageError(f"Cannot write {segment.path!r}: {error}")) from error
            raise self.refusal(error) from error
        self.size += size
        if self.folder.volume.journal.is_open:
            if self._journaling is None:
                self._journaling = Journaling(self.folder, self._journaled)
            self._journaling.add(segment, data)
        return segment

    def _create(self, segment: Segment) -> None:
        folder = self.folder
        if not folder.has_topic_id:
            folder.create()
        segment.file.open(create=True)
        folder.changes += 1

    def roll(self, now: int) -> None:
        """Closes the active segment, unless it is empty."""
        if self.segments[-1].size:
            try:
                self._roll(now)
            except (OSError, Damage) as error:
                raise self.refusal(error) from error

    def _roll(self, now: int) -> Segment:
        segment = Segment(self.folder, self.end_offset, self.config.index_interval_bytes, now)
        self._create(segment)
        closed = self._segments[-1]
        closed.history, closed.snapshot = self._history.capture(
            self.end_offset, self.high_watermark
        )
        closed.cache_index()
        self._segments.append(segment)
        self._active = segment
        return segment

    # Reading

    def read(self, offset: int, max_bytes: int, below: int, at_least_one: bool) -> Region | None:
        """Whole batches of one segment, from the one that holds `offset`, all below `below`."""
        if self.offline:
            raise StorageError(self.offline)
        if not self.start_offset <= offset <= self.end_offset:
            raise KafkaError(
                ErrorCode.OFFSET_OUT_OF_RANGE,
                f"Offset {offset} is outside {self.start_offset} to {self.end_offset}.",
            )
        if offset >= below or offset == self.end_offset:
            return None
        segment = self._active or self._load()
        if offset < segment.base_offset:
            segment = self._segments[number_of(self.segments, offset)]
        try:
            _, start = segment.boundary_at(offset)
            next_offset, end = segment.end_offset, segment.size
            if below < next_offset:
                next_offset, end = segment.boundary_at(below)
            if end <= start:
                return None
            if end - start > max_bytes:
                limit = start + max_bytes if max_bytes > 0 else start
                next_offset, end = segment.boundary_within(limit)
                if end == start:
                    if not at_least_one:
                        return None
                    next_offset, end = segment.boundary_after(start)
            return Region(self, segment, start, end, next_offset)
        except (OSError, Damage) as error:
            raise self.refusal(error) from error

    def aborted_transactions(self, start: int, end: int) -> list[tuple[int, int]]:
        """The producer id and first offset of those that overlap a range of offsets."""
        found: list[tuple[int, int]] = []
        for segment in self.segments[number_of(self.segments, start) :]:
            if not segment.aborted.collect(start, end, found):
                break
        return found

    def offset_for_time(
        self, timestamp: int, below: int, walks: Walks = AT_ONCE
    ) -> tuple[int, int, int] | None:
        segments = self.segments
        try:
            return find_time(segments, timestamp, self.start_offset, below, walks)
        except (OSError, Damage) as error:
            raise self.refusal(error) from error

    def offset_of_max_time(self, below: int, walks: Walks = AT_ONCE) -> tuple[int, int, int] | None:
        segments = self.segments
        try:
            latest = find_latest_time(segments, self.start_offset, below, walks)
        except (OSError, Damage) as error:
            raise self.refusal(error) from error
        return self.offset_for_time(latest, below, walks) if latest >= 0 else None

    def end_of_epoch(self, epoch: int) -> tuple[int, int]:
        found, end = self.epochs.end_of(epoch, self.end_offset)
        return found, max(end, self.start_offset) if end >= 0 else end

    # Removing records. Except for retention these are rare, and durable when they return.

    def truncate_to(self, offset: int) -> None:
        """Removes the batches that are not wholly below `offset`.

        It may leave `is_recovering` set.
        """
        if offset < self.end_offset:
            segment = self.segments[number_of(self.segments, offset)]
            try:
                end = segment.boundary_at(offset)[0] if offset >= self.start_offset else offset
                if end < self.start_offset:
                    self.restart_at(min(offset, self.start_offset))
                    return
                self.folder.mark_truncation(end)
            except (OSError, Damage) as error:
                raise self.refusal(error) from error
            self._unload(stale_from=end)
            self.synced_offset = min(self.synced_offset, end)
            self.durable_offset = min(self.durable_offset, end)
            self.epochs.truncate_to(end)
            self.end_offset, self.is_recovering = end, True
            self._lower_marks(end)
            self._work.start(self._recover(self._recovery(end, Reason.DIVERGED), self.epochs))
        self.epochs.truncate_to(offset)

    def restart_at(self, offset: int) -> None:
        """Removes everything; the next record gets `offset`."""
        if self.offline:
            raise StorageError(self.offline)
        old = self.folder
        cuts_records = max(offset, self.start_offset) < self.end_offset
        self._unload(stale_from=0)
        self.start_offset = self.end_offset = self.synced_offset = self.high_watermark = offset
        self.durable_offset = offset
        self.cleaned_offset, self.purged_offset, self._entry = 0, 0, CheckpointEntry(old.topic_id)
        try:
            old.delete(Reason.DIVERGED if cuts_records else Reason.TRIMMED)
            self.folder = Folder(old.volume, old.topic, old.index, old.topic_id)
            self.folder.create()
            self.folder.mark_start(offset)
        except OSError as error:
            self.start_offset = self.end_offset = self.synced_offset = self.high_watermark = 0
            self.durable_offset = 0
            raise self.fail(StorageError(f"Cannot empty {old.path!r}: {error}")) from error
        run_steps(self._recover(self._recovery(), None))

    def advance_start(self, offset: int) -> None:
        if offset > self.end_offset:
            raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE, f"The log ends below {offset}.")
        if self.offline:
            raise StorageError(self.offline)
        if offset > max(self.folder.marked_start, self._entry.start_offset):
            if self._active is None:
                self._load()
            try:
                with self.folder.lock:
                    self.folder.mark_start(max(offset, self.start_offset))
                if self.folder.is_new:
                    self.folder.volume.sync_directory(self.folder.volume.path)
            except OSError as error:
                raise self.refusal(error) from error
            self._drop_below(offset)

    def apply_retention(self, now: int) -> None:
        """The files go with the next upkeep."""
        if self.offline or not self.size:
            return
        if self._active or may_expire(self.config, self._entry.oldest_time, self.size, now):
            offset = retained_from(self.segments, self.config, self.high_watermark, now)
            if offset == self.end_offset:
                self.roll(now)
            self._drop_below(offset)

    def expire_producers(self, now: int, after_ms: int) -> None:
        """Unlike going through `producers`, leaves an unused log unopened."""
        if self._active:
            self._history.producers.expire(now, after_ms)

    def rewrite(self, run: list[Segment]) -> Rewrite:
        """Begins the segment that is to replace a run of closed ones."""
        try:
            self._drop_journal_marks()
        except OSError as error:
            raise self.refusal(error) from error
        last_epoch = self.epochs.epoch_at(run[-1].end_offset - 1)
        return Rewrite(run, self.config.index_interval_bytes, last_epoch)

    def swap(self, rewrite: Rewrite) -> bool:
        """Puts a sealed rewrite in its run's place, or abandons it if the run has changed."""
        old, new, folder = rewrite.old, rewrite.new, self.folder
        if any(segment.file.retired or segment is self._active for segment in old):
            rewrite.abandon()
            return False
        number = number_of(self.segments, new.base_offset)
        self.readers.keep_open(old[0])
        try:
            rewrite.commit(self._segments[:number])
        except OSError as error:
            rewrite.abandon()
            raise self.refusal(error) from error
        self._upkeep.first_snapshot = b""
        self._segments[number : number + len(old)] = [new]
        self.readers.retire(old)
        self.size += new.size - sum(segment.size for segment in old)
        folder.trash |= dict.fromkeys(map(BASE_OFFSET, old[1:]), Reason.COMPACTED)
        return True

    # Syncing

    @property
    def needs_own_sync(self) -> bool:
        """Whether it holds a batch that no write of the journal will make durable."""
        journaling = self._journaling
        return self.durable_offset < self.end_offset and (
            journaling is None
            or self.durable_offset < journaling.copied_from
            or not self.folder.volume.journal.is_open
        )

    def _journaled(self) -> None:
        self._count_journal()
        if self.on_journaled:
            self.on_journaled()

    def _count_journal(self) -> None:
        assert self._journaling is not None
        start, end = self._journaling.stored
        if start <= self.durable_offset < end:
            self.durable_offset = end

    def _drop_journal_marks(self) -> None:
        if self._journaling is not None:
            self._journaling.drop_marks(self.synced_offset, self._segments[-1])

    def plan_sync(self) -> SyncJob | None:
        if self.offline or self.is_recovering or self.synced_offset >= self.end_offset:
            return None
        files = []
        for segment in reversed(self._segments):
            if segment.end_offset <= self.synced_offset:
                break
            if segment.size:
                files.append(segment.file)
        covered = self.generation, self.end_offset, self.folder.volume.journal.head
        return SyncJob(self.folder, files, partial(self._synced, *covered))

    def _synced(self, generation: int, end_offset: int, journal_head: int, job: SyncJob) -> None:
        if job.folder is not self.folder or job.folder.retired:
            return
        if job.error:
            error = StorageError(f"Cannot sync {self.folder.path!r}: {job.error}")
            if self.folder.sync_error and not self.offline:
                self._fail_after_sync(error)
            raise error
        if generation == self.generation and end_offset > self.synced_offset:
            self.synced_offset = end_offset
            self.durable_offset = max(self.durable_offset, end_offset)
            if self._journaling is not None:
                self._count_journal()
                self._journaling.synced(end_offset, journal_head)
                with suppress(OSError):  # `rewrite` tries again, and raises if it fails.
                    self._drop_journal_marks()

    def _fail_after_sync(self, error: StorageError) -> None:
        if self._segments:
            with suppress(OSError, Damage):
                cut_after_failed_sync(self.folder, self._segments, self.durable_offset)
                self.fail(error)
                return
        # It is being truncated, or the quick cut failed. Only a recovery can find the place.
        self.fail(error)
        with suppress(OSError, Damage):
            self.folder.volume.journal.write_back(self.folder.name, sync=False)
            self._recovery(self.durable_offset).run_and_close()

    def sync(self) -> None:
        """Blocks."""
        if job := self.plan_sync():
            job.run()
            job.finish()

    # Opening, failing and closing

    def _load(self) -> Segment:
        if self.offline:
            raise StorageError(self.offline)
        if not self.is_busy:
            self._work.start(self._recover(self._recovery(), self.epochs))
        if self._active is None:
            raise LogBusy(self.folder.name)
        return self._active

    def must_wait(self) -> bool:
        """Loads it, or begins to. Returns whether an append would raise LogBusy."""
        with suppress(KafkaError):
            self._active or self._load()
        return self._active is None and not self.offline

    @property
    def is_busy(self) -> bool:
        return self._background is not None and bool(self._background.running)

    @property
    def _work(self) -> BackgroundWork:
        if self._background is None:
            self._background = BackgroundWork(self.folder, self._work_ended)
        return self._background

    def _work_ended(self, error: StorageError | None) -> None:
        if error is not None:
            self.failure = self.fail(error)
        if self.on_ready:
            self.on_ready()

    def recover(self, limit: int = NO_LIMIT, *, blocking: bool = True) -> None:
        """Opens it now, because its checkpoint entry may be out of date.

        Unless `blocking`, it may leave `is_recovering` set.
        """
        folder = self.folder
        try:
            folder.volume.journal.restore(folder.name)
        except OSError as error:
            refusal = StorageError(f"Cannot replay the journal into {folder.path!r}: {error}")
            raise self.fail(refusal) from error
        folder.changes += 1

        def steps() -> Steps[None]:
            self.is_recovering = True
            yield from self._recover(self._recovery(limit), None)
            self._lower_marks(min([self.end_offset, *self.folder.truncations]))

        (run_steps if blocking else self._work.start)(steps())

    def _lower_marks(self, offset: int) -> None:
        self.cleaned_offset = min(self.cleaned_offset, offset)
        self.purged_offset = min(self.purged_offset, offset)
        self.high_watermark = max(min(self.high_watermark, offset), self.start_offset)

    def _recovery(self, limit: int = NO_LIMIT, reason: Reason | None = None) -> Recovery:
        """A `limit` that comes without a reason follows a failed sync."""
        if reason is None:
            reason = Reason.TORN if limit == NO_LIMIT else reason_after_failed_sync(self.folder)
        return Recovery(
            self.folder,
            start_offset=self.start_offset,
            recovery_point=self.synced_offset,
            index_interval=self.config.index_interval_bytes,
            now=self._opened_at,
            limit=limit,
            cut_reason=reason,
        )

    def _recover(self, recovery: Recovery, epochs: Epochs | None) -> Steps[None]:
        folder = self.folder
        try:
            history = yield from recovery.run()
        except Damage as damage:
            raise self.fail(damage) from None
        except OSError as error:
            refusal = StorageError(f"Cannot open {folder.path!r}: {error}")
            raise self.fail(refusal) from error
        self.epochs = history.epochs = epochs or history.epochs
        self._history, self._upkeep, self._segments = history, Upkeep(), recovery.segments
        active = self._active = self._segments[-1]
        self.is_loaded, self.is_recovering = True, False
        self.size = sum(segment.size for segment in self._segments)
        self.end_offset = self.synced_offset = self.durable_offset = active.end_offset
        self._lower_marks(self.end_offset)
        self._drop_below(recovery.start_offset)

    def _unload(self, stale_from: int) -> None:
        self.generation += 1
        if self._journaling is not None:
            self._journaling.detach()
            self._journaling = None
        self.readers.spoil_from(stale_from)
        self.readers.retire(self._segments)
        self._segments, self._active = [], None
        self.is_loaded = self.is_recovering = False
        work, self._background = self._background, None
        if work is not None:
            work.cancel()

    def refusal(self, error: OSError | StorageError) -> KafkaError:
        """What to raise for a failed call. Only damage takes the log offline."""
        if isinstance(error, StorageError):
            return self.fail(error)
        if isinstance(error, IndexMissing):
            self._work.rebuild_index(error.segment)
            return LogBusy(self.folder.name)
        refusal = StorageError(f"Cannot use {self.folder.path!r}: {error}")
        if error.errno not in self.folder.volume.reported:
            self.folder.volume.reported.add(error.errno)
            logger.error("%s", refusal.message)
        return refusal

    def fail(self, error: StorageError) -> StorageError:
        """Takes the log offline, and returns the error for raising."""
        if not self.offline:
            logger.error("Partition %s is offline: %s", self.folder.name, error.message)
            self.close(str(error.message))
            if isinstance(error, Damage):
                # So that the next start reads the segment, and stays offline until it is mended.
                stem = error.path.removesuffix(".log")
                with suppress(OSError):
                    self.folder.volume.disk.rename(stem + SUMMARY, stem + SUSPECT)
            if self.on_offline:
                self.on_offline()
        return error

    def close(self, reason: str) -> None:
        self.offline = self.offline or reason
        self._unload(stale_from=0)

    def _drop_below(self, offset: int) -> None:
        self.start_offset = max(self.start_offset, offset)
        self.high_watermark = max(self.high_watermark, offset)
        if dropped := self._segments[: number_of(self.segments, offset)]:
            del self._segments[: len(dropped)]
            self._upkeep.first_snapshot = dropped[-1].snapshot
            self.readers.retire(dropped)
            self.size -= sum(segment.size for segment in dropped)
            self.folder.trash |= dict.fromkeys(map(BASE_OFFSET, dropped), Reason.TRIMMED)

    # For the checkpoint

    def entry(self) -> CheckpointEntry:
        active = self._active
        if active is None:
            settled = self._entry.settled and not (self.offline or self.is_recovering)
            return msgspec.structs.replace(
                self._entry,
                start_offset=self.start_offset,
                recovery_point=self.synced_offset,
                high_watermark=self.high_watermark,
                cleaned_offset=self.cleaned_offset,
                revisit=self.revisit,
                purged_offset=self.purged_offset,
                settled=settled,
            )
        settled = self.first_unstable_offset is None and self.synced_offset == self.end_offset
        return CheckpointEntry(
            self.folder.topic_id,
            self.start_offset,
            self.synced_offset,
            self.high_watermark,
            self.cleaned_offset,
            settled and not self.folder.trash,
            self.size,
            active.base_offset,
            active.size,
            self._segments[0].last_modified,
            self.epochs.before(self.end_offset),
            self.revisit,
            self.purged_offset,
        )

    @property
    def unsaved_bytes(self) -> int:
        """How much of the active segment the next start would have to read."""
        return self._active.unsaved_bytes if self._active else 0

    def plan_upkeep(self, *, save_all: bool = False) -> UpkeepJob | None:
        if self._active is None:
            return None
        try:
            return self._upkeep.plan(
                self._segments,
                self._history,
                start_offset=self.start_offset,
                synced_offset=self.synced_offset,
                high_watermark=self.high_watermark,
                save_all=save_all,
            )
        except (OSError, Damage) as error:
            raise self.refusal(error) from error
