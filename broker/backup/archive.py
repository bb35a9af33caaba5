"""A backup's file: a tar archive of the data directory, between a header and checksums."""

import hashlib
import io
import os
import shutil
import tarfile
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec

from ...storage.data_dir import RESTORING_MARK, lock_directory
from ...storage.disk.real import RealDisk
from ..cluster.local_store import FILE_NAME as METADATA_FILE
from . import BackupError
from .contents import Contents

#: Is told of each number of bytes that has been copied.
Progress = Callable[[int], object]

_VERSION = 1
_HEADER, _CHECKSUMS, _DATA = "klamm-backup.json", "sha256.json", "data/"
_CHUNK_BYTES = 1 << 20
_PRIVATE = 0o600
_DIRECTORY = "directory"  # in place of a checksum
_MAY_BE_THERE = {".lock", "lost+found"}


class Header(msgspec.Struct):
    version: int
    made_at: int
    """In seconds since the Unix epoch."""


class _Summed:
    """A file that is checksummed, and reported, as it is read."""

    def __init__(self, file: IO[bytes], progress: Progress) -> None:
        self.sum = hashlib.sha256()
        self._file = file
        self._progress = progress

    def read(self, size: int = -1, /) -> bytes:
        data = self._file.read(size)
        self.sum.update(data)
        self._progress(len(data))
        return data


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """For its owner alone. It gets its name, durably, only if the block ends well."""
    _refuse_existing(path)
    # Windows too makes such a directory private, and the file keeps that when it is moved.
    with tempfile.TemporaryDirectory(prefix=".klamm-unfinished-", dir=path.parent) as folder:
        unfinished, disk = Path(folder, "archive"), RealDisk()
        with _create(unfinished, _PRIVATE) as file:
            yield file
        disk.sync_file(str(unfinished))
        _refuse_existing(path)
        unfinished.rename(path)
        disk.sync_directory(str(path.parent))


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise BackupError(f"{str(path)!r} exists already. Give the archive another name.")


def _create(path: Path, mode: int) -> IO[bytes]:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def write(target: IO[bytes], root: Path, contents: Contents, progress: Progress) -> None:
    checksums, now = {}, int(time.time())

    def add(name: str, file: IO[bytes], size: int, mode: int = _PRIVATE) -> str:
        member, summed = tarfile.TarInfo(name), _Summed(file, progress)
        member.size, member.mode, member.mtime = size, mode, now
        archive.addfile(member, summed)
        return summed.sum.hexdigest()

    def add_bytes(name: str, data: bytes, mode: int = _PRIVATE) -> str:
        return add(name, io.BytesIO(data), len(data), mode)

    with tarfile.TarFile(fileobj=target, mode="w", copybufsize=_CHUNK_BYTES) as archive:
        add_bytes(_HEADER, msgspec.json.encode(Header(_VERSION, now)))
        checksums[_DATA + METADATA_FILE] = add_bytes(_DATA + METADATA_FILE, contents.metadata)
        for item in contents.items:
            name = _DATA + item.name
            if item.source is None:
                member = tarfile.TarInfo(name)
                member.type, member.mode, member.mtime = tarfile.DIRTYPE, 0o755, now
                archive.addfile(member)
                checksums[name] = _DIRECTORY
                continue
            with (root / item.source).open("rb") as file:
                mode = os.fstat(file.fileno()).st_mode & 0o666
                if item.may_change:
                    checksums[name] = add_bytes(name, file.read(), mode)
                else:
                    checksums[name] = add(name, file, item.size, mode)
        add_bytes(_CHECKSUMS, msgspec.json.encode(checksums))


def restore(path: Path, root: Path, progress: Progress) -> Header:
    """Into a new or empty directory. After a failure that is empty again."""
    disk, mark = RealDisk(), root / RESTORING_MARK
    _refuse_used(root)  # Before the lock file is made there.
    with ExitStack() as stack:
        source = stack.enter_context(path.open("rb"))
        stack.callback(lock_directory(disk, str(root), durable=True))
        _refuse_used(root)
        mark.touch()
        disk.sync_directory(str(root))
        try:
            header = _extract(source, root, progress)
        except BaseException as error:
            _empty(root)
            if isinstance(error, tarfile.TarError | msgspec.DecodeError | EOFError | zlib.error):
                raise BackupError(
                    f"{str(path)!r} is damaged, or is no backup of Klamm ({error}). "
                    "Nothing was restored."
                ) from None
            raise
        mark.unlink()
        disk.sync_directory(str(root))
    return header


def _refuse_used(root: Path) -> None:
    with suppress(FileNotFoundError):
        if set(os.listdir(root)) - _MAY_BE_THERE:
            raise BackupError(
                f"{str(root)!r} is not empty, and a restore overwrites nothing. Name a new "
                "directory, or move this one away."
            )


def _empty(root: Path) -> None:
    """The mark goes last."""
    for name in set(os.listdir(root)) - _MAY_BE_THERE - {RESTORING_MARK}:
        (shutil.rmtree if (root / name).is_dir() else os.remove)(root / name)
    (root / RESTORING_MARK).unlink()


def _extract(source: IO[bytes], root: Path, progress: Progress) -> Header:
    """Raises TarError for whatever is not as `write` left it."""
    disk, found, folders = RealDisk(), {}, [root]
    header = expected = None
    with tarfile.open(fileobj=_Summed(source, progress), mode="r|*") as archive:  # type: ignore[call-overload]
        for member in archive:
            file = archive.extractfile(member) if member.isreg() else None
            if header is None:
                header = _read_header(member.name, file)
            elif member.name == _CHECKSUMS and file:
                expected = msgspec.json.decode(file.read(), type=dict[str, str])
            elif member.isdir():
                folders.append(_place(root, member.name))
                folders[-1].mkdir()
                found[member.name] = _DIRECTORY
            elif file:
                path, summed = _place(root, member.name), _Summed(file, lambda _: None)
                with _create(path, member.mode & 0o666 | _PRIVATE) as copy:
                    shutil.copyfileobj(summed, copy, _CHUNK_BYTES)
                disk.sync_file(str(path))
                found[member.name] = summed.sum.hexdigest()
            else:
                raise tarfile.TarError(f"{member.name!r} is neither a file nor a directory")
    if header is None or expected is None:
        raise tarfile.TarError("it ends too soon")
    if wrong := found.items() ^ expected.items():
        raise tarfile.TarError(f"{min(wrong)[0]!r} does not match its checksum")
    for folder in folders:
        disk.sync_directory(str(folder))
    return header


def _read_header(name: str, file: IO[bytes] | None) -> Header:
    if name != _HEADER or file is None:
        raise tarfile.TarError(f"it does not begin with {_HEADER}")
    header = msgspec.json.decode(file.read(), type=Header)
    if header.version != _VERSION:
        raise BackupError(f"The archive has version {header.version}: upgrade Klamm.")
    return header


def _place(root: Path, name: str) -> Path:
    path = Path(os.path.abspath(root / name.removeprefix(_DATA)))
    if not name.startswith(_DATA) or root not in path.parents:
        raise tarfile.TarError(f"{name!r} lies outside the data directory")
    return path
