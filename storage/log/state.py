"""The life of a log: opening it, syncing it, taking it offline and describing it for a restart."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING

import msgspec

from ..checkpoint import Entry
from ..config import LogConfig
from ..errors import Damage, StorageError
from ..folder import SUMMARY, Folder
from ..segment.segment import Segment
from .epochs import Epochs
from .history import History
from .producers import Producers
from .recovery import NO_LIMIT, Recovery
from .sync import SyncJob
from .upkeep import Upkeep, UpkeepJob

if TYPE_CHECKING:
    from ..segment.region import Region

logger = logging.getLogger(__name__)

BASE_OFFSET = attrgetter("base_offset")


class LogState:
    """It reads its files when first used; until then its checkpoint entry answers for it."""

    __slots__ = (
        "_active",
        "_entry",
        "_history",
        "_opened_at",
        "_segments",
        "_upkeep",
        "cleaned_offset",
        "config",
        "end_offset",
        "epochs",
        "folder",
        "generation",
        "high_watermark",
        "offline",
        "on_offline",
        "pinned",
        "revisit",
        "size",
        "skipped_ms",
        "start_offset",
        "synced_offset",
    )
    _history: History
    _upkeep: Upkeep

    def __init__(self, folder: Folder, config: LogConfig, entry: Entry, now: int) -> None:
        self.folder = folder
        self.config = config
        self.start_offset = entry.start_offset
        self.end_offset = self.synced_offset = entry.recovery_point
        self.high_watermark = entry.high_watermark
        self.cleaned_offset = entry.cleaned_offset
        """The cleaner's to set: it has compacted what is below."""
        self.revisit = entry.revisit
        """The cleaner's too: the time, and the offset, past which tombstones wait for nothing."""
        self.skipped_ms = 0
        """The time that a test has let pass. Tombstones' horizons count it."""
        self.size = entry.size
        self.epochs = Epochs(entry.epochs)
        self.offline = ""
        """Why it refuses everything."""
        self.on_offline: Callable[[], None] | None = None
        self.generation = 0
        """Changes whenever work that was planned on its files must be dropped."""
        self.pinned: dict[Region, None] = {}
        self._entry = entry
        self._opened_at = now
        self._segments: list[Segment] = []
        self._active: Segment | None = None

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

    def _number_of(self, offset: int) -> int:
        return max(bisect_right(self.segments, offset, key=BASE_OFFSET) - 1, 0)

    # Syncing

    def plan_sync(self) -> SyncJob | None:
        if self.offline or self.synced_offset >= self.end_offset:
            return None
        files = []
        for segment in reversed(self._segments):
            if segment.end_offset <= self.synced_offset:
                break
            if segment.size:
                files.append(segment.file)
        return SyncJob(self.folder, files, partial(self._synced, self.generation, self.end_offset))

    def _synced(self, generation: int, end_offset: int, job: SyncJob) -> None:
        if job.folder is not self.folder or job.folder.retired:
            return
        if job.error:
            error = StorageError(f"Cannot sync {self.folder.path!r}: {job.error}")
            if self.folder.sync_error and not self.offline:
                self.fail(error)
                # Or the next start would take what only the page cache holds for stored.
                with suppress(OSError, Damage):
                    self._recovery(self.synced_offset).run_and_close()
            raise error
        if generation == self.generation and end_offset > self.synced_offset:
            self.synced_offset = end_offset

    def sync(self) -> None:
        """Blocks."""
        if job := self.plan_sync():
            job.run()
            job.finish()

    # Opening, failing and closing

    def _load(self) -> Segment:
        if self.offline:
            raise StorageError(self.offline)
        return self._recover(self._recovery(), self.epochs)

    def recover(self, limit: int = NO_LIMIT) -> None:
        """Opens it now, because its checkpoint entry may be out of date."""
        self.folder.changes += 1
        self._recover(self._recovery(limit), None)
        self._lower_marks(min([self.end_offset, *self.folder.truncations]))

    def _lower_marks(self, offset: int) -> None:
        self.cleaned_offset = min(self.cleaned_offset, offset)
        self.high_watermark = max(min(self.high_watermark, offset), self.start_offset)

    def _recovery(self, limit: int = NO_LIMIT, *, on_purpose: bool = False) -> Recovery:
        """What is cut is kept if it may have been acknowledged. A `limit` is that of a truncation
        on purpose, or else follows a failed sync, which any acknowledgement would have awaited
        unless the volume acknowledges first."""
        return Recovery(
            self.folder,
            start_offset=self.start_offset,
            recovery_point=self.synced_offset,
            index_interval=self.config.index_interval_bytes,
            now=self._opened_at,
            limit=limit,
            keep_cut=limit == NO_LIMIT or not (on_purpose or self.folder.volume.syncs_before_ack),
        )

    def _recover(self, recovery: Recovery, epochs: Epochs | None) -> Segment:
        folder = self.folder
        try:
            history = recovery.run()
        except Damage as damage:
            raise self.fail(damage) from None
        except OSError as error:
            refusal = StorageError(f"Cannot open {folder.path!r}: {error}")
            raise self.fail(refusal) from error
        self.epochs = history.epochs = epochs or history.epochs
        self._history, self._upkeep, self._segments = history, Upkeep(), recovery.segments
        active = self._active = self._segments[-1]
        self.size = sum(segment.size for segment in self._segments)
        self.end_offset = self.synced_offset = active.end_offset
        self._lower_marks(self.end_offset)
        self._drop_below(recovery.start_offset)
        return active

    def _unload(self, stale_from: int) -> None:
        self.generation += 1
        for region in self.pinned:
            region.stale = region.stale or region.next_offset > stale_from
        self._retire(self._segments)
        self._segments, self._active = [], None

    def refusal(self, error: OSError | StorageError) -> StorageError:
        """What to raise for a failed call. Only damage takes the log offline."""
        if isinstance(error, StorageError):
            return self.fail(error)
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
                with suppress(OSError):
                    self.folder.volume.disk.discard(error.path.removesuffix(".log") + SUMMARY)
            if self.on_offline:
                self.on_offline()
        return error

    def close(self, reason: str) -> None:
        self.offline = self.offline or reason
        self._unload(stale_from=0)

    def _drop_below(self, offset: int) -> None:
        self.start_offset = max(self.start_offset, offset)
        self.high_watermark = max(self.high_watermark, offset)
        if dropped := self._segments[: self._number_of(offset)]:
            del self._segments[: len(dropped)]
            self._upkeep.first_snapshot = dropped[-1].snapshot
            self._retire(dropped)
            self.size -= sum(segment.size for segment in dropped)
            self.folder.trash += map(BASE_OFFSET, dropped)

    def _retire(self, segments: Iterable[Segment]) -> None:
        for segment in segments:
            self._keep_for_readers(segment)
            segment.retire()

    def _keep_for_readers(self, segment: Segment) -> None:
        for region in self.pinned:
            if region.segment is segment:
                region.outlive_segment()

    # For the checkpoint

    def entry(self) -> Entry:
        active = self._active
        if active is None:
            settled = self._entry.settled and not self.offline
            return msgspec.structs.replace(
                self._entry,
                start_offset=self.start_offset,
                recovery_point=self.synced_offset,
                high_watermark=self.high_watermark,
                cleaned_offset=self.cleaned_offset,
                revisit=self.revisit,
                settled=settled,
            )
        settled = self.first_unstable_offset is None and self.synced_offset == self.end_offset
        return Entry(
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
        )

    @property
    def unsaved_bytes(self) -> int:
        """How much of the active segment the next start would have to read."""
        active = self._active
        return active.size - (active.summary.size if active.summary else 0) if active else 0

    def plan_upkeep(self, *, save_all: bool = False) -> UpkeepJob | None:
        if self._active is None:
            return None
        try:
            return self._upkeep.plan(self, self._history, save_all)
        except (OSError, Damage) as error:
            raise self.refusal(error) from error
