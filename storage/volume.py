"""What the logs of one data directory share."""

from collections.abc import Callable
from random import Random

from .disk import Disk
from .disk.file_cache import FileCache
from .diverged import Diverged
from .journal.journal import Journal
from .steps import Submit

_INDEX_CACHE_BYTES = 64 << 20


class Volume:
    def __init__(
        self,
        disk: Disk,
        path: str,
        durable: bool,
        random: Random,
        syncs_before_ack: bool,
        max_producers: int,
    ) -> None:
        self.disk = disk
        self.path = path
        self.durable = durable
        self.random = random
        self.files = FileCache(disk)
        self.diverged = Diverged(disk, path, durable)
        self.journal = Journal(disk, path, random)
        self.syncs_before_ack = syncs_before_ack
        self.max_producers = max_producers
        self.submit: Submit | None = None
        """With it, logs do their long work in the background. Without, they block."""
        self.partition_names: dict[str, None] = {}
        """The partition directories that exist, spelt as they are on disk."""
        self.deleted: list[str] = []
        """Directories to remove once a checkpoint no longer mentions their logs."""
        self.reported: set[int | None] = set()
        """The errors logged since the last checkpoint: a full disk refuses every request."""
        self._indexes: dict[Callable[[], None], int] = {}
        self._index_bytes = 0

    def sync_directory(self, path: str) -> None:
        if self.durable:
            self.disk.sync_directory(path)

    def cache_index(self, unload: Callable[[], None], size: int) -> None:
        """Counts an index that can be read again, and unloads the oldest to make room."""
        self.forget_index(unload)
        while self._indexes and self._index_bytes + size > _INDEX_CACHE_BYTES:
            oldest = next(iter(self._indexes))
            self.forget_index(oldest)
            oldest()
        self._indexes[unload] = size
        self._index_bytes += size

    def forget_index(self, unload: Callable[[], None]) -> None:
        self._index_bytes -= self._indexes.pop(unload, 0)
