"""The directory in which a follower keeps what it cuts, and the bound on its size.

Almost always these records were never committed. If the leader was put back from an older copy,
they may be the only copy of records that were.
"""

import logging
import os
import threading
from contextlib import suppress

from .disk import Disk

logger = logging.getLogger(__name__)

DIRECTORY = "diverged"
SUFFIX = ".diverged"
MOST_CUTS = 10_000
SHARE_OF_DISK = 0.25
_LONGEST_NAME = 200
# Trimming leaves this much of the bound, so that the next cut need not list the directory again.
_TRIM_TO = 0.9


class Diverged:
    """Each entry is a file or a partition's directory. Its name begins with a rising number."""

    def __init__(self, disk: Disk, data_directory: str, durable: bool) -> None:
        self.path = os.path.join(data_directory, DIRECTORY)
        self._disk = disk
        self._durable = durable
        self._sizes: dict[str, int] | None = None  # by name, oldest first
        self._bytes = 0
        self._lock = threading.Lock()  # A long cut is made in a thread.

    def next_path(self, origin: str) -> str:
        """Where the next cut goes, which `origin` describes. Raises OSError."""
        with self._lock:
            if self._sizes is None or not self._disk.exists(self.path):
                self._take_stock()
            assert self._sizes is not None
            number = int(next(reversed(self._sizes), "0").partition(".")[0]) + 1
        stem = os.path.join(self.path, f"{number:08}.{origin[-_LONGEST_NAME:]}")
        return self._disk.unused_path(stem, SUFFIX)  # The last `add` may have failed.

    def add(self, path: str) -> None:
        """Counts a new entry, and removes the oldest of the others if the bound is passed."""
        assert self._sizes is not None
        name = os.path.basename(path)
        with self._lock:
            self._sizes[name] = self._size_of(name)
            self._bytes += self._sizes[name]
            if self._exceeds(1):
                self._take_stock()  # Some may have been removed by hand.
                if self._exceeds(1):
                    self._trim()

    def _trim(self) -> None:
        assert self._sizes is not None
        while len(self._sizes) > 1 and self._exceeds(_TRIM_TO):
            oldest = next(iter(self._sizes))
            path = os.path.join(self.path, oldest)
            try:
                self._disk.remove_tree(path)
            except NotADirectoryError:
                self._disk.remove(path)
            self._bytes -= self._sizes.pop(oldest)
            logger.warning("Removed %r, to keep that directory within its bound.", path)

    def _exceeds(self, share: float) -> bool:
        most_bytes = self._disk.space(self.path)[0] * SHARE_OF_DISK
        return len(self._sizes or ()) > MOST_CUTS * share or self._bytes > most_bytes * share

    def _take_stock(self) -> None:
        self._disk.make_directories(self.path, durable=self._durable)
        self._sizes = {
            name: self._size_of(name)
            for name in sorted(self._disk.list_directory(self.path))
            if name.endswith(SUFFIX) and name.partition(".")[0].isdecimal()
        }
        self._bytes = sum(self._sizes.values())

    def _size_of(self, name: str) -> int:
        disk, path = self._disk, os.path.join(self.path, name)
        with suppress(NotADirectoryError):
            return sum(disk.size(os.path.join(path, each)) for each in disk.list_directory(path))
        return disk.size(path)
