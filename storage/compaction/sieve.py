"""What compaction keeps of each batch.

A record goes when a later one has its key, or its transaction was aborted. Tombstones, and markers
whose data is gone, take two cleanings (KIP-534): the first writes a delete horizon into the batch,
and one after that time drops them.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress

from ...protocol.records import (
    CODEC_MASK,
    DELETE_HORIZON,
    BatchHeader,
    Buffer,
    assemble,
    read_header,
)
from ...protocol.walk import Walk
from .chunk import Chunk, politely
from .keys import KeyMap

_LONG_MAX = (1 << 63) - 1


class Sieve:
    """Sifts a log's chunks, in order and from its start."""

    def __init__(
        self,
        keys: KeyMap,
        *,
        mapped_below: int,
        delete_below: int,
        now: int,
        delete_retention_ms: int,
        last_batches: Iterable[int],
        marker_epochs: Mapping[int, int],
    ) -> None:
        """A live producer's state must be there for a replica to rebuild. So the batches that end
        at `last_batches` stay, if only emptied, and so do the markers of the producers and epochs
        in `marker_epochs`, which have written no data."""
        self._keys = keys
        self._mapped_below = mapped_below
        self._delete_below = delete_below
        self._now = now
        self._new_horizon = min(now + delete_retention_ms, _LONG_MAX)
        self._last_batches = sorted(last_batches)
        self._marker_epochs = marker_epochs
        self._awaiting_marker: set[int] = set()
        # When all that was kept only for its delete horizon can go: the time, and the
        # `delete_below` that it takes.
        self.revisit: tuple[int, int] | None = None

    def sift(self, chunk: Chunk) -> Iterator[Buffer]:
        """The batches that stand for this chunk's in the cleaned log."""
        table = chunk.table
        expired = bytearray(len(table))
        for row in politely(table.rows_with(DELETE_HORIZON)):
            expired[row] = self._has_expired(read_header(table.batch(row)))
        wanted, listed = self._keys.judge(chunk, self._mapped_below, expired)

        for row, header in politely(chunk.transactional):
            if not header.is_control:
                self._awaiting_marker.add(header.producer_id)
            elif self._needs_marker(header):
                wanted[row] = True
            elif header.count and not expired[row]:
                wanted[row] = True
                listed.append((row, bytearray(b"\1" * header.count), True))

        replacements = {}
        for row, keep, awaits_horizon in politely(listed):
            header = read_header(table.batch(row))
            horizon = header.delete_horizon
            if awaits_horizon:
                horizon = self._new_horizon if horizon is None else horizon
                time, offset = self.revisit or (horizon, 0)
                self.revisit = max(time, horizon), max(offset, header.last_offset + 1)
            if 0 in keep or horizon != header.delete_horizon:
                replacements[row] = _thinned(header, chunk.records_of(row), keep, horizon)

        first = bisect_left(self._last_batches, table.base_offsets[0])
        end = bisect_left(self._last_batches, table.last_offsets[-1] + 1)
        for offset in politely(self._last_batches[first:end]):
            row = bisect_left(table.last_offsets, offset)
            if table.last_offsets[row] == offset and not wanted[row]:
                replacements[row] = _emptied(read_header(table.batch(row)))
                wanted[row] = True

        for row in politely(compress(range(len(table)), wanted)):
            yield replacements.get(row) or table.batch(row)

    def _has_expired(self, header: BatchHeader) -> bool:
        horizon = header.delete_horizon
        return (
            horizon is not None and horizon <= self._now and header.last_offset < self._delete_below
        )

    def _needs_marker(self, marker: BatchHeader) -> bool:
        # Data that this very cleaning drops still counts: a crash may leave it in place.
        had_data = marker.producer_id in self._awaiting_marker
        self._awaiting_marker.discard(marker.producer_id)
        return had_data or self._marker_epochs.get(marker.producer_id) == marker.producer_epoch


def _thinned(
    header: BatchHeader, records: memoryview, keep: bytearray, horizon: int | None
) -> bytearray:
    """Keeps the first and last offset, and so the producer's sequences, whatever goes."""
    walk = Walk(records, None, header.count, header.base_timestamp)
    if horizon is not None:
        header.attributes |= DELETE_HORIZON
        header.base_timestamp = horizon
    kept = walk.rewrite(keep, header.base_timestamp, False)
    header.count = keep.count(1)
    if not header.has_append_time:
        header.max_timestamp = walk.max_timestamp
    return assemble(header, kept)


def _emptied(header: BatchHeader) -> bytearray:
    header.attributes &= ~(CODEC_MASK | DELETE_HORIZON)
    header.base_timestamp = -1
    header.count = 0
    return assemble(header, b"")
