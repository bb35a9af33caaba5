# cython: boundscheck=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: allow-untyped-decorators, no-warn-return-any
# mypy: disable-error-code="import-untyped, valid-type"
"""The latest offset of each key, in bounded memory. Compiled, like `protocol.walk`.

Keys are kept whole, so no collision of digests can ever drop a record. The tables are anonymous
mappings: pages cost nothing until they are touched, which happens without the GIL.
"""

from __future__ import annotations

from mmap import mmap
from typing import TYPE_CHECKING

import cython

from ...protocol.walk import column

if TYPE_CHECKING:
    from .chunk import Chunk

# Two slots of 4 bytes, an offset and the end of the key.
_BYTES_PER_ENTRY = 24
_MAX_ENTRIES = 1 << 29
_ALL_BITS = cython.declare(cython.ulonglong, 0xFFFFFFFFFFFFFFFF)
_MULTIPLIER = cython.declare(cython.ulonglong, 0x9E3779B97F4A7C15)
# Differs between processes, so that keys cannot be picked to collide. No result depends on it.
_SEED = cython.declare(cython.ulonglong, abs(hash(__name__)))


@cython.final
@cython.cclass
class KeyMap:
    """An open-addressed hash table. Entries count from 1, and 0 is an empty slot."""

    slots: cython.int[::1]
    latest: cython.longlong[::1]
    key_ends: cython.longlong[::1]
    keys: cython.uchar[::1]
    entries: cython.Py_ssize_t
    capacity: cython.Py_ssize_t
    data: cython.const[cython.uchar][::1]  # where the keys that are asked about lie
    from_offset: cython.longlong
    # A bit for each offset from there on, as far as they fit. Looking a key up misses the
    # processor's cache three times; reading these in order does not.
    superseded: cython.uchar[::1]
    touched: cython.longlong

    def __init__(self, budget: int, from_offset: int, below: int) -> None:
        """For the records from one offset up to another."""
        span = below - from_offset
        capacity = max(1, min(span, budget // 2 // _BYTES_PER_ENTRY, _MAX_ENTRIES))
        bitmap_bytes = min(span // 8, budget // 64) + 1
        self.capacity = capacity
        self.entries = 0
        self.from_offset = from_offset
        self.superseded = memoryview(mmap(-1, bitmap_bytes))
        self.slots = memoryview(mmap(-1, 4 * (2 * capacity + 1))).cast("i")
        self.latest = memoryview(mmap(-1, 8 * (capacity + 1))).cast("q")
        self.key_ends = memoryview(mmap(-1, 8 * (capacity + 1))).cast("q")
        key_bytes = budget - capacity * _BYTES_PER_ENTRY - bitmap_bytes
        self.keys = memoryview(mmap(-1, max(1, key_bytes)))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _home(self, start: cython.Py_ssize_t, size: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """The slot where the search for a key begins."""
        mixed: cython.ulonglong = _SEED
        at: cython.Py_ssize_t
        for at in range(start, start + size):
            mixed = (mixed ^ self.data[at]) * _MULTIPLIER & _ALL_BITS
            mixed ^= mixed >> 32
        count: cython.ulonglong = len(self.slots)
        return (mixed >> 32) * count >> 32

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _slot(
        self, slot: cython.Py_ssize_t, start: cython.Py_ssize_t, size: cython.Py_ssize_t
    ) -> cython.Py_ssize_t:
        """The slot that holds this key, or else the empty one where it belongs."""
        known: cython.Py_ssize_t
        at: cython.Py_ssize_t
        while self.slots[slot]:
            known = self.key_ends[self.slots[slot] - 1]
            if self.key_ends[self.slots[slot]] - known == size:
                at = 0
                while at < size and self.keys[known + at] == self.data[start + at]:
                    at += 1
                if at == size:
                    break
            slot = slot + 1 if slot + 1 < len(self.slots) else 0
        return slot

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _preload(self, homes: cython.longlong[::1]) -> cython.int:
        """Brings what the searches will read into the cache. Here the misses overlap."""
        total: cython.longlong = 0
        row: cython.Py_ssize_t
        entry: cython.int
        for row in range(len(homes)):
            total += self.slots[homes[row]]
        for row in range(len(homes)):
            entry = self.slots[homes[row]]
            total ^= self.key_ends[entry] ^ self.latest[entry]
        for row in range(len(homes)):
            total ^= self.keys[max(self.key_ends[self.slots[homes[row]]] - 1, 0)]
        self.touched = total  # Or the compiler would drop the loops.
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _is_superseded(
        self, offset: cython.longlong, start: cython.Py_ssize_t, size: cython.Py_ssize_t
    ) -> cython.int:
        bit: cython.longlong = offset - self.from_offset
        if 0 <= bit < 8 * len(self.superseded):
            return self.superseded[bit >> 3] >> (bit & 7) & 1
        # An unknown key leads to entry 0, whose offset of 0 supersedes nothing.
        return offset < self.latest[self.slots[self._slot(self._home(start, size), start, size)]]

    def add(self, chunk: Chunk) -> int | None:
        """Notes a chunk's keys. If the map fills up, returns the first offset left out."""
        self.data = chunk.records
        if not self.entries and len(self.keys) < len(self.data):
            # However small the budget, a pass takes in one key and so makes progress.
            self.keys = memoryview(mmap(-1, len(self.data)))
        offsets: cython.longlong[::1] = chunk.offsets
        starts: cython.longlong[::1] = chunk.key_starts
        sizes: cython.longlong[::1] = chunk.key_sizes
        row: cython.Py_ssize_t
        slot: cython.Py_ssize_t
        end: cython.Py_ssize_t
        at: cython.Py_ssize_t
        bit: cython.longlong
        homes: cython.longlong[::1] = column(len(offsets))
        left_out: cython.longlong = -1
        with cython.nogil:
            for row in range(len(offsets)):
                homes[row] = self._home(starts[row], sizes[row])
            self._preload(homes)
            for row in range(len(offsets)):
                if sizes[row] < 0 or offsets[row] < self.from_offset:
                    continue
                slot = self._slot(homes[row], starts[row], sizes[row])
                if self.slots[slot]:
                    bit = self.latest[self.slots[slot]] - self.from_offset
                    if bit < 8 * len(self.superseded):
                        self.superseded[bit >> 3] |= 1 << (bit & 7)
                else:
                    end = self.key_ends[self.entries]
                    if self.entries == self.capacity or end + sizes[row] > len(self.keys):
                        left_out = offsets[row]
                        break
                    for at in range(sizes[row]):
                        self.keys[end + at] = self.data[starts[row] + at]
                    self.entries += 1
                    self.key_ends[self.entries] = end + sizes[row]
                    self.slots[slot] = self.entries
                self.latest[self.slots[slot]] = offsets[row]
        return None if left_out < 0 else left_out

    def judge(
        self, chunk: Chunk, below: cython.longlong, expired: cython.uchar[::1]
    ) -> tuple[bytearray, list[tuple[int, bytearray, bool]]]:
        """Decides on the records under offset `below`; the rest stay. A batch's byte in `expired`
        says that its tombstones go.

        Returns a byte for each batch, set if any record stays. Those batches that also lose a
        record or keep a tombstone are listed: row, a byte for each record, and whether it does.
        """
        self.data = chunk.records
        counts: cython.longlong[::1] = chunk.counts
        offsets: cython.longlong[::1] = chunk.offsets
        starts: cython.longlong[::1] = chunk.key_starts
        sizes: cython.longlong[::1] = chunk.key_sizes
        value_sizes: cython.longlong[::1] = chunk.value_sizes
        record_flags, batch_flags = bytearray(len(offsets)), bytearray(len(counts))
        keep: cython.uchar[::1] = record_flags
        wanted: cython.uchar[::1] = batch_flags
        thinned: cython.uchar[::1] = bytearray(len(counts))
        tombstones: cython.uchar[::1] = bytearray(len(counts))
        batch: cython.Py_ssize_t
        row: cython.Py_ssize_t
        end: cython.Py_ssize_t = 0
        with cython.nogil:
            for batch in range(len(counts)):
                end += counts[batch]
                for row in range(end - counts[batch], end):
                    if offsets[row] < below:
                        if (
                            sizes[row] < 0
                            or (value_sizes[row] < 0 and expired[batch])
                            or self._is_superseded(offsets[row], starts[row], sizes[row])
                        ):
                            thinned[batch] = 1
                            continue
                        if value_sizes[row] < 0:
                            tombstones[batch] = 1
                    keep[row] = wanted[batch] = 1
        listed = []
        end = 0
        for batch in range(len(counts)):
            end += counts[batch]
            if wanted[batch] and (thinned[batch] or tombstones[batch]):
                flags = record_flags[end - counts[batch] : end]
                listed.append((batch, flags, tombstones[batch] != 0))
        return batch_flags, listed
