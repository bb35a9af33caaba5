"""Reading segments as the next start will have them: with what the journal holds written back."""

import errno
import os

from ..disk import Buffer, Disk, File
from ..identity import IDENTITY_FILE
from ..journal.frames import Piece
from ..journal.replay import by_segment, ids_in_use, read_journal


class JournaledSegments:
    """Changes nothing on the disk."""

    def __init__(self, disk: Disk, data_dir: str) -> None:
        data_dir = os.path.abspath(data_dir)
        is_data_dir = disk.exists(os.path.join(data_dir, IDENTITY_FILE))
        ids = ids_in_use(disk.list_directory(data_dir)) if is_data_dir else []
        pieces, self.fault = read_journal(disk, data_dir, ids)
        self._disk = disk
        self._runs = {
            path: runs
            for each in pieces.values()
            for path, runs in by_segment(disk, data_dir, each)
        }

    def open(self, path: str) -> File:
        file, runs = self._disk.open(path, writable=False), self._runs.get(os.path.abspath(path))
        return _Replayed(file, runs) if runs else file


class _Replayed(File):
    def __init__(self, file: File, runs: list[Piece]) -> None:
        self._file = file
        self._runs = runs

    def read_some(self, position: int, size: int) -> bytes:
        for run in self._runs:
            if position < run.position:
                return self._file.read_some(position, min(size, run.position - position))
            if (start := position - run.position) < len(run.data):
                return bytes(run.data[start : start + size])
        return self._file.read_some(position, size)

    def size(self) -> int:
        return max(self._file.size(), self._runs[-1].position + len(self._runs[-1].data))

    def write_some(self, position: int, data: Buffer) -> int:
        raise OSError(errno.EBADF, "It is open only for reading")

    def truncate(self, size: int) -> None:
        raise OSError(errno.EBADF, "It is open only for reading")

    def sync(self) -> None:
        pass

    def close(self) -> None:
        self._file.close()
