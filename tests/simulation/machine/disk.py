"""A disk in memory that keeps only what POSIX promises, and fails on request.

Reads and writes are sometimes short. A power cut keeps what was synced; each other write is kept,
dropped or torn, and each other change to a directory is kept or dropped, in any order unless they
concern one name.

With `windows=True` it has Windows's rules too, which are in `windows_rules.py`. Give the broker's
code `disk.mount()`, which adds what keeps to them on Windows.
"""

import errno
import os
import re
import sys
from collections.abc import Callable
from itertools import takewhile
from operator import eq
from random import Random
from typing import TypeAlias

from klamm.storage import removal
from klamm.storage.disk import Buffer, Disk, File
from klamm.storage.disk.windows_disk import WindowsDisk

from . import windows_rules

_SHORT_CHANCE = 0.1
_VOLUME_BYTES = 1 << 40
_LOG_DATA = re.compile(r".*/(?!\.run-)[^/]+-[0-9]+(/[0-9]{20}\.log)?")


def _error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


def _guard_log_data(path: str) -> None:
    """Fails any test in which Klamm takes log data from its place other than by `remove`."""
    if not _LOG_DATA.fullmatch(path):
        return
    frame = sys._getframe()
    while frame.f_globals["__name__"].startswith((__name__, Disk.__module__)):
        frame = frame.f_back
    if frame.f_globals["__name__"].startswith("klamm."):
        assert frame.f_code is removal.remove.__code__, f"{frame.f_code.co_qualname} removes {path}"


def _change(contents: bytearray, position: int, data: bytes | None) -> None:
    """Writes `data` at `position`, or with None makes that the size."""
    contents.extend(bytes(max(0, position - len(contents))))
    if data is None:
        del contents[position:]
    else:
        contents[position : position + len(data)] = data


class _Contents:
    def __init__(self, data: Buffer = b"") -> None:
        self.cached = bytearray(data)
        self.stored = bytearray(data)
        self.unsynced: list[tuple[int, bytes | None]] = []

    def change(self, position: int, data: bytes | None) -> None:
        _change(self.cached, position, data)
        self.unsynced.append((position, data))

    def after_power_cut(self, random: Random, keep_chance: float) -> "_Contents":
        left = bytearray(self.stored)
        for position, data in self.unsynced:
            if random.random() < keep_chance:
                _change(left, position, data)
            elif data and random.random() < keep_chance:
                # A tear cannot spoil stored bytes that are only being written again.
                same = takewhile(bool, map(eq, data, left[position:]))
                torn = data[: max(random.randrange(len(data)), sum(same))]
                # The new size can reach the disk without the bytes.
                _change(left, position, random.choice((torn, torn.ljust(len(data), b"\0"))))
        return _Contents(left)


class _Directory:
    def __init__(self) -> None:
        self.cached: dict[str, _Node] = {}
        self.stored: dict[str, _Node] = {}


_Node: TypeAlias = _Contents | _Directory
_Link: TypeAlias = tuple[_Directory, str, _Node | None]


def _set_entry(entries: dict[str, _Node], name: str, node: _Node | None) -> None:
    if node is None:
        entries.pop(name, None)
    else:
        entries[name] = node


class SimulatedFile(File):
    def __init__(self, disk: "SimulatedDisk", path: str, contents: _Contents) -> None:
        self._disk = disk
        self._path = path
        self._contents = contents

    def _begin(self, operation: str) -> None:
        if self not in self._disk.open_files:
            raise _error(errno.EBADF, self._path)
        self._disk.begin(operation, self._path)

    def _shorten(self, size: int) -> int:
        random = self._disk.random
        return random.randint(1, size) if size and random.random() < _SHORT_CHANCE else size

    def read_some(self, position: int, size: int) -> bytes:
        self._begin("read")
        return bytes(self._contents.cached[position : position + self._shorten(size)])

    def write_some(self, position: int, data: Buffer) -> int:
        self._begin("write")
        size = self._shorten(len(data))
        if size and self._disk.free_bytes is not None:
            room = max(0, len(self._contents.cached) - position)
            size = min(size, room + self._disk.free_bytes)
            if not size:
                raise _error(errno.ENOSPC, self._path)
            self._disk.free_bytes -= max(0, size - room)
        if size:
            self._contents.change(position, bytes(data[:size]))
        return size

    def size(self) -> int:
        return len(self._contents.cached)

    def truncate(self, size: int) -> None:
        _guard_log_data(self._path)
        self._begin("truncate")
        self._contents.change(size, None)

    def sync(self) -> None:
        contents = self._contents
        try:
            self._begin("sync")
        except OSError:
            # As on Linux: the pages count as clean now, so a retry succeeds and stores nothing.
            contents.unsynced.clear()
            raise
        for position, data in contents.unsynced:
            _change(contents.stored, position, data)
        contents.unsynced.clear()

    def close(self) -> None:
        self._disk.open_files.discard(self)


class _MountedOnWindows(WindowsDisk):
    """A test can reach `kill`, `free_bytes` and the like through the disk that a broker holds."""

    def __getattr__(self, name: str):
        return getattr(self.inner, name)

    def __setattr__(self, name: str, value) -> None:
        object.__setattr__(self.inner if name in ("before_io", "free_bytes") else self, name, value)


class SimulatedDisk(Disk):
    def __init__(
        self, random: Random, *, descriptor_limit: int = 1024, windows: bool = False
    ) -> None:
        self.random = random
        self.windows = windows or windows_rules.EVERYWHERE
        self.descriptor_limit = descriptor_limit
        self.free_bytes: int | None = None
        """What files may still grow by before writes get ENOSPC; None is no limit."""
        self.before_io: Callable[[str, str], None] | None = None
        """Called with each operation's name and path before it happens; may raise."""
        self.open_files: set[SimulatedFile] = set()
        self._root = _Directory()
        self._unsynced: list[tuple[_Link, ...]] = []
        self._locks: dict[str, object] = {}
        self._failures: list[tuple[str, str, int]] = []

    def mount(self) -> Disk:
        """The disk as one run of a broker uses it."""
        return _MountedOnWindows(self) if self.windows else self

    def fail_once(self, operation: str, code: int = errno.EIO, *, path: str = "") -> None:
        """Fails the next such operation whose path contains `path`.

        Operations are open, create, read, write, truncate, sync, make_directory, rename, link,
        remove and sync_directory.
        """
        self._failures.append((operation, path, code))

    def begin(self, operation: str, path: str) -> None:
        if self.before_io:
            self.before_io(operation, path)
        for failure in self._failures:
            if failure[0] == operation and failure[1] in path:
                self._failures.remove(failure)
                raise _error(failure[2], path)

    def kill(self) -> None:
        """Ends the process that uses the disk: files close and locks go, the cache stays."""
        self.open_files.clear()
        self._locks.clear()

    def power_cut(self) -> None:
        self.kill()
        self._root = self.after_power_cut(self.random)._root
        self._unsynced.clear()

    def after_power_cut(self, random: Random) -> "SimulatedDisk":
        """A new disk with what a power cut now might leave. This one goes on undisturbed."""
        keep_chance = random.choice((0.0, 0.5, 0.5, 0.9))
        entries: dict[_Directory, dict[str, _Node]] = {}
        dropped: set[tuple[_Directory, str]] = set()
        for links in self._unsynced:
            names = {link[:2] for link in links}
            if random.random() >= keep_chance or names & dropped:
                dropped |= names
            else:
                for directory, name, node in links:
                    _set_entry(entries.setdefault(directory, dict(directory.stored)), name, node)

        def copy(directory: _Directory) -> _Directory:
            left = _Directory()
            for name, node in entries.get(directory, directory.stored).items():
                left.cached[name] = left.stored[name] = (
                    copy(node)
                    if isinstance(node, _Directory)
                    else node.after_power_cut(random, keep_chance)
                )
            return left

        disk = SimulatedDisk(random, descriptor_limit=self.descriptor_limit, windows=self.windows)
        disk._root = copy(self._root)
        return disk

    def _resolve(self, path: str) -> str:
        """The path as POSIX would write it, on any system, and spelt as it is stored."""
        plain = windows_rules.plain(path)
        if not self.windows:
            return plain
        windows_rules.check_names(path)
        node: _Node | None = self._root
        resolved = ""
        for name in filter(None, plain.split("/")):
            entries = node.cached if isinstance(node, _Directory) else {}
            if name not in entries:
                name = next((each for each in entries if each.lower() == name.lower()), name)
            node, resolved = entries.get(name), f"{resolved}/{name}"
        return resolved or "/"

    def _refuse_if_open(self, path: str) -> None:
        """Windows's rule for a file that is to lose its name, and for all in a directory."""
        if self.windows:
            held = [*self._locks, *(file._path for file in self.open_files)]
            if any(f"{each}/".startswith(f"{path}/") for each in held):
                raise _error(errno.EACCES, path)

    def _find(self, path: str) -> _Node:
        node: _Node = self._root
        for name in filter(None, path.split("/")):
            if not isinstance(node, _Directory):
                raise _error(errno.ENOTDIR, path)
            if name not in node.cached:
                raise _error(errno.ENOENT, path)
            node = node.cached[name]
        return node

    def _directory(self, path: str) -> _Directory:
        node = self._find(path)
        if not isinstance(node, _Directory):
            raise _error(errno.ENOTDIR, path)
        return node

    def _contents(self, path: str) -> _Contents:
        node = self._find(path)
        if not isinstance(node, _Contents):
            raise _error(errno.EISDIR, path)
        return node

    def _link(self, *changes: tuple[str, _Node | None]) -> None:
        """Changes directory entries, atomically."""
        links = tuple(
            (self._directory(os.path.dirname(path)), os.path.basename(path), node)
            for path, node in changes
        )
        for directory, name, node in links:
            _set_entry(directory.cached, name, node)
        self._unsynced.append(links)

    def open(
        self, path: str, *, create: bool = False, writable: bool = True, private: bool = False
    ) -> File:
        path = self._resolve(path)
        self.begin("open", path)
        if len(self.open_files) >= self.descriptor_limit:
            raise _error(errno.EMFILE, path)
        if create and not self._exists(path):
            self.begin("create", path)
            self._link((path, _Contents()))
        file = SimulatedFile(self, path, self._contents(path))
        self.open_files.add(file)
        return file

    def exists(self, path: str) -> bool:
        try:
            return self._exists(self._resolve(path))
        except OSError:
            return False

    def _exists(self, path: str) -> bool:
        try:
            self._find(path)
        except OSError:
            return False
        return True

    def size(self, path: str) -> int:
        return len(self._contents(self._resolve(path)).cached)

    def list_directory(self, path: str) -> list[str]:
        return sorted(self._directory(self._resolve(path)).cached)

    def make_directory(self, path: str) -> None:
        path = self._resolve(path)
        self.begin("make_directory", path)
        if self._exists(path):
            raise _error(errno.EEXIST, path)
        if self.free_bytes == 0:
            raise _error(errno.ENOSPC, path)
        self._link((path, _Directory()))

    def rename(self, source: str, target: str) -> None:
        source, target = self._resolve(source), self._resolve(target)
        _guard_log_data(source)
        self.begin("rename", source)
        if self._exists(target):
            _guard_log_data(target)
            self._contents(target)
        self._refuse_if_open(source)
        self._refuse_if_open(target)
        self._link((source, None), (target, self._find(source)))

    def link(self, source: str, target: str) -> None:
        source, target = self._resolve(source), self._resolve(target)
        self.begin("link", source)
        if self._exists(target):
            raise _error(errno.EEXIST, target)
        self._link((target, self._contents(source)))

    def remove(self, path: str) -> None:
        path = self._resolve(path)
        _guard_log_data(path)
        self.begin("remove", path)
        self._contents(path)
        self._refuse_if_open(path)
        self._link((path, None))

    def remove_tree(self, path: str) -> None:
        given, path = path, self._resolve(path)
        for name, node in sorted(self._directory(path).cached.items()):
            remove = self.remove_tree if isinstance(node, _Directory) else self.remove
            remove(os.path.join(given, name))
        _guard_log_data(path)
        self.begin("remove", path)
        self._link((path, None))

    def sync_directory(self, path: str) -> None:
        path = self._resolve(path)
        self.begin("sync_directory", path)
        synced = self._directory(path)
        waiting, self._unsynced = self._unsynced, []
        for links in waiting:
            if any(link[0] is synced for link in links):
                for directory, name, node in links:
                    _set_entry(directory.stored, name, node)
            else:
                self._unsynced.append(links)

    def lock(self, path: str) -> Callable[[], None]:
        given, path = path, self._resolve(path)
        if path in self._locks:
            raise _error(errno.EAGAIN, path)
        self.open(given, create=True).close()
        holder = self._locks[path] = object()

        def unlock() -> None:
            if self._locks.get(path) is holder:
                del self._locks[path]

        return unlock

    def space(self, path: str) -> tuple[int, int]:
        return _VOLUME_BYTES, _VOLUME_BYTES if self.free_bytes is None else self.free_bytes
