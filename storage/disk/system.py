"""File calls that differ by operating system, each beside its portable form."""

import errno
import os
import sys
import threading
from collections.abc import Callable

from . import Buffer


class PortableCalls:
    """What every system offers, Windows included."""

    can_send = False

    def __init__(self) -> None:
        self._cursor = threading.Lock()

    def open(self, path: str, create: bool, writable: bool, private: bool = False) -> int:
        if sys.platform == "win32":
            return _open_on_windows(path, create, writable)
        flags = (os.O_RDWR if writable else os.O_RDONLY) | (os.O_CREAT if create else 0)
        return os.open(path, flags, 0o600 if private else 0o666)

    def read(self, fd: int, size: int, position: int, /) -> bytes:
        with self._cursor:
            os.lseek(fd, position, os.SEEK_SET)
            return os.read(fd, size)

    def write(self, fd: int, data: Buffer, position: int, /) -> int:
        with self._cursor:
            os.lseek(fd, position, os.SEEK_SET)
            return os.write(fd, data)

    def send(self, socket_fd: int, fd: int, position: int, size: int, /) -> int:
        raise OSError(errno.ENOSYS, "sendfile is not available")

    def is_cached(self, fd: int, position: int) -> bool:
        return False

    def sync(self, fd: int) -> None:
        os.fsync(fd)

    def sync_directory(self, path: str) -> None:
        """Windows cannot open a directory; NTFS commits its journal of names with any file."""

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


if sys.platform == "win32":
    import _winapi
    import msvcrt

    NativeCalls = PortableCalls

    def _open_on_windows(path: str, create: bool, writable: bool) -> int:
        """Unlike `os.open`, lets the file be renamed and removed while it is open."""
        share_read_write_delete, open_always = 7, 4
        handle = _winapi.CreateFile(
            path,
            _winapi.GENERIC_READ | (_winapi.GENERIC_WRITE if writable else 0),
            share_read_write_delete,
            _winapi.NULL,
            open_always if create else _winapi.OPEN_EXISTING,
            0,
            _winapi.NULL,
        )
        return msvcrt.open_osfhandle(handle, os.O_BINARY | os.O_NOINHERIT)

else:
    import fcntl
    import resource

    class NativeCalls(PortableCalls):
        """Linux, macOS and the BSDs."""

        can_send = True
        read = staticmethod(os.pread)
        write = staticmethod(os.pwrite)
        send = staticmethod(os.sendfile)

        if sys.platform == "linux":

            def is_cached(self, fd: int, position: int) -> bool:
                try:
                    os.preadv(fd, [bytearray(1)], position, os.RWF_NOWAIT)
                except OSError:
                    return False
                return True

        def sync(self, fd: int) -> None:
            if sys.platform == "darwin":
                # There fsync stops at the drive's cache.
                fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            else:
                os.fdatasync(fd)

        def sync_directory(self, path: str) -> None:
            fd = os.open(path, os.O_RDONLY)
            try:
                os.fsync(fd)
            finally:
                os.close(fd)

        def lock(self, path: str) -> Callable[[], None]:
            fd = self.open(path, create=True, writable=True)
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                os.close(fd)
                raise

            def unlock() -> None:
                # Closing is not enough while a forked child shares the descriptor.
                fcntl.flock(fd, fcntl.LOCK_UN)
                os.close(fd)

            return unlock

        def descriptor_limit(self) -> int:
            limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
            return sys.maxsize if limit == resource.RLIM_INFINITY else limit
