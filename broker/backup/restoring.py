"""Verifying an archive while unpacking it into a new data directory."""

import os
import shutil
import tarfile
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import msgspec

from ...storage.data_dir import RESTORING_MARK, lock_directory
from ...storage.disk.real import RealDisk
from . import BackupError
from .archive import (
    CHECKSUMS,
    CHUNK_BYTES,
    DATA,
    DIRECTORY,
    HEADER,
    PRIVATE,
    VERSION,
    ArchiveHeader,
    Progress,
    Summed,
    create,
)

_MAY_BE_THERE = {".lock", "lost+found"}


def restore(path: Path, root: Path, progress: Progress) -> ArchiveHeader:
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


def _extract(source: IO[bytes], root: Path, progress: Progress) -> ArchiveHeader:
    """Raises TarError for whatever is not as `archive.write` left it."""
    disk, found, folders = RealDisk(), {}, [root]
    header = expected = None
    with tarfile.open(fileobj=Summed(source, progress), mode="r|*") as archive:  # type: ignore[call-overload]
        for member in archive:
            file = archive.extractfile(member) if member.isreg() else None
            if header is None:
                header = _read_header(member.name, file)
            elif member.name == CHECKSUMS and file:
                expected = msgspec.json.decode(file.read(), type=dict[str, str])
            elif member.isdir():
                folders.append(_place(root, member.name))
                folders[-1].mkdir()
                found[member.name] = DIRECTORY
            elif file:
                path, summed = _place(root, member.name), Summed(file, lambda _: None)
                with create(path, member.mode & 0o666 | PRIVATE) as copy:
                    shutil.copyfileobj(summed, copy, CHUNK_BYTES)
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


def _read_header(name: str, file: IO[bytes] | None) -> ArchiveHeader:
    if name != HEADER or file is None:
        raise tarfile.TarError(f"it does not begin with {HEADER}")
    header = msgspec.json.decode(file.read(), type=ArchiveHeader)
    if header.version != VERSION:
        raise BackupError(f"The archive has version {header.version}: upgrade Klamm.")
    return header


def _place(root: Path, name: str) -> Path:
    path = Path(os.path.abspath(root / name.removeprefix(DATA)))
    if not name.startswith(DATA) or root not in path.parents:
        raise tarfile.TarError(f"{name!r} lies outside the data directory")
    return path
