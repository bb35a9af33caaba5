# cython: boundscheck=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: allow-untyped-decorators, no-warn-return-any
# mypy: disable-error-code="import-untyped, valid-type"
"""The headers of a run of batches, as columns. Compiled, like `protocol.walk`.

A log may hold millions of batches of one record, too many for a step of Python each.
"""

from __future__ import annotations

import cython

from ...protocol import records
from ...protocol.checksum import crc32c
from ...protocol.records import Buffer
from ...protocol.walk import column

_HEADER_SIZE = cython.declare(cython.Py_ssize_t, records.HEADER_SIZE)
_PREFIX_SIZE = cython.declare(cython.Py_ssize_t, records.PREFIX_SIZE)
_CRC_FROM = cython.declare(cython.Py_ssize_t, records.CRC_FROM)
_MAGIC = cython.declare(cython.int, records.MAGIC)


@cython.final
@cython.cclass
class _Fields:
    data: cython.const[cython.uchar][::1]

    def __init__(self, data: Buffer) -> None:
        self.data = data

    @cython.cfunc
    @cython.inline
    def read(self, start: cython.Py_ssize_t, width: cython.int) -> cython.longlong:
        """A signed big-endian number."""
        number: cython.longlong = self.data[start]
        if number > 127:
            number -= 256
        at: cython.Py_ssize_t
        for at in range(start + 1, start + width):
            number = number * 256 + self.data[at]
        return number


class BatchTable:
    """The batches at the start of `data` that are whole and sound, with offsets that rise from
    `offset`. `self.data` is just those, and batch `i` is `data[bounds[i]:bounds[i + 1]]`."""

    def __init__(self, data: Buffer, offset: cython.longlong = 0) -> None:
        view = memoryview(data)
        fields: _Fields = _Fields(view)
        size: cython.Py_ssize_t = len(view)
        columns = [column(size // _HEADER_SIZE + 1) for _ in range(5)]
        bounds: cython.longlong[::1] = columns[0]
        base_offsets: cython.longlong[::1] = columns[1]
        last_offsets: cython.longlong[::1] = columns[2]
        attributes: cython.longlong[::1] = columns[3]
        counts: cython.longlong[::1] = columns[4]
        row: cython.Py_ssize_t = 0
        start: cython.Py_ssize_t = 0
        end: cython.Py_ssize_t
        while start + _HEADER_SIZE <= size:
            end = start + _PREFIX_SIZE + fields.read(start + 8, 4)
            if (
                not start + _HEADER_SIZE <= end <= size
                or fields.read(start, 8) < offset
                or fields.read(start + 16, 1) != _MAGIC
                or fields.read(start + 23, 4) < 0
                or fields.read(start + 17, 4) & 0xFFFFFFFF != crc32c(view[start + _CRC_FROM : end])
            ):
                break
            base_offsets[row] = fields.read(start, 8)
            attributes[row] = fields.read(start + 21, 2)
            last_offsets[row] = base_offsets[row] + fields.read(start + 23, 4)
            counts[row] = fields.read(start + 57, 4)
            offset = last_offsets[row] + 1
            row += 1
            bounds[row] = start = end
        self.data = view[:start]
        self.bounds = columns[0][: row + 1]
        self.base_offsets, self.last_offsets, self.attributes, self.counts = [
            each[:row] for each in columns[1:]
        ]

    def __len__(self) -> int:
        return len(self.counts)

    def batch(self, row: int) -> memoryview:
        return self.data[self.bounds[row] : self.bounds[row + 1]]

    def rows_with(self, bits: cython.int) -> list[int]:
        """The batches that have any of these attribute bits."""
        attributes: cython.longlong[::1] = self.attributes
        return [row for row in range(len(attributes)) if attributes[row] & bits]

    def record_starts(self) -> memoryview:
        bounds: cython.longlong[::1] = self.bounds
        result = column(len(self))
        starts: cython.longlong[::1] = result
        row: cython.Py_ssize_t
        for row in range(len(starts)):
            starts[row] = bounds[row] + _HEADER_SIZE
        return result
