"""A log's unhurried disk work: saving the files that derive from it, and removing old ones."""

import logging

import msgspec

from ...protocol.checksum import crc32c
from ..folder import (
    EPOCHS_FILE,
    INDEX,
    SNAPSHOT,
    START,
    SUMMARY,
    TIME_INDEX,
    TXN_INDEX,
    Folder,
)
from ..sealed import seal
from ..segment.aborted import encode_aborted
from ..segment.segment import Segment
from ..segment.summary import SavedHistory
from .history import History

logger = logging.getLogger(__name__)

_WORTH_SAVING_BYTES = 1 << 20


class Save:
    """A segment as it is now, to be written down once that much is synced."""

    def __init__(self, segment: Segment, history: SavedHistory | None, snapshot: bytes) -> None:
        self.segment = segment
        self._index = segment.index.copy()
        self.summary = segment.summarize(history)
        self._aborted = segment.aborted.copy()
        self._snapshot = snapshot

    def write(self, folder: Folder) -> None:
        disk, base, summary = folder.volume.disk, self.segment.base_offset, self.summary
        index, time_index = self._index.encode()
        aborted = encode_aborted(self._aborted)
        summary.index_crc, summary.time_index_crc = crc32c(index), crc32c(time_index)
        summary.aborted_crc = crc32c(aborted)
        disk.write_file(folder.file(base, INDEX), index)
        disk.write_file(folder.file(base, TIME_INDEX), time_index)
        if aborted:
            disk.write_file(folder.file(base, TXN_INDEX), aborted)
        else:
            disk.discard(folder.file(base, TXN_INDEX))
        if self._snapshot:
            disk.write_file(folder.file(summary.end_offset, SNAPSHOT), self._snapshot)
        elif summary.history and not summary.history.snapshot_crc:
            disk.discard(folder.file(summary.end_offset, SNAPSHOT))
        disk.write_file(folder.file(base, SUMMARY), seal(summary))


class UpkeepJob(msgspec.Struct, kw_only=True):
    upkeep: "Upkeep"
    folder: Folder
    segments: list[Segment]
    """As they were when it was planned."""
    saves: list[Save]
    epochs: bytes
    first_snapshot: bytes
    """The producers as of the first segment's start, if those are not saved yet."""
    snapshots: set[int]
    """The offsets of those to keep."""
    start_offset: int
    trash: list[int]
    saved: bool = False

    def run(self) -> None:
        """A failure loses nothing, and one half is tried even if the other fails."""
        with self.folder.lock:
            # A truncation retires every segment, and their names may be in use again.
            if self.folder.retired or self.segments[-1].file.retired:
                return
            for step in self._save, self._remove:
                try:
                    step()
                except OSError as error:
                    logger.warning("Cannot tidy %r for now: %s", self.folder.path, error)

    def _save(self) -> None:
        folder, disk = self.folder, self.folder.volume.disk
        if self.first_snapshot:
            path = folder.file(self.segments[0].base_offset, SNAPSHOT)
            disk.write_file(path, self.first_snapshot, sync=folder.volume.durable)
        path = folder.named(EPOCHS_FILE)
        if self.saves and folder.read_derived(path) != self.epochs:
            # Every summary relies on it: were it torn, the next start would read the whole log.
            is_long = len(self.segments) > 1
            disk.replace_file(path, self.epochs, durable=folder.volume.durable and is_long)
        for save in self.saves:
            save.write(folder)
        self.saved = True

    def _remove(self) -> None:
        folder = self.folder
        folder.close_unlinked()
        if self.trash:
            # What makes them redundant, the new start or the cleaned segment, comes first.
            folder.mark_start(self.start_offset)
            folder.sync()
        for base in self.trash:
            if base in folder.trash:
                folder.remove_segment(base, folder.trash[base])
                del folder.trash[base]
        bases = {segment.base_offset for segment in self.segments}
        keep = dict.fromkeys((INDEX, TIME_INDEX, TXN_INDEX, SUMMARY), bases)
        listing = folder.listing()
        keep[START] = {start for start in listing[START] if start >= folder.marked_start}
        if self.saved:
            keep[SNAPSHOT] = self.snapshots
        for suffix, wanted in keep.items():
            for offset in listing[suffix]:
                if offset not in wanted and offset <= max(self.start_offset, *bases, *wanted):
                    folder.volume.disk.discard(folder.file(offset, suffix))

    def finish(self) -> None:
        if not self.saved:
            return
        if self.upkeep.first_snapshot is self.first_snapshot:
            self.upkeep.first_snapshot = b""
        for save in self.saves:
            segment = save.segment
            if segment is self.segments[-1]:
                segment.summary = save.summary
            elif not segment.file.retired:
                segment.summary, segment.snapshot = save.summary, b""
                segment.rest()


class Upkeep:
    """Plans the jobs of one log."""

    __slots__ = ("_waiting", "first_snapshot")

    def __init__(self) -> None:
        self.first_snapshot = b""
        self._waiting: Save | None = None

    def plan(
        self,
        segments: list[Segment],
        history: History,
        *,
        start_offset: int,
        synced_offset: int,
        high_watermark: int,
        save_all: bool,
    ) -> UpkeepJob | None:
        *closed, active = segments
        saves = [
            Save(segment, segment.history, segment.snapshot)
            for segment in closed
            if not segment.is_saved and segment.end_offset <= synced_offset
        ]
        if save := self._save_active(active, history, synced_offset, high_watermark, save_all):
            saves.append(save)
        folder = active.folder
        if not (saves or folder.trash or folder.unlinked or self.first_snapshot):
            return None
        snapshots = {segment.base_offset for segment in segments}
        if latest := save.summary if save else active.summary:
            snapshots.add(latest.end_offset)
        return UpkeepJob(
            upkeep=self,
            folder=folder,
            segments=segments[:],
            saves=saves,
            epochs=history.epochs.encode(active.end_offset),
            first_snapshot=self.first_snapshot,
            snapshots=snapshots,
            start_offset=start_offset,
            trash=list(folder.trash),
        )

    def _save_active(
        self,
        active: Segment,
        history: History,
        synced_offset: int,
        high_watermark: int,
        save_all: bool,
    ) -> Save | None:
        """A save waits for the high watermark, so that a truncation can still begin from it."""
        save = self._waiting
        if save is None or save.segment is not active or save_all:
            enough = 1 if save_all else max(_WORTH_SAVING_BYTES, active.size // 64)
            save = None
            if active.unsaved_bytes >= enough:
                save = Save(active, *history.capture(active.end_offset, high_watermark))
        safe = synced_offset if save_all else min(synced_offset, high_watermark)
        self._waiting = save if save and save.summary.end_offset > safe else None
        return None if self._waiting else save
