"""The file calls of Linux, macOS and the BSDs."""

import errno
import fcntl
import os
import resource
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .portable_calls import PortableCalls

assert sys.platform != "win32"  # Tells mypy not to check this file for Windows.

_F_FULLFSYNC = 51  # Only on macOS does `fcntl` have this name.
# What SMB, WebDAV, FUSE and ZFS volumes answer to it.
_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY)


class PosixCalls(PortableCalls):
    can_send = True
    read = staticmethod(os.pread)
    write = staticmethod(os.pwrite)
    send = staticmethod(os.sendfile)

    # Conda's Pythons are built for an old C library, and lack the flag.
    if sys.platform == "linux" and hasattr(os, "RWF_NOWAIT"):

        def is_cached(self, fd: int, position: int) -> bool:
            try:
                os.preadv(fd, [bytearray(1)], position, os.RWF_NOWAIT)
            except OSError:
                return False
            return True

    def sync(self, fd: int) -> None:
        os.fdatasync(fd)

    def _sync_names(self, fd: int) -> None:
        os.fsync(fd)

    def sync_directory(self, path: str) -> None:
        fd = os.open(path, os.O_RDONLY)
        try:
            self._sync_names(fd)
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


class _Postponed(threading.local):
    flushes: dict[int, int] | None = None
    """Inside `syncing_together`: for each device that was synced, a descriptor on it."""


class MacCalls(PosixCalls):
    """On macOS `fsync` stops at the drive's cache, for a directory as for a file.

    `F_FULLFSYNC` flushes that cache, with all that an earlier `fsync` has put there.
    """

    def __init__(self) -> None:
        super().__init__()
        self._postponed = _Postponed()

    def sync(self, fd: int) -> None:
        flushes = self._postponed.flushes
        if flushes is None:
            _full_sync(fd)
            return
        os.fsync(fd)
        if (device := os.fstat(fd).st_dev) not in flushes:
            flushes[device] = os.dup(fd)

    _sync_names = sync

    @contextmanager
    def syncing_together(self) -> Iterator[None]:
        flushes: dict[int, int] = {}
        outer, self._postponed.flushes = self._postponed.flushes, flushes
        try:
            yield
            for fd in flushes.values():
                _full_sync(fd)
        finally:
            self._postponed.flushes = outer
            for fd in flushes.values():
                os.close(fd)


def _full_sync(fd: int) -> None:
    try:
        fcntl.fcntl(fd, _F_FULLFSYNC)
    except OSError as error:
        # After any other failure, `fsync` could succeed and yet have stored nothing.
        if error.errno not in _UNSUPPORTED:
            raise
        os.fsync(fd)
