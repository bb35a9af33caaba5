# cython: boundscheck=True, wraparound=False, auto_pickle=False
# mypy: allow-untyped-decorators, no-warn-return-any
# mypy: disable-error-code="import-untyped, valid-type"
"""Writes records in the layout that `walk.py` reads. Like it, this is compiled where it can be."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import cython

if TYPE_CHECKING:
    from .records import Record


@cython.cfunc
@cython.exceptval(-1, check=False)
def _put_bits(out: bytearray, bits: cython.ulonglong) -> cython.int:
    while bits > 0x7F:
        out.append(bits & 0x7F | 0x80)
        bits >>= 7
    out.append(bits)
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def _put_count(out: bytearray, count: cython.Py_ssize_t) -> cython.int:
    return _put_bits(out, count << 1)


@cython.cfunc
@cython.exceptval(-1, check=False)
def _put_field(out: bytearray, data: bytes | bytearray | memoryview | None) -> cython.int:
    if data is None:
        return _put_bits(out, 1)  # A length of -1.
    _put_count(out, len(data))
    out += data
    return 0


def pack_records(records: Iterable[Record], timestamp: int) -> tuple[bytearray, list[int]]:
    """The records numbered from 0, and their timestamps: `timestamp` for those with none."""
    body = bytearray()
    times: list[int] = []
    for record in records:
        time = timestamp if record.timestamp == -1 else record.timestamp
        times.append(time)
        delta = time - times[0]
        out = bytearray()
        out.append(0)  # Attributes.
        _put_bits(out, (delta << 1 ^ delta >> 63) & 0xFFFFFFFFFFFFFFFF if delta else 0)
        _put_count(out, len(times) - 1)
        _put_field(out, record.key)
        _put_field(out, record.value)
        _put_count(out, len(record.headers))
        for name, value in record.headers:
            _put_field(out, name.encode())
            _put_field(out, value)
        _put_field(body, out)
    return body, times
