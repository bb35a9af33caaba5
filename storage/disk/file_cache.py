"""Segment files, of which only a bounded number are open at a time."""

import errno

from . import Disk, File

OUT_OF_DESCRIPTORS = (errno.EMFILE, errno.ENFILE)


class FileCache:
    """Closes the file that was opened longest ago. Opening again costs less than tracking use."""

    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        # Sockets need the rest, and several brokers can share a process.
        self.capacity = min(max(disk.descriptor_limit // 8, 4), 4096)
        self.held: dict[CachedFile, None] = {}
        """The files that are open and may not be closed."""
        self.idle: dict[CachedFile, None] = {}

    def open(self, path: str, create: bool) -> File:
        while self.idle and len(self.idle) + len(self.held) >= self.capacity:
            next(iter(self.idle)).close()
        while True:
            try:
                return self.disk.open(path, create=create)
            except OSError as error:
                if error.errno not in OUT_OF_DESCRIPTORS or not self.idle:
                    raise
                next(iter(self.idle)).close()

    def close_held(self) -> None:
        """At a stop: a job that has run but was never finished still holds its files."""
        for held in self.held:
            file, held.file, held.retired = held.file, None, True
            if file is not None:
                file.close()


class CachedFile:
    """A path that is opened when it is used. For the event loop only."""

    __slots__ = ("_holds", "cache", "file", "path", "retired")

    def __init__(self, cache: FileCache, path: str) -> None:
        self.cache = cache
        self.path = path
        self.file: File | None = None
        self.retired = False
        """The path is gone, or names another file now."""
        self._holds = 0

    def open(self, create: bool = False) -> File:
        """The result is good until another file is opened."""
        if self.file is None:
            if self.retired:
                raise FileNotFoundError(errno.ENOENT, "The segment has been deleted", self.path)
            self.file = self.cache.open(self.path, create)
            self.cache.idle[self] = None
        return self.file

    def hold(self) -> File:
        """Keeps the file open, for any thread, until `let_go`."""
        file = self.open()
        self._holds += 1
        if self._holds == 1:
            del self.cache.idle[self]
            self.cache.held[self] = None
        return file

    def let_go(self) -> None:
        self._holds -= 1
        if not self._holds:
            del self.cache.held[self]
            if self.file is not None:
                self.cache.idle[self] = None
            if self.retired:
                self.close()

    def retire(self) -> None:
        self.retired = True
        self.close()

    def close(self) -> None:
        if self.file is not None and not self._holds:
            file, self.file = self.file, None
            del self.cache.idle[self]
            file.close()
