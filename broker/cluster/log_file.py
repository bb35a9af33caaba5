"""The metadata log in a local file: a snapshot, then entries, each in a checksummed frame.

The file comes into being by an atomic rename, and each entry is synced before the next is written.
So a crash can tear only the last entry, and any other flaw is damage.

Zeros follow the entries. They hold room, so that on a full disk a broker can still start, and a
topic can still be deleted.

It holds SCRAM keys, against which passwords can be guessed, so only its owner may read it.
"""

import logging
import struct
import zlib
from collections.abc import Sequence
from contextlib import closing
from os.path import dirname

from ...storage.disk import TEMPORARY_SUFFIX, Disk, File
from .store import ClusterError

logger = logging.getLogger(__name__)

_MAGIC = b"KLM1"
_HEADER = struct.Struct(">4sIqI")  # magic, checksum of all that follows, index, length
_CHECKED = 8
_RESERVE_BYTES = 64 << 10


class LogFile:
    """Every method blocks and may raise OSError."""

    def __init__(self, disk: Disk, path: str, *, durable: bool) -> None:
        self.path = path
        self.durable = durable
        self._disk = disk
        self._file: File | None = None
        self._size = 0

    @property
    def appendable(self) -> bool:
        """False until the file is known to be whole. `rewrite` makes it so."""
        return self._file is not None

    def load(self) -> tuple[int, bytes, list[bytes]]:
        """The snapshot's index, the snapshot (empty at index 0) and the entries after it."""
        if not self._disk.exists(self.path):
            return 0, b"", []
        data = self._disk.read_file(self.path)
        frames: list[tuple[int, bytes]] = []
        end = 0
        while frame := _read_frame(data, end):
            if frames and frame[0] != frames[-1][0] + 1:
                break
            frames.append(frame)
            end += _HEADER.size + len(frame[1])
        if not frames or _has_frame(data, end):
            raise ClusterError(
                f"{self.path} is damaged at byte {end}. Restore it from a backup; "
                "nothing has been changed."
            )
        if torn := data[end:].rstrip(b"\0"):
            aside = self._disk.unused_path(self.path, ".torn", torn)
            self._disk.replace_file(aside, torn, durable=self.durable, private=True)
            logger.warning("%s ends in an unfinished entry, now kept in %s.", self.path, aside)
        else:
            self._file, self._size = self._disk.open(self.path), end
        if self.durable:
            # After a kill, what was just read may exist only in the page cache.
            with self._disk.syncing_together(), closing(self._disk.open(self.path)) as file:
                file.sync_inherited()
                self._disk.sync_directory(dirname(self.path))
        return *frames[0], [payload for _, payload in frames[1:]]

    def append(self, index: int, entry: bytes) -> None:
        assert self._file is not None
        frame = _frame(index, entry)
        self._reserve(self._file, self._size + len(frame))
        try:
            self._file.write_at(self._size, frame)
            if self.durable:
                self._file.sync()
        except OSError:
            # A second sync could report success for pages that the first one dropped.
            self.close()
            raise
        self._size += len(frame)

    @staticmethod
    def _reserve(file: File, end: int) -> None:
        """Raises, and leaves the file good for a smaller entry, if it cannot reach `end`."""
        size = file.size()
        if size < end + _RESERVE_BYTES // 2:
            try:
                file.write_at(size, bytes(end + _RESERVE_BYTES - size))
            except OSError:
                if file.size() < end:
                    raise

    def rewrite(self, snapshot_index: int, snapshot: bytes, entries: Sequence[bytes]) -> None:
        data = encode_frames(snapshot_index, snapshot, entries)
        temporary = self.path + TEMPORARY_SUFFIX
        try:
            self._disk.replace_file(
                self.path, data + bytes(_RESERVE_BYTES), durable=self.durable, private=True
            )
        except OSError:
            if not self._disk.exists(temporary):
                self.close()  # It may have been replaced. Otherwise it can go on as it is.
            self._disk.discard(temporary)
            raise
        self.close()
        self._file, self._size = self._disk.open(self.path), len(data)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()


def encode_frames(snapshot_index: int, snapshot: bytes, entries: Sequence[bytes]) -> bytes:
    payloads = enumerate([snapshot, *entries], snapshot_index)
    return b"".join(_frame(index, payload) for index, payload in payloads)


def _frame(index: int, payload: bytes) -> bytes:
    checked = _HEADER.pack(_MAGIC, 0, index, len(payload))[_CHECKED:] + payload
    return _MAGIC + zlib.crc32(checked).to_bytes(4) + checked


def _read_frame(data: bytes, start: int) -> tuple[int, bytes] | None:
    if start + _HEADER.size > len(data):
        return None
    magic, checksum, index, length = _HEADER.unpack_from(data, start)
    end = start + _HEADER.size + length
    if magic != _MAGIC or end > len(data) or zlib.crc32(data[start + _CHECKED : end]) != checksum:
        return None
    return index, data[start + _HEADER.size : end]


def _has_frame(data: bytes, start: int) -> bool:
    while (start := data.find(_MAGIC, start)) >= 0:
        if _read_frame(data, start):
            return True
        start += 1
    return False
