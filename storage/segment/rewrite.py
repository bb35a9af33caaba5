"""Building the segment that replaces a run of closed ones, for the cleaner.

It is written and synced under another name, then renamed over the first of the run. That rename is
the commit: the new segment ends where the run did, and the others are marked as merged.
"""

from collections.abc import Sequence
from contextlib import suppress

from ...protocol.records import MAGIC, BatchHeader, assemble, read_header
from ..disk import Buffer, File
from ..folder import CLEANED, MERGED, SNAPSHOT, SUMMARY
from ..removal import Reason, ReplacedSegment, remove
from .segment import Segment, number_of

_BUFFER_BYTES = 256 << 10
_SLOW_TO_FREE_BYTES = 16 << 20


def filler(offset: int, leader_epoch: int) -> bytearray:
    """A batch without records that takes up one offset."""
    return assemble(
        BatchHeader(offset, 0, leader_epoch, MAGIC, 0, 0, 0, -1, -1, -1, -1, -1, 0), b""
    )


class Rewrite:
    """Made by `Log.rewrite`; `write` and `seal` in one thread; then `Log.swap` or `abandon`.

    The run must hold under 2**31 bytes and offsets.
    """

    def __init__(self, run: Sequence[Segment], index_interval: int, last_epoch: int) -> None:
        """`last_epoch` is the leader epoch of the run's last offset."""
        self.old = list(run)
        first = run[0]
        self._written_at = max(segment.last_modified for segment in run)
        self.new = Segment(first.folder, first.base_offset, index_interval, self._written_at)
        self.path = first.folder.file(first.base_offset, CLEANED)
        self._last_epoch = last_epoch
        self._disk = first.folder.volume.disk
        self._file: File | None = None
        self._buffer = bytearray()

    def write(self, batch: Buffer) -> None:
        header = read_header(batch)
        self.new.add(header, self._written_at)
        # Without its marker, an entry would hide the producer's later transactions from readers.
        if header.is_control and header.count:
            source = self.old[number_of(self.old, header.base_offset)]
            if aborted := source.aborted.ended_at(header.base_offset):
                self.new.aborted.append(aborted)
        self._buffer += batch
        if len(self._buffer) >= _BUFFER_BYTES:
            self._flush()

    def _flush(self) -> File:
        if self._file is None:
            self._file = self._disk.open(self.path, create=True)
            self._file.truncate(0)
        self._file.write_at(self.new.size - len(self._buffer), self._buffer)
        self._buffer = bytearray()
        # In small steps: one long sync would hold up those that producers are waiting for.
        if self.new.folder.volume.durable:
            self._file.sync()
        return self._file

    def seal(self) -> None:
        if self.new.end_offset < self.old[-1].end_offset:
            self.write(filler(self.old[-1].end_offset - 1, self._last_epoch))
        self._flush().close()
        for segment in self.old[1:]:
            self._disk.write_file(segment.folder.file(segment.base_offset, MERGED), b"")
        # This pass may rely on what earlier ones removed, and on the next segment's name.
        self.new.folder.sync()

    def commit(self, earlier: Sequence[Segment]) -> None:
        """For `Log.swap`, which gives the segments before the run. Raises OSError."""
        old, new, folder = self.old, self.new, self.new.folder
        if old[0].size > _SLOW_TO_FREE_BYTES:
            folder.unlinked.append(self._disk.open(old[0].path))
        self._disk.discard(folder.file(new.base_offset, SUMMARY))
        # Earlier snapshots can hold a transaction open whose marker is about to go.
        for segment in (*earlier, *old):
            self._disk.discard(folder.file(segment.base_offset, SNAPSHOT))
        remove(folder.volume, ReplacedSegment(new.path, self.path), Reason.COMPACTED)
        folder.changes += 1
        for segment in earlier:
            segment.history, segment.snapshot = None, b""
        new.history, new.snapshot = old[-1].history, old[-1].snapshot

    def abandon(self) -> None:
        with suppress(OSError):
            if self._file:
                self._file.close()
                self._disk.discard(self.path)
                for segment in self.old[1:]:
                    self._disk.discard(segment.folder.file(segment.base_offset, MERGED))
