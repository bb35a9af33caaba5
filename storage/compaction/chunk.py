"""Runs of batches, opened up for the compiled loops: decompressed, with every key located."""

import time
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import TypeVar

from ...protocol.compression import Buffer, decompress
from ...protocol.records import CODEC_MASK, HEADER_SIZE, TRANSACTIONAL, read_header
from ...protocol.walk import column, locate_keys
from .batch_table import BatchTable

T = TypeVar("T")

_EXPANDED_BYTES = 2 << 20
# Each takes objects of ten times a marker's size, and a cleaned log can be all markers.
_MOST_TRANSACTIONAL = 200
_STEPS_WITH_GIL = 200


def give_way() -> None:
    """Offers the GIL and the core. The event loop would else wait 5 ms for the one, and a whole
    time slice for the other whenever the system wakes it on this thread's core.

    A low priority would not do: on a busy machine this thread would be left holding the GIL.
    """
    time.sleep(0)


def politely(items: Iterable[T]) -> Iterator[T]:
    for step, item in enumerate(items, 1):
        yield item
        if step % _STEPS_WITH_GIL == 0:
            give_way()


class AbortedRanges:
    """Answers whether a transactional batch was aborted."""

    def __init__(self, aborted: Iterable[tuple[int, int, int]]) -> None:
        """Takes producer id, first offset and marker's offset, in the order of the log."""
        self._edges: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))
        for producer_id, first_offset, last_offset in aborted:
            self._edges[producer_id].extend((first_offset, last_offset))

    def holds(self, producer_id: int, offset: int) -> bool:
        return bisect_right(self._edges.get(producer_id, ()), offset) % 2 == 1


class Chunk:
    """Markers and aborted batches count as holding no record, so their keys match nothing."""

    def __init__(
        self, table: BatchTable, aborted: AbortedRanges, expanded: list[Buffer] | None = None
    ) -> None:
        self.table = table
        self.records: Buffer
        if expanded is None:
            self.records, self.starts, self.ends = (
                table.data,
                table.record_starts(),
                table.bounds[1:],
            )
        else:
            bounds = column(len(table) + 1)
            for row, end in enumerate(accumulate(map(len, expanded)), 1):
                bounds[row] = end
            self.records, self.starts, self.ends = b"".join(expanded), bounds[:-1], bounds[1:]

        self.counts = column(len(table))
        self.counts[:] = table.counts
        self.transactional = []
        for row in politely(table.rows_with(TRANSACTIONAL)):
            header = read_header(table.data, table.bounds[row])
            self.transactional.append((row, header))
            if header.is_control or aborted.holds(header.producer_id, header.base_offset):
                self.counts[row] = 0

        self.offsets, self.key_starts, self.key_sizes, self.value_sizes = locate_keys(
            self.records, self.starts, self.ends, self.counts, table.base_offsets
        )

    def records_of(self, row: int) -> memoryview:
        return memoryview(self.records)[self.starts[row] : self.ends[row]]


def open_chunks(table: BatchTable, aborted: AbortedRanges) -> Iterator[Chunk]:
    """Cuts the batches into runs that expand to little more than their largest does."""
    if len(table.rows_with(TRANSACTIONAL)) > _MOST_TRANSACTIONAL:
        for start in range(0, len(table), _MOST_TRANSACTIONAL):
            end = table.bounds[min(start + _MOST_TRANSACTIONAL, len(table))]
            yield from open_chunks(BatchTable(table.data[table.bounds[start] : end]), aborted)
        return
    if not table.rows_with(CODEC_MASK):
        yield Chunk(table, aborted)
        return
    expanded: list[Buffer] = []
    start = size = 0
    for row in politely(range(len(table))):
        codec = table.attributes[row] & CODEC_MASK
        expanded.append(decompress(codec, table.batch(row)[HEADER_SIZE:]))
        size += len(expanded[-1])
        if size >= _EXPANDED_BYTES or row == len(table) - 1:
            end = table.bounds[row + 1]
            run = table if len(expanded) == len(table) else BatchTable(table.data[start:end])
            yield Chunk(run, aborted, expanded)
            expanded, start, size = [], end, 0
