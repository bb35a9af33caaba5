"""The machine's own file system."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager

from . import Buffer, Disk, File
from .portable_calls import PortableCalls

if sys.platform == "win32":
    from .windows_calls import WindowsCalls as NativeCalls
elif sys.platform == "darwin":
    from .posix_calls import MacCalls as NativeCalls
else:
    from .posix_calls import PosixCalls as NativeCalls


class RealFile(File):
    def __init__(self, calls: PortableCalls, fd: int) -> None:
        self._calls = calls
        self._fd = fd
        self.can_send = calls.can_send

    def read_some(self, position: int, size: int) -> bytes:
        return self._calls.read(self._fd, size, position)

    def write_some(self, position: int, data: Buffer) -> int:
        return self._calls.write(self._fd, data, position)

    def send(self, socket_fd: int, position: int, size: int) -> int:
        return self._calls.send(socket_fd, self._fd, position, size)

    def is_cached(self, position: int) -> bool:
        return self._calls.is_cached(self._fd, position)

    def size(self) -> int:
        return os.fstat(self._fd).st_size

    def truncate(self, size: int) -> None:
        os.ftruncate(self._fd, size)

    def sync(self) -> None:
        self._calls.sync(self._fd)

    def close(self) -> None:
        # The number is reused at once: a late call must fail, not reach another file.
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)


class SystemDisk(Disk):
    def __init__(self, portable: bool = False) -> None:
        """With `portable`, uses only the calls that every system has."""
        # Windows has no others, and `os.open` alone is not enough there.
        self._calls = PortableCalls() if portable and sys.platform != "win32" else NativeCalls()
        self.descriptor_limit = NativeCalls().descriptor_limit()

    def open(
        self, path: str, *, create: bool = False, writable: bool = True, private: bool = False
    ) -> File:
        return RealFile(self._calls, self._calls.open(path, create, writable, private))

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def size(self, path: str) -> int:
        return os.stat(path).st_size

    def list_directory(self, path: str) -> list[str]:
        return sorted(self._calls.list_directory(path))

    def make_directory(self, path: str) -> None:
        os.mkdir(path)

    def rename(self, source: str, target: str) -> None:
        self._calls.rename(source, target)

    def link(self, source: str, target: str) -> None:
        os.link(source, target)

    def remove(self, path: str) -> None:
        self._calls.remove(path)

    def remove_tree(self, path: str) -> None:
        import shutil

        shutil.rmtree(path)

    def sync_directory(self, path: str) -> None:
        self._calls.sync_directory(path)

    def syncing_together(self) -> AbstractContextManager[None]:
        return self._calls.syncing_together()

    def lock(self, path: str) -> Callable[[], None]:
        return self._calls.lock(path)

    def space(self, path: str) -> tuple[int, int]:
        import shutil

        usage = shutil.disk_usage(path)
        return usage.total, usage.free


if sys.platform == "win32":
    from .windows_disk import WindowsDisk

    class RealDisk(WindowsDisk):
        def __init__(self, portable: bool = False) -> None:
            super().__init__(SystemDisk(portable))

else:
    RealDisk = SystemDisk
