"""Making durable all that a log has appended, and what follows if that fails."""

from collections.abc import Callable

from ..disk import File
from ..disk.file_cache import OUT_OF_DESCRIPTORS, CachedFile
from ..folder import Folder
from ..removal import Reason, SegmentTail, remove
from ..segment.segment import Segment, number_of


class SyncJob:
    """Covers the segments written to, their names, and a new directory's own name."""

    __slots__ = ("_changes", "_done", "_files", "_is_new", "error", "folder")

    def __init__(
        self, folder: Folder, files: list[CachedFile], done: Callable[["SyncJob"], None]
    ) -> None:
        self.error: OSError | None = None
        self.folder = folder
        self._done = done
        self._is_new, self._changes = folder.is_new, folder.changes
        # Thousands of jobs can wait at once; those that get no descriptor open their own in turn.
        cache = folder.volume.files
        self._files: list[tuple[CachedFile, File | None]] = [
            (file, file.hold() if file.file and 2 * len(cache.held) < cache.capacity else None)
            for file in files
        ]

    def run(self) -> None:
        folder = self.folder
        with folder.sync_lock:
            try:
                if folder.sync_error is not None:
                    return
                if self._is_new or self._changes > folder.synced_changes:
                    with folder.volume.disk.syncing_together():
                        self._sync()
                else:
                    self._sync()
            except OSError as error:
                self.error = error
                if error.errno not in OUT_OF_DESCRIPTORS:
                    # The system has dropped the pages, so a retry would succeed and store nothing.
                    folder.sync_error = error

    def _sync(self) -> None:
        for cached, file in self._files:
            try:
                if file:
                    file.sync()
                else:
                    self.folder.volume.disk.sync_file(cached.path)
            except FileNotFoundError:
                if not cached.retired:
                    raise
        self.folder.sync_names(self._is_new, self._changes)

    def finish(self) -> None:
        """Advances the log's synced offset, or raises StorageError."""
        folder = self.folder
        for cached, file in self._files:
            if file:
                cached.let_go()
        self.error = folder.sync_error or self.error
        if self.error is None:
            folder.names_synced(self._is_new, self._changes)
        self._done(self)


def reason_after_failed_sync(folder: Folder) -> Reason:
    """Any acknowledgement would have awaited that sync, unless the volume acknowledges first."""
    return Reason.UNACKNOWLEDGED if folder.volume.syncs_before_ack else Reason.TORN


def cut_after_failed_sync(folder: Folder, segments: list[Segment], offset: int) -> None:
    """Removes the batches from `offset` on, which may be only in the page cache.

    Otherwise the next start would take them to be on disk. A kill can come at any moment, so this
    blocks, but it reads no more of the log than it takes to find the place. The recovery that
    follows does the rest. Raises `Damage` or `OSError`.
    """
    folder.volume.journal.write_back(folder.name, sync=False)
    segment, *later = segments[number_of(segments, offset) :]
    _, position = segment.boundary_at(max(offset, segment.base_offset))
    reason, detail = reason_after_failed_sync(folder), "its sync failed"
    for each in reversed(later):
        folder.remove_segment(each.base_offset, reason, detail)
    file = segment.file.open()
    remove(folder.volume, SegmentTail(segment.path, file, position), reason, detail)
    file.sync()
