# cython: boundscheck=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: allow-untyped-decorators, no-warn-return-any
# mypy: disable-error-code="import-untyped, valid-type"
"""The one parser of records, and the loops over it that must be fast.

This is Cython's pure-Python mode: the build compiles the file, and where there is no C compiler
it runs as it is. Both forms must give the same answers, so arithmetic that may leave 64 bits goes
through `_signed`. Every index is bounds-checked.

A record is: length, attributes (one byte), timestamp delta, offset delta, key, value, header
count, headers. Numbers are zigzag varints; a length of -1 is null.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import cython

from .errors import ErrorCode, KafkaError

if TYPE_CHECKING:
    from .compression import Buffer

# Taking the GIL back can cost milliseconds, so a short walk keeps it.
_UNLOCKED_FROM = cython.declare(cython.Py_ssize_t, 1 << 16)
_MAX_REPORTED = cython.declare(cython.Py_ssize_t, 10_000)
_MOST_HEADERS_BUILT = cython.declare(cython.longlong, 32)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _signed(bits: cython.ulonglong) -> cython.longlong:
    """Wraps around as Java's long does."""
    if cython.compiled:
        return bits
    return (bits + (1 << 63)) % (1 << 64) - (1 << 63)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _refuse(reason: cython.p_const_char) -> cython.int:
    with cython.gil:
        raise KafkaError(ErrorCode.INVALID_RECORD, f"Invalid record: {reason.decode()}.")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _zigzag(number: cython.longlong) -> cython.ulonglong:
    bits: cython.ulonglong = ~number if number < 0 else number
    return bits << 1 | (number < 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _unzigzag(bits: cython.ulonglong) -> cython.longlong:
    half: cython.longlong = bits >> 1
    return ~half if bits & 1 else half


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _varint_size(number: cython.longlong) -> cython.int:
    bits: cython.ulonglong = _zigzag(number)
    size: cython.int = 1
    while bits > 0x7F:
        bits >>= 7
        size += 1
    return size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _put_varint(
    out: cython.uchar[::1], at: cython.Py_ssize_t, number: cython.longlong
) -> cython.Py_ssize_t:
    bits: cython.ulonglong = _zigzag(number)
    while bits > 0x7F:
        out[at] = bits & 0x7F | 0x80
        bits >>= 7
        at += 1
    out[at] = bits
    return at + 1


@cython.final
@cython.cclass
class Walk:
    """One pass over the `count` records of a batch, which arrive in `data` and then in `more`.

    A malformed record raises INVALID_RECORD. What returns parts of records needs them all in
    `data`; checking and searching take any number of pieces and hold one at a time.
    """

    data: cython.const[cython.uchar][::1]
    source: Buffer
    more: Iterator[Buffer] | None
    size: cython.Py_ssize_t
    position: cython.Py_ssize_t
    passed: cython.longlong  # bytes in earlier pieces
    left: cython.longlong
    base_timestamp: cython.longlong
    longest_allowed = cython.declare(cython.longlong, visibility="public")
    # `read` gives a longer key or value as a slice of `data`.
    longest_copied = cython.declare(cython.longlong, visibility="public")
    # `_next` jumps over the headers of a record that has more, and so does not check them.
    most_headers_checked: cython.longlong

    # The record that `_next` read last.
    timestamp: cython.longlong
    offset_delta: cython.longlong
    fields_start: cython.Py_ssize_t
    key_start: cython.Py_ssize_t
    key_size: cython.Py_ssize_t
    value_start: cython.Py_ssize_t
    value_size: cython.Py_ssize_t
    header_count: cython.longlong

    # What `check` or `rewrite` found.
    max_timestamp = cython.declare(cython.longlong, visibility="readonly")
    numbered_in_order = cython.declare(cython.bint, visibility="readonly")

    def __init__(
        self,
        data: Buffer,
        more: Iterator[Buffer] | None,
        count: cython.longlong,
        base_timestamp: cython.longlong,
    ) -> None:
        self.data = self.source = data
        self.more = more
        self.size = len(self.data)
        self.position = 0
        self.passed = 0
        self.left = count
        self.base_timestamp = base_timestamp
        self.longest_allowed = self.longest_copied = self.most_headers_checked = 0x7FFFFFFF

    @cython.cfunc
    def _next_piece(self) -> cython.bint:
        for piece in self.more or ():
            if piece:
                self.passed += self.size
                self.position -= self.size
                self.data = piece
                self.size = len(self.data)
                return True
        return False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _load(self, ahead: cython.Py_ssize_t) -> cython.int:
        """Moves on to the piece that holds the position, and `ahead` bytes (0 or 1) more."""
        with cython.gil:
            while self.position + ahead > self.size:
                if not self._next_piece():
                    _refuse(b"the batch ends before its last record does")
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _byte(self) -> cython.int:
        if self.position >= self.size:
            self._load(1)
        byte: cython.int = self.data[self.position]
        self.position += 1
        return byte

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-0x7FFFFFFFFFFFFFFF, check=True)
    def _varint(self, width: cython.int) -> cython.longlong:
        """Most are one or two bytes, well inside their piece, and are read without a loop."""
        at: cython.Py_ssize_t = self.position
        if at + 1 < self.size:
            low: cython.ulonglong = self.data[at]
            if low < 0x80:
                self.position = at + 1
                return _unzigzag(low)
            high: cython.ulonglong = self.data[at + 1]
            if high < 0x80:
                self.position = at + 2
                return _unzigzag(low & 0x7F | high << 7)
        return self._any_varint(width)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-0x7FFFFFFFFFFFFFFF, check=True)
    def _any_varint(self, width: cython.int) -> cython.longlong:
        byte: cython.ulonglong = self._byte()
        bits: cython.ulonglong = byte & 0x7F
        shift: cython.int = 7
        while byte & 0x80:
            byte = self._byte()
            if shift + 7 > width and byte >> (width - shift):
                _refuse(b"a varint is too long")
            bits |= (byte & 0x7F) << shift
            shift += 7
        return _unzigzag(bits)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-2, check=False)
    def _field(self, shortest: cython.int, end: cython.longlong) -> cython.Py_ssize_t:
        """Steps over a length and its bytes, which stop by `end`. Returns the length."""
        size: cython.Py_ssize_t = self._varint(32)
        if size < shortest or self.passed + self.position + size > end:
            _refuse(b"a key, value or header has an impossible length")
        if size > 0:
            self.position += size
        return size

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _next(self) -> cython.int:
        """Reads a record and returns 1, or returns 0 after the last."""
        if self.left <= 0:
            return self._finish()
        self.left -= 1
        end: cython.longlong = self._varint(32)
        if end > self.longest_allowed:
            _refuse(b"it is longer than max.decompressed.message.bytes")
        end += self.passed + self.position
        self._byte()
        timestamp: cython.ulonglong = self._varint(64)
        timestamp += self.base_timestamp
        self.timestamp = _signed(timestamp)
        self.offset_delta = self._varint(32)
        self.fields_start = self.position
        self.key_size = self._field(-1, end)
        self.key_start = self.position - max(self.key_size, 0)
        self.value_size = self._field(-1, end)
        self.value_start = self.position - max(self.value_size, 0)
        headers: cython.longlong = self._varint(32)
        if headers < 0:
            _refuse(b"the number of headers is negative")
        self.header_count = headers
        if headers > self.most_headers_checked and self.passed + self.position + 2 * headers <= end:
            self.position, headers = end - self.passed, 0
        while headers:
            self._field(0, end)
            self._field(-1, end)
            headers -= 1
        if self.passed + self.position != end:
            _refuse(b"its length is not that of its fields")
        if self.position > self.size:
            self._load(0)
        return 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _finish(self) -> cython.int:
        surplus: cython.bint = self.position < self.size
        if not surplus and self.more is not None:
            with cython.gil:
                surplus = self._next_piece()
        if surplus:
            _refuse(b"the batch holds more than the records that it counts")
        return 0

    def check(
        self, needs_key: cython.bint, earliest: cython.longlong, latest: cython.longlong
    ) -> list[tuple[int, int | None]]:
        """Parses every record. Returns the first that break a rule, by index: with None for a
        missing key, or with the timestamp that is out of range."""
        broken: list[tuple[int, int | None]] = []
        if self.size < _UNLOCKED_FROM:
            self._check(needs_key, earliest, latest, broken)
        else:
            with cython.nogil:
                self._check(needs_key, earliest, latest, broken)
        return broken

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _check(
        self,
        needs_key: cython.bint,
        earliest: cython.longlong,
        latest: cython.longlong,
        broken: list[tuple[int, int | None]],
    ) -> cython.int:
        index: cython.longlong = 0
        reported: cython.Py_ssize_t = 0
        keyless: cython.bint
        self.max_timestamp = -1
        self.numbered_in_order = True
        while self._next():
            keyless = needs_key and self.key_size < 0
            if (
                keyless or (self.timestamp != -1 and not earliest <= self.timestamp <= latest)
            ) and reported < _MAX_REPORTED:
                reported += 1
                with cython.gil:
                    broken.append((index, None if keyless else self.timestamp))
            if self.timestamp > self.max_timestamp:
                self.max_timestamp = self.timestamp
            if self.offset_delta != index:
                self.numbered_in_order = False
            index += 1
        return 0

    def rewrite(
        self,
        keep: cython.const[cython.uchar][::1],
        base_timestamp: cython.longlong,
        renumber: cython.bint,
    ) -> memoryview:
        """Encodes again, against `base_timestamp`, the records whose byte in `keep` is set."""
        # A timestamp delta grows by at most 9 bytes, an offset delta by 4 and a length by 1.
        records = bytearray(self.size + 14 * len(keep))
        out: cython.uchar[::1] = records
        at: cython.Py_ssize_t = 0
        index: cython.Py_ssize_t = 0
        bits: cython.ulonglong
        delta: cython.longlong
        size: cython.Py_ssize_t
        self.max_timestamp = -1
        while self._next():
            if keep[index]:
                self.max_timestamp = max(self.max_timestamp, self.timestamp)
                if renumber:
                    self.offset_delta = index
                bits = self.timestamp
                bits -= base_timestamp
                delta = _signed(bits)
                size = self.position - self.fields_start
                at = _put_varint(
                    out, at, 1 + _varint_size(delta) + _varint_size(self.offset_delta) + size
                )
                at = _put_varint(out, at + 1, delta)
                at = _put_varint(out, at, self.offset_delta)
                out[at : at + size] = self.data[self.fields_start : self.position]
                at += size
            index += 1
        return memoryview(records)[:at]

    def find(self, timestamp: cython.longlong, start: cython.longlong) -> tuple[int, int] | None:
        """The offset delta and timestamp of the first record that is no older than `timestamp`,
        from the offset delta `start` on."""
        while self._next():
            if self.timestamp >= timestamp and self.offset_delta >= start:
                return self.offset_delta, self.timestamp
        return None

    def latest_time(self, start: cython.longlong, stop: cython.longlong) -> int | None:
        """The greatest timestamp from one offset delta to below another."""
        is_found: cython.bint = False
        latest: cython.longlong = 0
        while self._next():
            if start <= self.offset_delta < stop and (not is_found or self.timestamp > latest):
                is_found, latest = True, self.timestamp
        return latest if is_found else None

    def read(self) -> tuple[bytes | None, bytes | None, Any, int, int] | None:
        """The next record's key, value, headers, timestamp and offset delta.

        A few headers come as a tuple. More stay encoded, for `EncodedHeaders`.
        """
        self.most_headers_checked = _MOST_HEADERS_BUILT
        if not self._next():
            return None
        key = self._copy(self.key_start, self.key_size)
        value = self._copy(self.value_start, self.value_size)
        start: cython.Py_ssize_t = self.value_start + max(self.value_size, 0)
        if self.header_count > _MOST_HEADERS_BUILT:
            headers = self._copy(start, self.position - start)
        else:
            self.position = start
            headers = tuple([self._header() for _ in range(self._varint(32))])
        return key, value, headers, self.timestamp, self.offset_delta

    def read_without_headers(self) -> tuple[bytes | None, bytes | None, int, int] | None:
        """The next record's key, value, timestamp and offset delta. It may have millions of
        headers, which this steps over."""
        if self.size - self.position < _UNLOCKED_FROM:
            found: cython.int = self._next()
        else:
            with cython.nogil:
                found = self._next()
        if not found:
            return None
        key = self._copy(self.key_start, self.key_size)
        value = self._copy(self.value_start, self.value_size)
        return key, value, self.timestamp, self.offset_delta

    # These three are for a walk over one record's encoded headers, which begin with their count.

    def read_header_count(self) -> int:
        return self._varint(32)

    def read_header(self) -> tuple[str, bytes | None]:
        return self._header()

    def last_header(self, name: cython.const[cython.uchar][::1]) -> bytes | None:
        """The value of the last header of that name."""
        start: cython.Py_ssize_t
        if self.size < _UNLOCKED_FROM:
            start = self._last_value_start(name)
        else:
            with cython.nogil:
                start = self._last_value_start(name)
        self.position = start
        return self._take(-1) if start else None

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _last_value_start(self, name: cython.const[cython.uchar][::1]) -> cython.Py_ssize_t:
        start: cython.Py_ssize_t = 0
        size: cython.Py_ssize_t
        same: cython.Py_ssize_t
        left: cython.longlong = self._varint(32)
        while left > 0:
            size = self._field(0, self.size)
            if size == len(name):
                same = 0
                while same < size and self.data[self.position - size + same] == name[same]:
                    same += 1
                if same == size:
                    start = self.position
            self._field(-1, self.size)
            left -= 1
        return start

    @cython.cfunc
    def _header(self) -> Any:
        name = str(self._take(0), errors="replace")
        return name, self._take(-1)

    @cython.cfunc
    def _take(self, shortest: cython.int) -> Any:
        size: cython.Py_ssize_t = self._field(shortest, self.size)
        return self._copy(self.position - size, size)

    @cython.cfunc
    def _copy(self, start: cython.Py_ssize_t, size: cython.Py_ssize_t) -> Any:
        if size < 0:
            return None
        part = self.source[start : start + size]
        return part if size > self.longest_copied else bytes(part)


def whole_records(data: Buffer) -> tuple[int, int]:
    """The count and the size of the records that `data` holds whole, from its start."""
    walk: Walk = Walk(data, None, 0, 0)
    count: cython.Py_ssize_t = 0
    end: cython.Py_ssize_t = 0
    # A length has at most five bytes, and every record has more than that.
    while end + 5 < walk.size:
        length: cython.Py_ssize_t = walk._varint(32)
        if length < 0:
            _refuse(b"its length is negative")
        if walk.position + length > walk.size:
            break
        walk.position = end = walk.position + length
        count += 1
    return count, end


def column(size: int) -> memoryview:
    """`size` 64-bit zeros."""
    return memoryview(bytearray(8 * size)).cast("q")


def locate_keys(
    data: Buffer,
    starts: cython.longlong[::1],
    ends: cython.longlong[::1],
    counts: cython.longlong[::1],
    base_offsets: cython.longlong[::1],
) -> tuple[memoryview, memoryview, memoryview, memoryview]:
    """Walks many batches at once, without the GIL; those with a count of 0 are passed over.

    Returns columns with a row for each record: offset, start of key, size of key, size of value.
    """
    batch: cython.Py_ssize_t
    row: cython.Py_ssize_t = 0
    for batch in range(len(counts)):
        if not 0 <= counts[batch] <= ends[batch] - starts[batch]:
            _refuse(b"the batch has an impossible count")
        row += counts[batch]
    columns = column(row), column(row), column(row), column(row)
    offsets: cython.longlong[::1] = columns[0]
    key_starts: cython.longlong[::1] = columns[1]
    key_sizes: cython.longlong[::1] = columns[2]
    value_sizes: cython.longlong[::1] = columns[3]
    walk: Walk = Walk(data, None, 0, 0)
    row = 0
    with cython.nogil:
        for batch in range(len(counts)):
            walk.position, walk.size, walk.left = starts[batch], ends[batch], counts[batch]
            while counts[batch] and walk._next():
                offsets[row] = base_offsets[batch] + walk.offset_delta
                key_starts[row] = walk.key_start
                key_sizes[row] = walk.key_size
                value_sizes[row] = walk.value_size
                row += 1
    return columns
