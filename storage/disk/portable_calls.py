"""The file calls that every system has. Each system's own class builds on these."""

import errno
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from . import Buffer


class PortableCalls:
    can_send = False

    def __init__(self) -> None:
        self._cursor_locks: dict[int, threading.Lock] = {}

    def _cursor(self, fd: int) -> threading.Lock:
        """Keeps two threads from moving one file's cursor. Other files do not wait for it."""
        return self._cursor_locks.setdefault(fd, threading.Lock())

    def open(self, path: str, create: bool, writable: bool, private: bool = False) -> int:
        flags = (os.O_RDWR if writable else os.O_RDONLY) | (os.O_CREAT if create else 0)
        return os.open(path, flags, 0o600 if private else 0o666)

    def read(self, fd: int, size: int, position: int, /) -> bytes:
        with self._cursor(fd):
            os.lseek(fd, position, os.SEEK_SET)
            return os.read(fd, size)

    def write(self, fd: int, data: Buffer, position: int, /) -> int:
        with self._cursor(fd):
            os.lseek(fd, position, os.SEEK_SET)
            return os.write(fd, data)

    def send(self, socket_fd: int, fd: int, position: int, size: int, /) -> int:
        raise OSError(errno.ENOSYS, "sendfile is not available")

    def is_cached(self, fd: int, position: int) -> bool:
        return False

    def sync(self, fd: int) -> None:
        os.fsync(fd)

    def sync_directory(self, path: str) -> None:
        """There is no portable call for this."""

    def syncing_together(self) -> AbstractContextManager[None]:
        return nullcontext()

    def list_directory(self, path: str) -> list[str]:
        return os.listdir(path)

    def rename(self, source: str, target: str) -> None:
        os.replace(source, target)

    def remove(self, path: str) -> None:
        os.remove(path)

    def lock(self, path: str) -> Callable[[], None]:
        # SQLite is the one file lock in the standard library that works on every system.
        import sqlite3

        if not os.path.exists(path):  # So that a refusal is an OSError that gives its reason.
            os.close(self.open(path, create=True, writable=True))
        database = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            database.execute("PRAGMA journal_mode=OFF")
            database.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            database.close()
            raise BlockingIOError(errno.EAGAIN, str(error), path) from error
        return database.close

    def descriptor_limit(self) -> int:
        return 2048
