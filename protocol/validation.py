# cython: annotation_typing=False, auto_pickle=False
# mypy: allow-untyped-decorators, no-warn-return-any
# mypy: disable-error-code="import-untyped"
"""Kafka's checks on a batch from a client, in Kafka's order, so that the error codes agree.

Every record is parsed, since one malformed record under a good CRC stops all its consumers. The
build compiles this module: `validate` runs for each partition of each Produce.
"""

from collections.abc import Iterable, Iterator
from typing import Protocol

import cython

from .checksum import crc32c
from .compression import Buffer, Codec, compress, expand
from .errors import ErrorCode, KafkaError
from .records import (
    CODEC_MASK,
    CONTROL,
    CRC_FROM,
    DELETE_HORIZON,
    HEADER_SIZE,
    LOG_APPEND_TIME,
    MAGIC,
    PREFIX_SIZE,
    TRANSACTIONAL,
    BatchHeader,
    read_header,
    seal,
    walk_whole,
)
from .walk import Walk

_MAGIC_AT = 16
_CODEC_AT = 22
# The smallest message of the oldest format.
_MIN_LENGTH = 14
_ZSTD_FROM_VERSION = 7
# A client does not get to say when the cleaner may drop its tombstones.
_CLIENTS_ATTRIBUTES = ~(LOG_APPEND_TIME | DELETE_HORIZON)
_NOT_A_PRODUCERS = "A producer may not set the type LogAppendTime."
# A small compressed batch can hold millions of records.
_MOST_NAMED = 1000
_LONG_MIN = -(1 << 63)
_LONG_MAX = (1 << 63) - 1
_TARGET_CODECS = {"uncompressed": Codec.NONE} | {codec.name.lower(): codec for codec in Codec}
# By codec, the size from which checking a typical batch takes about a millisecond. That is
# several times the cost of a trip to a thread.
_HEAVY_FROM = (4 << 20, 32 << 10, 256 << 10, 256 << 10, 128 << 10, 0, 0, 0)
# A batch's size does not bound its work: 8 KB of zstd can hold 256 MB. These do, in bytes expanded.
_FREE_BYTES = 1 << 20
_USUAL_RATIO = 32
_ENCODING_COST = 16


class BatchRules(Protocol):
    """The settings of a topic that bear on a batch."""

    @property
    def max_message_bytes(self) -> int: ...
    @property
    def max_decompressed_message_bytes(self) -> int: ...
    @property
    def cleanup_policy(self) -> tuple[str, ...]: ...
    @property
    def compression_type(self) -> str: ...
    @property
    def compression_gzip_level(self) -> int: ...
    @property
    def compression_lz4_level(self) -> int: ...
    @property
    def compression_zstd_level(self) -> int: ...
    @property
    def message_timestamp_type(self) -> str: ...
    @property
    def message_timestamp_before_max_ms(self) -> int: ...
    @property
    def message_timestamp_after_max_ms(self) -> int: ...
    @property
    def refuses_append_time(self) -> bool: ...


class InvalidRecords(KafkaError):
    """Names the records at fault by their index in the batch (KIP-467)."""

    def __init__(self, code: ErrorCode, message: str, record_errors: list[tuple[int, str]]) -> None:
        super().__init__(code, message)
        self.record_errors = record_errors


class Unframed(KafkaError):
    """A partition's data is not one batch that the request's version may carry."""


class TooHeavy(Exception):
    """Validating the batch is worth a thread. It has not been changed."""


@cython.final
@cython.cclass
class Allowance:
    """How much work the batches of one request may cause on the event loop."""

    left = cython.declare(cython.longlong, visibility="readonly")

    def __init__(self) -> None:
        self.left = _FREE_BYTES

    @cython.ccall
    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise TooHeavy

    def meter(self, pieces: Iterator[Buffer], compressed_size: int) -> Iterator[Buffer]:
        self.spend(-_USUAL_RATIO * compressed_size)
        for piece in pieces:
            self.spend(len(piece))
            yield piece


def is_transactional(data: Buffer) -> bool:
    """Of the first batch, if that is whole. Raises for bytes that are no batch of any format."""
    if (
        len(data) >= HEADER_SIZE
        and data[_MAGIC_AT] == MAGIC
        and not data[_CODEC_AT] & TRANSACTIONAL
    ):
        return False
    return _starts_with_batch(data) and len(data) >= HEADER_SIZE and data[_MAGIC_AT] == MAGIC


def validate(
    batch: memoryview,
    rules: BatchRules,
    now: int,
    produce_version: int,
    allowance: Allowance | None = None,
) -> tuple[memoryview, BatchHeader]:
    """Returns the batch to append: this one, patched in place, or one encoded anew."""
    header = only_batch(batch, produce_version)
    size = header.length + PREFIX_SIZE
    if size < len(batch):
        batch = batch[:size]
    attributes = header.attributes
    codec = attributes & CODEC_MASK
    if allowance is not None and size >= _HEAVY_FROM[codec]:
        raise TooHeavy
    _check_header(batch, header, rules)

    if codec:
        pieces: Iterator[Buffer] = expand(codec, batch[HEADER_SIZE:])
        if allowance is not None:
            pieces = allowance.meter(pieces, size)
        walk = Walk(b"", pieces, header.count, header.base_timestamp)
        walk.longest_allowed = rules.max_decompressed_message_bytes
    else:
        walk = Walk(batch[HEADER_SIZE:], None, header.count, header.base_timestamp)

    append_time = rules.message_timestamp_type == "LogAppendTime"
    _check_records(walk, header, rules, now, append_time)
    max_timestamp = now if append_time else walk.max_timestamp
    wanted = attributes & _CLIENTS_ATTRIBUTES | (LOG_APPEND_TIME if append_time else 0)
    patched = wanted != attributes or max_timestamp != header.max_timestamp
    if patched:
        header.attributes, header.max_timestamp = wanted, max_timestamp

    target = _TARGET_CODECS.get(rules.compression_type, codec)
    is_in_order = walk.numbered_in_order
    if allowance is not None and (target != codec or not is_in_order):
        allowance.spend(_ENCODING_COST * size)
    if not is_in_order:
        # Some old clients number their records wrongly; Kafka mends their batches.
        whole = walk_whole(batch, header)
        records = whole.rewrite(b"\1" * header.count, header.base_timestamp, True)
        return _encode(header, [records], target, rules), header
    if target != codec:
        return _encode(header, expand(codec, batch[HEADER_SIZE:]), target, rules), header
    if patched:
        seal(batch, header)
    return batch, header


@cython.ccall
def only_batch(data: memoryview, produce_version: int) -> BatchHeader:
    """Finds the one batch that a Produce may carry for a partition."""
    if len(data) >= HEADER_SIZE:
        header = read_header(data)
        end = header.length + PREFIX_SIZE
        if header.magic == MAGIC and HEADER_SIZE <= end <= len(data):
            if produce_version < _ZSTD_FROM_VERSION and header.codec == Codec.ZSTD:
                raise Unframed(
                    ErrorCode.UNSUPPORTED_COMPRESSION_TYPE,
                    f"Produce version {produce_version} cannot carry zstd.",
                )
            if end < len(data) and _starts_with_batch(data[end:]):
                raise Unframed(
                    ErrorCode.INVALID_RECORD,
                    "A Produce may carry only one batch for each partition.",
                )
            return header
    if not _starts_with_batch(data):
        raise Unframed(
            ErrorCode.INVALID_RECORD, "A Produce must carry a whole batch for each partition."
        )
    if data[_MAGIC_AT] != MAGIC:
        raise Unframed(ErrorCode.INVALID_RECORD, f"Only batches of magic {MAGIC} are accepted.")
    raise Unframed(ErrorCode.CORRUPT_MESSAGE, "The batch is shorter than its header.")


@cython.cfunc
def _starts_with_batch(data: Buffer) -> bool:
    """Whether a whole batch of any format is there. One that is cut short does not count."""
    if len(data) < PREFIX_SIZE:
        return False
    length = int.from_bytes(data[PREFIX_SIZE - 4 : PREFIX_SIZE], signed=True)
    if length < _MIN_LENGTH or (len(data) > _MAGIC_AT and data[_MAGIC_AT] > MAGIC):
        raise Unframed(ErrorCode.CORRUPT_MESSAGE, "The batch has an impossible length or magic.")
    return length + PREFIX_SIZE <= len(data)


@cython.cfunc
def _check_header(batch: memoryview, header: BatchHeader, rules: BatchRules) -> None:
    if header.base_offset != 0:
        raise _invalid(f"The batch's base offset must be 0, but is {header.base_offset}.")
    _check_size(batch, rules)
    if crc32c(batch[CRC_FROM:]) != header.crc:
        raise KafkaError(ErrorCode.CORRUPT_MESSAGE, "The batch does not match its CRC.")
    count = header.count
    if count <= 0 or count != header.last_offset_delta + 1:
        raise _invalid(
            f"The batch counts {count} records, at offsets 0 to {header.last_offset_delta}."
        )
    if header.attributes & CONTROL:
        raise _invalid("Clients may not write control records.")
    if header.producer_id >= 0 and header.base_sequence < 0:
        raise _invalid(
            f"Producer {header.producer_id} sent the invalid sequence {header.base_sequence}."
        )


@cython.cfunc
def _check_size(batch: Buffer, rules: BatchRules) -> None:
    if len(batch) > rules.max_message_bytes:
        raise KafkaError(
            ErrorCode.MESSAGE_TOO_LARGE,
            f"The batch exceeds the topic's max.message.bytes of {rules.max_message_bytes}.",
        )


@cython.cfunc
def _check_records(
    walk: Walk, header: BatchHeader, rules: BatchRules, now: int, append_time: bool
) -> None:
    earliest, latest = _LONG_MIN, _LONG_MAX
    if not append_time:
        earliest = max(earliest, now - rules.message_timestamp_before_max_ms)
        latest = min(latest, now + rules.message_timestamp_after_max_ms)
    elif header.attributes & LOG_APPEND_TIME:
        raise KafkaError(ErrorCode.INVALID_TIMESTAMP, _NOT_A_PRODUCERS)
    broken = walk.check("compact" in rules.cleanup_policy, earliest, latest)
    if broken:
        raise _name_records(broken, earliest, latest)
    if header.attributes & LOG_APPEND_TIME and rules.refuses_append_time:
        errors = [(index, _NOT_A_PRODUCERS) for index in range(min(header.count, _MOST_NAMED))]
        raise InvalidRecords(ErrorCode.INVALID_TIMESTAMP, _NOT_A_PRODUCERS, errors)


@cython.cfunc
def _name_records(broken: list[tuple[int, int | None]], earliest: int, latest: int) -> KafkaError:
    errors = [
        (
            index,
            "Compacted topic cannot accept message without key."
            if timestamp is None
            else f"Timestamp {timestamp} of message with offset {index} is out of range. "
            f"The timestamp should be within [{earliest}, {latest}]",
        )
        for index, timestamp in broken
    ]
    rejected = "One or more records have been rejected due to"
    if any(timestamp is not None for _, timestamp in broken):
        return InvalidRecords(ErrorCode.INVALID_TIMESTAMP, f"{rejected} invalid timestamp", errors)
    return InvalidRecords(ErrorCode.INVALID_RECORD, f"{rejected} a missing key", errors)


@cython.cfunc
def _encode(
    header: BatchHeader, records: Iterable[Buffer], codec: int, rules: BatchRules
) -> memoryview:
    levels: dict[int, int] = {
        Codec.GZIP: rules.compression_gzip_level,
        Codec.LZ4: rules.compression_lz4_level,
        Codec.ZSTD: rules.compression_zstd_level,
    }
    batch = bytearray(HEADER_SIZE)
    for piece in compress(codec, records, levels.get(codec)):
        batch += piece
        _check_size(batch, rules)
    header.attributes = header.attributes & ~CODEC_MASK | codec
    seal(batch, header)
    return memoryview(batch)


@cython.cfunc
def _invalid(message: str) -> KafkaError:
    return KafkaError(ErrorCode.INVALID_RECORD, message)
