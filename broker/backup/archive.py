"""A backup's file: a tar archive of the data directory, between a header and checksums."""

import hashlib
import io
import os
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from ...storage.disk.real import RealDisk
from ..cluster.local_store import FILE_NAME as METADATA_FILE
from . import BackupError
from .contents import BackupContents

#: Is told of each number of bytes that has been copied.
Progress = Callable[[int], object]

VERSION = 1
HEADER, CHECKSUMS, DATA = "klamm-backup.json", "sha256.json", "data/"
CHUNK_BYTES = 1 << 20
PRIVATE = 0o600
DIRECTORY = "directory"  # in place of a checksum


class ArchiveHeader(msgspec.Struct):
    version: int
    made_at: int
    """In seconds since the Unix epoch."""


class Summed:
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
        with create(unfinished, PRIVATE) as file:
            yield file
        disk.sync_file(str(unfinished))
        _refuse_existing(path)
        unfinished.rename(path)
        disk.sync_directory(str(path.parent))


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise BackupError(f"{str(path)!r} exists already. Give the archive another name.")


def create(path: Path, mode: int) -> IO[bytes]:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def write(target: IO[bytes], root: Path, contents: BackupContents, progress: Progress) -> None:
    checksums, now = {}, int(time.time())

    def add(name: str, file: IO[bytes], size: int, mode: int = PRIVATE) -> str:
        member, summed = tarfile.TarInfo(name), Summed(file, progress)
        member.size, member.mode, member.mtime = size, mode, now
        archive.addfile(member, summed)
        return summed.sum.hexdigest()

    def add_bytes(name: str, data: bytes, mode: int = PRIVATE) -> str:
        return add(name, io.BytesIO(data), len(data), mode)

    with tarfile.TarFile(fileobj=target, mode="w", copybufsize=CHUNK_BYTES) as archive:
        add_bytes(HEADER, msgspec.json.encode(ArchiveHeader(VERSION, now)))
        checksums[DATA + METADATA_FILE] = add_bytes(DATA + METADATA_FILE, contents.metadata)
        for item in contents.items:
            name = DATA + item.name
            if item.source is None:
                member = tarfile.TarInfo(name)
                member.type, member.mode, member.mtime = tarfile.DIRTYPE, 0o755, now
                archive.addfile(member)
                checksums[name] = DIRECTORY
                continue
            with (root / item.source).open("rb") as file:
                mode = os.fstat(file.fileno()).st_mode & 0o666
                if item.may_change:
                    checksums[name] = add_bytes(name, file.read(), mode)
                else:
                    checksums[name] = add(name, file, item.size, mode)
        add_bytes(CHECKSUMS, msgspec.json.encode(checksums))
