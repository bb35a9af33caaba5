r"""Keeps the promises of `Disk` on a disk with Windows's rules, so that callers need not know them.

Windows does not replace an open file, free its name, or move a directory that holds one. So the
files that are in the way are closed first, and each opens again when it is next used. One that is
losing its name gets a hidden one, which lasts until the file is closed for good.

Windows also takes a name such as `con.x-0` for a device, and limits a path to 260 characters. A
path that begins with `\\?\` is exempt from both, so the files have the same names on every system.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

from . import Buffer, Disk, File

_VERBATIM = "\\\\?\\"
_HIDDEN = "~unlinked."  # No topic's name has a tilde.


def verbatim(path: str) -> str:
    """The form of a path that Windows takes as it is written."""
    if path.startswith(_VERBATIM):
        return path
    # `abspath` on Windows would turn a reserved name into its device.
    path = os.path.normpath(path if os.path.isabs(path) else os.path.join(os.getcwd(), path))
    return f"{_VERBATIM}UNC{path[1:]}" if path.startswith("\\\\") else _VERBATIM + path


def _is_within(path: str, tree: str) -> bool:
    return path == tree or path.startswith(os.path.join(tree, ""))


class _Handle:
    """One of a file's handles. Whoever uses or closes it holds its lock."""

    def __init__(self, file: File | None) -> None:
        self.file = file
        self.lock = threading.RLock()

    def close(self) -> None:
        file, self.file = self.file, None
        if file is not None:
            file.close()


class _ReopeningFile(File):
    def __init__(self, disk: "WindowsDisk", path: str, file: File, writable: bool) -> None:
        self.path = path
        self.is_closed = False
        self._disk = disk
        self._writable = writable
        # Windows runs one call at a time on a handle, and an append must not wait for a sync.
        self._for_data, self._for_syncs = _Handle(file), _Handle(None)

    def _open(self, handle: _Handle) -> File:
        if handle.file is None:
            if self.is_closed:
                raise OSError(f"{self.path!r} is closed")
            handle.file = self._disk.inner.open(self.path, writable=self._writable)
        return handle.file

    def read_some(self, position: int, size: int) -> bytes:
        with self._for_data.lock:
            return self._open(self._for_data).read_some(position, size)

    def write_some(self, position: int, data: Buffer) -> int:
        with self._for_data.lock:
            return self._open(self._for_data).write_some(position, data)

    def size(self) -> int:
        with self._for_data.lock:
            return self._open(self._for_data).size()

    def truncate(self, size: int) -> None:
        with self._for_data.lock:
            self._open(self._for_data).truncate(size)

    def sync(self) -> None:
        with self._for_syncs.lock:
            self._open(self._for_syncs).sync()

    def close(self) -> None:
        self._disk.close_file(self)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Waits for the calls under way, and keeps it closed until the block ends."""
        with self._for_syncs.lock, self._for_data.lock:
            self._for_syncs.close()
            self._for_data.close()
            yield


class WindowsDisk(Disk):
    """It knows only of the files that were opened through it."""

    def __init__(self, inner: Disk) -> None:
        self.inner = inner
        self.descriptor_limit = inner.descriptor_limit // 2
        self._files: dict[_ReopeningFile, None] = {}
        self._names_lock = threading.RLock()
        """Held to change `_files` or their paths, and taken before any handle's lock."""
        self._locked_directories: list[str] = []
        self._hidden_numbers = count()

    def open(
        self, path: str, *, create: bool = False, writable: bool = True, private: bool = False
    ) -> File:
        path = verbatim(path)
        with self._names_lock:
            inner = self.inner.open(path, create=create, writable=writable, private=private)
            file = _ReopeningFile(self, path, inner, writable)
            self._files[file] = None
        return file

    def close_file(self, file: _ReopeningFile) -> None:
        with self._names_lock:
            if file.is_closed:
                return
            del self._files[file]
            with file.paused():
                file.is_closed = True
            is_hidden = os.path.basename(file.path).startswith(_HIDDEN)
            is_garbage = is_hidden and not self._open_within(file.path)
        if is_garbage:
            self._remove_hidden(file.path)

    def rename(self, source: str, target: str) -> None:
        source, target = verbatim(source), verbatim(target)
        with self._pausing(source) as moved, self._unlinking(target):
            self.inner.rename(source, target)
            for file in moved:
                file.path = target + file.path.removeprefix(source)

    def remove(self, path: str) -> None:
        path = verbatim(path)
        with self._names_lock:
            if self._open_within(path):
                with self._unlinking(path):
                    return self.inner.remove(path)
        return self.inner.remove(path)  # This can be slow, so others do not wait for it.

    def remove_tree(self, path: str) -> None:
        path = verbatim(path)
        with self._names_lock:
            for name in dict.fromkeys(file.path for file in self._open_within(path)):
                with self._unlinking(name, outside=path):
                    self.inner.remove(name)
        self.inner.remove_tree(path)

    def _open_within(self, tree: str) -> list[_ReopeningFile]:
        return [file for file in self._files if _is_within(file.path, tree)]

    @contextmanager
    def _pausing(self, tree: str) -> Iterator[list[_ReopeningFile]]:
        with self._names_lock, ExitStack() as pauses:
            files = self._open_within(tree)
            for file in files:
                pauses.enter_context(file.paused())
            yield files

    @contextmanager
    def _unlinking(self, path: str, outside: str | None = None) -> Iterator[None]:
        """For a block that takes `path` from the file which has it. Its readers keep its bytes."""
        if not any(file.path == path for file in self._files):
            yield
            return
        with self._pausing(path) as files:
            hidden = self._hide(path, os.path.dirname(outside or path))
            try:
                yield
            except BaseException:
                self._remove_hidden(hidden)
                raise
            for file in files:
                file.path = hidden

    def _hide(self, path: str, directory: str) -> str:
        """Gives a file a second name, in the directory that the next `lock` will clear if any.

        Where that fails, as on FAT, the name leads nowhere and readers get FileNotFoundError.
        """
        homes = (each for each in self._locked_directories if _is_within(directory, each))
        directory = next(homes, directory)
        while True:
            hidden = os.path.join(directory, f"{_HIDDEN}{next(self._hidden_numbers)}")
            if not self.inner.exists(hidden):
                with suppress(OSError):
                    self.inner.link(path, hidden)
                return hidden

    def _remove_hidden(self, path: str) -> None:
        with suppress(OSError):  # The next `lock` tries again.
            self.inner.remove(path)

    def lock(self, path: str) -> Callable[[], None]:
        """Also clears its directory of the hidden names that a crash has left there."""
        path = verbatim(path)
        directory = os.path.dirname(path)
        with self._names_lock, ExitStack() as held:
            held.callback(self.inner.lock(path))
            for name in self.inner.list_directory(directory):
                hidden = os.path.join(directory, name)
                if name.startswith(_HIDDEN) and not self._open_within(hidden):
                    self._remove_hidden(hidden)
            self._locked_directories.append(directory)
            held.callback(self._locked_directories.remove, directory)
            return held.pop_all().close

    def list_directory(self, path: str) -> list[str]:
        names = self.inner.list_directory(verbatim(path))
        return [name for name in names if not name.startswith(_HIDDEN)]

    def exists(self, path: str) -> bool:
        return self.inner.exists(verbatim(path))

    def size(self, path: str) -> int:
        return self.inner.size(verbatim(path))

    def make_directory(self, path: str) -> None:
        self.inner.make_directory(verbatim(path))

    def link(self, source: str, target: str) -> None:
        self.inner.link(verbatim(source), verbatim(target))

    def sync_directory(self, path: str) -> None:
        self.inner.sync_directory(verbatim(path))

    def space(self, path: str) -> tuple[int, int]:
        return self.inner.space(verbatim(path))
