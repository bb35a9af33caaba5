"""Record batches of magic 2: their header, and reading and building their records.

Batches stay bytes everywhere in the broker. The CRC covers everything from the attributes on, so
the base offset and the leader epoch can be stamped without touching it.
"""

import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache

import msgspec

from .checksum import crc32c
from .compression import Buffer as Buffer
from .compression import Codec as Codec
from .compression import compress, decompress, expand
from .errors import ErrorCode, KafkaError
from .headers import EncodedHeaders
from .packing import pack_records
from .record import Record as Record
from .walk import Walk

MAGIC = 2
HEADER_SIZE = 61
# The base offset and the length, which the length does not count.
PREFIX_SIZE = 12
CRC_FROM = 21

CODEC_MASK = 0x07
LOG_APPEND_TIME = 0x08
TRANSACTIONAL = 0x10
CONTROL = 0x20
DELETE_HORIZON = 0x40

_HEADER = struct.Struct(">qiibIhiqqqhii")
_STAMP = struct.Struct(">qii")
_CRC = struct.Struct(">I")
_MARKER_KEY = struct.Struct(">hh")
_MARKER_VALUE = struct.Struct(">hi")
_ABORT, _COMMIT = 0, 1


class BatchHeader(msgspec.Struct, gc=False):
    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    base_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    count: int

    @property
    def size(self) -> int:
        return self.length + PREFIX_SIZE

    @property
    def last_offset(self) -> int:
        return self.base_offset + self.last_offset_delta

    @property
    def last_sequence(self) -> int:
        """Sequences wrap around at 2**31."""
        if self.base_sequence < 0:
            return -1
        return (self.base_sequence + self.last_offset_delta) & 0x7FFFFFFF

    @property
    def codec(self) -> int:
        """A `Codec`, unless the header is damaged."""
        return self.attributes & CODEC_MASK

    @property
    def is_transactional(self) -> bool:
        return self.attributes & TRANSACTIONAL != 0

    @property
    def is_control(self) -> bool:
        return self.attributes & CONTROL != 0

    @property
    def has_append_time(self) -> bool:
        """Whether `max_timestamp` stands for the timestamp of every record."""
        return self.attributes & LOG_APPEND_TIME != 0

    @property
    def delete_horizon(self) -> int | None:
        """When the cleaner may drop this batch's tombstones or marker (KIP-534)."""
        return self.base_timestamp if self.attributes & DELETE_HORIZON else None


def read_header(buffer: Buffer, pos: int = 0) -> BatchHeader:
    """Checks nothing. The buffer must hold HEADER_SIZE bytes from `pos`."""
    return BatchHeader(*_HEADER.unpack_from(buffer, pos))


def crc_matches(batch: Buffer) -> bool:
    stored: int = _CRC.unpack_from(batch, CRC_FROM - _CRC.size)[0]
    return stored == crc32c(memoryview(batch)[CRC_FROM:])


def stamp(batch: bytearray | memoryview, base_offset: int, leader_epoch: int) -> None:
    """`batch` must be exactly one batch: its length lies between the two, and is written too."""
    _STAMP.pack_into(batch, 0, base_offset, len(batch) - PREFIX_SIZE, leader_epoch)


def seal(batch: bytearray | memoryview, header: BatchHeader) -> None:
    """Writes `header` over the start of `batch`, and the right length and CRC into both."""
    header.length = len(batch) - PREFIX_SIZE
    _HEADER.pack_into(batch, 0, *msgspec.structs.astuple(header))
    header.crc = crc32c(memoryview(batch)[CRC_FROM:])
    _CRC.pack_into(batch, CRC_FROM - _CRC.size, header.crc)


def assemble(header: BatchHeader, records: Buffer) -> bytearray:
    """Makes a batch of encoded records, compressed and sealed as `header` says."""
    batch = bytearray().join([bytes(HEADER_SIZE), *compress(header.codec, [records])])
    seal(batch, header)
    return batch


def iter_batches(buffer: Buffer) -> Iterator[tuple[BatchHeader, memoryview]]:
    """Yields the whole batches, and ignores one at the end that is cut short."""
    view = memoryview(buffer)
    start = 0
    while start + HEADER_SIZE <= len(view):
        header = read_header(view, start)
        end = start + header.length + PREFIX_SIZE
        if end < start + HEADER_SIZE:
            raise KafkaError(
                ErrorCode.CORRUPT_MESSAGE, f"A batch declares a length of {header.length}."
            )
        if end > len(view):
            return
        yield header, view[start:end]
        start = end


def walk_whole(batch: Buffer, header: BatchHeader) -> Walk:
    """A walk that holds all the records in memory, and so can return parts of them."""
    records = decompress(header.codec, memoryview(batch)[HEADER_SIZE : header.size])
    return Walk(records, None, header.count, header.base_timestamp)


def iter_records(batch: Buffer) -> Iterator[Record]:
    header = read_header(batch)
    return read_records(walk_whole(batch, header), header)


def read_records(walk: Walk, header: BatchHeader) -> Iterator[Record]:
    while fields := walk.read():
        record = Record(*fields)
        record.offset += header.base_offset
        if type(fields[2]) is not tuple:
            record.headers = EncodedHeaders(fields[2], walk.longest_copied)
        if header.attributes & LOG_APPEND_TIME:
            record.timestamp, record.has_append_time = header.max_timestamp, True
        yield record


def first_record_at_or_after(
    batch: Buffer, timestamp: int, start: int = 0
) -> tuple[int, int] | None:
    """The offset and timestamp of the first record from `start` on that is no older."""
    header = read_header(batch)
    if header.max_timestamp < timestamp:
        return None
    least = -(1 << 63) if header.has_append_time else timestamp
    found = _walk_in_pieces(batch, header).find(least, start - header.base_offset)
    if found is None:
        return None
    offset_delta, own_time = found
    time = header.max_timestamp if header.has_append_time else own_time
    return header.base_offset + offset_delta, time


def latest_time_within(batch: Buffer, start: int, below: int) -> int:
    """The greatest timestamp of the records between two offsets, or -1."""
    header = read_header(batch)
    base = header.base_offset
    latest = _walk_in_pieces(batch, header).latest_time(start - base, below - base)
    if latest is None:
        return -1
    return header.max_timestamp if header.has_append_time else latest


def _walk_in_pieces(batch: Buffer, header: BatchHeader) -> Walk:
    pieces = expand(header.codec, memoryview(batch)[HEADER_SIZE : header.size])
    return Walk(b"", pieces, header.count, header.base_timestamp)


def build_batch(
    records: Iterable[Record],
    timestamp: int,
    *,
    codec: Codec = Codec.NONE,
    producer_id: int = -1,
    producer_epoch: int = -1,
    base_sequence: int = -1,
    transactional: bool = False,
    control: bool = False,
) -> bytearray:
    """Numbers the records from 0. Those without a timestamp of their own get `timestamp`."""
    batch = bytearray(HEADER_SIZE)
    count, first_time, latest_time = pack_records(batch, records, timestamp)
    attributes = codec | TRANSACTIONAL * transactional | CONTROL * control
    header = BatchHeader(
        0, 0, -1, MAGIC, 0, attributes, count - 1, first_time, latest_time,
        producer_id, producer_epoch, base_sequence, count,
    )  # fmt: skip
    if codec:
        return assemble(header, memoryview(batch)[HEADER_SIZE:])
    seal(batch, header)
    return batch


def build_marker(
    producer_id: int, producer_epoch: int, commit: bool, coordinator_epoch: int, timestamp: int
) -> bytearray:
    """The control batch that ends a transaction."""
    marker = Record(
        _MARKER_KEY.pack(0, _COMMIT if commit else _ABORT), _MARKER_VALUE.pack(0, coordinator_epoch)
    )
    return build_batch(
        [marker],
        timestamp,
        producer_id=producer_id,
        producer_epoch=producer_epoch,
        transactional=True,
        control=True,
    )


def read_marker(batch: Buffer) -> tuple[bool, int]:
    """Whether a marker commits, and its coordinator's epoch.

    The cleaner can leave a control batch with a count of 0, which holds no marker.
    """
    header = read_header(batch)
    return _marker_in(header.codec, header.count, bytes(batch[HEADER_SIZE : header.size]))


@lru_cache(maxsize=32)  # A coordinator writes only two different ones, and each is read twice.
def _marker_in(codec: int, count: int, body: bytes) -> tuple[bool, int]:
    walk = Walk(decompress(codec, memoryview(body)), None, count, 0)
    match list(iter(walk.read, None)):
        case [(bytes(key), bytes(value), *_)] if (
            len(key) >= _MARKER_KEY.size and len(value) >= _MARKER_VALUE.size
        ):
            kind = _MARKER_KEY.unpack_from(key)[1]
            if kind in (_ABORT, _COMMIT):
                return kind == _COMMIT, _MARKER_VALUE.unpack_from(value)[1]
    raise KafkaError(ErrorCode.INVALID_RECORD, "The batch holds no transaction marker.")
