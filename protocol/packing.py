# cython: boundscheck=True, wraparound=False, auto_pickle=False
# mypy: allow-untyped-decorators, no-warn-return-any
# mypy: disable-error-code="import-untyped, valid-type"
"""Writes records in the layout that `walk.py` reads. Like it, this is compiled where it can be."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import cython

if TYPE_CHECKING:
    from .record import Record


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
def _bits_size(bits: cython.ulonglong) -> cython.Py_ssize_t:
    size: cython.Py_ssize_t = 1
    while bits > 0x7F:
        bits >>= 7
        size += 1
    return size


@cython.cfunc
@cython.exceptval(-1, check=False)
def _put_field(out: bytearray, data: bytes | bytearray | memoryview | None) -> cython.int:
    if data is None:
        return _put_bits(out, 1)  # A length of -1.
    _put_bits(out, len(data) << 1)
    out += data
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def _field_size(data: bytes | bytearray | memoryview | None) -> cython.Py_ssize_t:
    size: cython.Py_ssize_t = 0 if data is None else len(data)
    return _bits_size(size << 1) + size


@cython.cfunc
def _pack_headers(headers: Sequence[tuple[str, bytes | None]]) -> bytearray:
    out = bytearray()
    for name, value in headers:
        _put_field(out, name.encode())
        _put_field(out, value)
    return out


def pack_records(out: bytearray, records: Iterable[Record], timestamp: int) -> tuple[int, int, int]:
    """Appends the records, numbered from 0. Those with no timestamp get `timestamp`.

    Returns their count, their first timestamp and their latest.
    """
    count: cython.Py_ssize_t = 0
    size: cython.Py_ssize_t
    header_count: cython.Py_ssize_t
    time_bits: cython.ulonglong
    first = latest = timestamp
    for record in records:
        time = record.timestamp
        if time == -1:
            time = timestamp
        if not count:
            first = latest = time
        time_bits = 0
        if time is not first:
            delta, latest = time - first, max(time, latest)
            time_bits = (delta << 1 ^ delta >> 63) & 0xFFFFFFFFFFFFFFFF
        key, value, headers = record.key, record.value, record.headers
        header_count = len(headers)
        size = 1 + _bits_size(time_bits) + _bits_size(count << 1)
        size += _field_size(key) + _field_size(value) + _bits_size(header_count << 1)
        if header_count:
            packed_headers = _pack_headers(headers)
            size += len(packed_headers)
        _put_bits(out, size << 1)
        out.append(0)  # Attributes.
        _put_bits(out, time_bits)
        _put_bits(out, count << 1)
        _put_field(out, key)
        _put_field(out, value)
        _put_bits(out, header_count << 1)
        if header_count:
            out += packed_headers
        count += 1
    return count, first, latest
