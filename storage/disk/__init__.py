"""The file system as the broker sees it, so that a simulated one can stand in.

Every call blocks and raises `OSError`. Nothing is durable until it is synced: a file's bytes by
`File.sync`, and its name (after a create, rename or remove) by `Disk.sync_directory`.

These promises hold on Windows too, where `windows_disk.py` keeps them. It cannot help with three
things: a name may not hold any of `<>:"|?*`, two names that differ in case are one, and a directory
cannot be moved or removed while it holds a lock.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from os.path import dirname
from typing import TypeAlias

Buffer: TypeAlias = bytes | bytearray | memoryview

TEMPORARY_SUFFIX = ".tmp"
_COPY_BYTES = 1 << 20


class File(ABC):
    """An open file. It has no cursor, so one thread may read it while another appends."""

    can_send = False
    """Whether `send` works."""

    @abstractmethod
    def read_some(self, position: int, size: int) -> bytes:
        """Reads at most `size` bytes; none only at the end of the file."""

    @abstractmethod
    def write_some(self, position: int, data: Buffer) -> int:
        """Writes a prefix of `data` and returns its length."""

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def truncate(self, size: int) -> None: ...

    @abstractmethod
    def sync(self) -> None:
        """Makes the contents durable. After a failure a retry may succeed and yet lose them."""

    @abstractmethod
    def close(self) -> None: ...

    def send(self, socket_fd: int, position: int, size: int) -> int:
        """Hands bytes to a non-blocking socket without copying them; returns how many."""
        raise OSError("this file cannot be sent without a copy")

    def is_cached(self, position: int) -> bool:
        """Whether reading there is known not to wait for the device."""
        return False

    def read_at(self, position: int, size: int) -> bytes:
        """Reads `size` bytes, or fewer if the file ends first."""
        data = self.read_some(position, size)
        while len(data) < size and (more := self.read_some(position + len(data), size - len(data))):
            data += more
        return data

    def write_at(self, position: int, data: Buffer) -> None:
        """Writes all of `data`. On failure a prefix may have been written."""
        written = self.write_some(position, data)
        while written < len(data):
            written += self.write_some(position + written, memoryview(data)[written:])

    def sync_inherited(self) -> None:
        """Syncs what a killed process may have left in the page cache.

        A failed sync leaves those bytes readable, and no later sync would store them. So then they
        are written again, before the error is raised.
        """
        try:
            self.sync()
        except OSError:
            self.copy_to(self, 0, self.size(), at=0)
            raise

    def copy_to(self, target: "File", start: int, end: int, *, at: int) -> None:
        """Writes the bytes between two positions into `target`, from position `at`."""
        for position in range(start, end, _COPY_BYTES):
            data = self.read_at(position, min(_COPY_BYTES, end - position))
            target.write_at(at + position - start, data)


class Disk(ABC):
    """A tree of files. Paths are absolute."""

    descriptor_limit: int
    """How many files and sockets the process may hold open."""

    @abstractmethod
    def open(
        self, path: str, *, create: bool = False, writable: bool = True, private: bool = False
    ) -> File:
        """Opens a file, keeping what it holds. It stays usable after a rename or a remove.

        With `private`, a file that this makes is for its owner alone.
        """

    @abstractmethod
    def exists(self, path: str) -> bool: ...

    @abstractmethod
    def size(self, path: str) -> int: ...

    @abstractmethod
    def list_directory(self, path: str) -> list[str]:
        """The names in a directory, sorted."""

    @abstractmethod
    def make_directory(self, path: str) -> None:
        """Makes one directory, or raises `FileExistsError`."""

    @abstractmethod
    def rename(self, source: str, target: str) -> None:
        """Moves a file or directory atomically, replacing any file at `target`."""

    @abstractmethod
    def link(self, source: str, target: str) -> None:
        """Gives a file a second name on its volume. Some file systems refuse."""

    @abstractmethod
    def remove(self, path: str) -> None: ...

    @abstractmethod
    def remove_tree(self, path: str) -> None: ...

    @abstractmethod
    def sync_directory(self, path: str) -> None: ...

    @abstractmethod
    def lock(self, path: str) -> Callable[[], None]:
        """Locks a file until the result is called or the process ends.

        Raises `BlockingIOError` if it is held, even by this process.
        """

    @abstractmethod
    def space(self, path: str) -> tuple[int, int]:
        """The total and the free bytes of the volume that holds `path`."""

    def syncing_together(self) -> AbstractContextManager[None]:
        """This thread's syncs in the block count only once it has ended, and in no order.

        They can then share one flush of the drive's cache, which takes milliseconds on macOS.
        """
        return nullcontext()

    def read_file(self, path: str) -> bytes:
        with closing(self.open(path, writable=False)) as file:
            return file.read_at(0, file.size())

    def write_file(
        self, path: str, data: Buffer, *, sync: bool = False, private: bool = False
    ) -> None:
        """Creates or overwrites a file in place: a crash can leave any mixture."""
        with closing(self.open(path, create=True, private=private)) as file:
            file.write_at(0, data)
            file.truncate(len(data))
            if sync:
                file.sync()

    def replace_file(
        self, path: str, data: Buffer, *, durable: bool = True, private: bool = False
    ) -> None:
        """Gives a file new contents atomically: a crash leaves the old ones or the new."""
        self.write_file(path + TEMPORARY_SUFFIX, data, sync=durable, private=private)
        self.rename(path + TEMPORARY_SUFFIX, path)
        if durable:
            self.sync_directory(dirname(path))

    def unused_path(self, stem: str, suffix: str, contents: bytes | None = None) -> str:
        """Where something can be set aside without overwriting what was set aside before.

        A name that is taken gets -2, -3 and so on, unless its file has these very `contents`.
        """
        path, number = stem + suffix, 1
        while self.exists(path) and (contents is None or self.read_file(path) != contents):
            number += 1
            path = f"{stem}-{number}{suffix}"
        return path

    def sync_file(self, path: str) -> None:
        with closing(self.open(path)) as file:
            file.sync()

    def make_directories(self, path: str, *, durable: bool = True) -> None:
        """Makes a directory and its parents, where they are missing."""
        if self.exists(path):
            return
        parent = dirname(path)
        self.make_directories(parent, durable=durable)
        with suppress(FileExistsError):  # Brokers that start together share their parents.
            self.make_directory(path)
        if durable:
            self.sync_directory(parent)

    def discard(self, path: str) -> None:
        """Removes a file if it is there."""
        with suppress(FileNotFoundError):
            self.remove(path)
