"""Record formats 0 and 1, which clients before Kafka 0.11 write and read.

The log holds only batches of format 2, so these are converted on their way in and out.

A message set is a row of messages. Each is: offset, length, CRC-32, format, attributes, a timestamp
in format 1, key and value. A compressed message wraps a whole set in its value, and has the offset
of the last message in it. There, format 1 counts offsets from the first. There are no headers.
"""

import struct
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple
from zlib import crc32

from .compression import Buffer, Codec, compress, expand
from .errors import ErrorCode, KafkaError
from .records import (
    CODEC_MASK,
    HEADER_SIZE,
    LOG_APPEND_TIME,
    MAGIC,
    PREFIX_SIZE,
    BatchHeader,
    Record,
    build_batch,
    iter_batches,
)
from .validation import Allowance, BatchRules, TooHeavy, validate
from .walk import Walk, whole_records

#: What one compressed message from a producer may expand to.
MAX_WRAPPED_BYTES = 32 << 20

_PREFIX = struct.Struct(">qi")
_START = struct.Struct(">IBB")
_TIME = struct.Struct(">q")
_LENGTH = struct.Struct(">i")
_MAGIC_AT = 16
_CRC_SIZE = 4
_SMALLEST = _START.size + 2 * _LENGTH.size
_NO_TIME = -1
# Reading a message here takes about as long as checking this many times its bytes in a batch.
_READING_COST = 64
# What a record takes in a batch beside its key and value, at the least.
_RECORD_BYTES = 7
# Longer keys and values are copied a piece at a time, so that other threads can run in between.
_PIECE_BYTES = 32 << 10
# A reply takes no further batch once its messages have this size before compression.
_MOST_EXPANDED_BYTES = 4 << 20
_LZ4_FLAGS_AT, _LZ4_HAS_SIZE = 4, 0x08


class Message(NamedTuple):
    offset: int
    magic: int
    attributes: int
    timestamp: int
    key: bytes | None
    value: bytes | None

    @property
    def codec(self) -> int:
        return self.attributes & CODEC_MASK

    def encode(self) -> bytes:
        return b"".join(self.parts())

    def parts(self, base_offset: int = 0) -> tuple[bytes, ...]:
        """Its bytes, without a copy of the key or the value."""
        offset, magic, attributes, timestamp, key, value = self
        start = bytes((magic, attributes)) + (_TIME.pack(timestamp) if magic else b"")
        start += _LENGTH.pack(-1 if key is None else len(key))
        middle = _LENGTH.pack(-1 if value is None else len(value))
        key, value = key or b"", value or b""
        crc = crc32(value, crc32(middle, crc32(key, crc32(start))))
        length = _CRC_SIZE + len(start) + len(key) + len(middle) + len(value)
        prefix = _PREFIX.pack(offset - base_offset, length)
        return prefix + crc.to_bytes(_CRC_SIZE) + start, key, middle, value


def read_messages(data: Buffer) -> Iterator[Message]:
    """Yields the whole messages, and ignores one at the end that is cut short."""
    view, start = memoryview(data), 0
    while start + PREFIX_SIZE <= len(view):
        offset, length = _PREFIX.unpack_from(view, start)
        if length < _SMALLEST:
            raise _corrupt(f"A message declares a length of {length}.")
        start += PREFIX_SIZE + length
        if start <= len(view):
            yield _read_message(offset, view[start - length : start])


def _read_message(offset: int, body: memoryview) -> Message:
    crc, magic, attributes = _START.unpack_from(body)
    if magic >= MAGIC:
        raise _invalid("A message set may hold only formats 0 and 1.")
    if crc != crc32(body[_CRC_SIZE:]):
        raise _corrupt("A message does not match its CRC.")
    timestamp = _TIME.unpack_from(body, _START.size)[0] if magic else _NO_TIME
    key, position = _read_field(body, _START.size + magic * _TIME.size)
    value, position = _read_field(body, position)
    if position != len(body):
        raise _corrupt("A message has bytes after its value.")
    return Message(offset, magic, attributes, timestamp, key, value)


def _read_field(body: memoryview, position: int) -> tuple[Any, int]:
    """Bytes or None, and its end. A long one is a view, like those that `Walk` gives."""
    start = position + _LENGTH.size
    size = int.from_bytes(body[position:start], signed=True)
    end = start + max(size, 0)
    if end > len(body):
        raise _corrupt("A key or a value reaches past the end of its message.")
    field = body[start:end]
    return None if size < 0 else bytes(field) if size < _PIECE_BYTES else field, end


def unwrap(wrapper: Message) -> Iterator[Message]:
    """The messages in a compressed one, with the offsets that they have there."""
    if wrapper.codec > Codec.LZ4 or wrapper.value is None:
        raise _invalid("A compressed message needs a value in gzip, snappy or lz4.")
    data = wrapper.value
    if wrapper.codec == Codec.LZ4 and not wrapper.magic:
        data = _with_lz4_checksum(bytes(data), _LZ4_FLAGS_AT)
    inner = bytearray()
    with closing(expand(wrapper.codec, data)) as pieces:
        for piece in pieces:
            if len(inner) + len(piece) > MAX_WRAPPED_BYTES:
                raise KafkaError(
                    ErrorCode.MESSAGE_TOO_LARGE,
                    f"A compressed message expands to more than {MAX_WRAPPED_BYTES} bytes.",
                )
            inner += piece
    return read_messages(inner)


def _with_lz4_checksum(frame: bytes, start: int) -> bytes:
    """Sets the checksum of the frame's header, taken from `start` on.

    It should begin at the flags. Clients of format 0 begin it at 0, by an old fault (KIP-57).
    """
    import lz4.frame

    end = _LZ4_FLAGS_AT + 2
    if len(frame) > end and frame[_LZ4_FLAGS_AT] & _LZ4_HAS_SIZE:
        end += 8
    # It is the second byte of an xxHash, which the library gives only at the end of a frame.
    hashed: bytes = lz4.frame.compress(frame[start:end], content_checksum=True)[-4:]
    return frame[:end] + hashed[1:2] + frame[end + 1 :]


def validate_messages(
    batch: memoryview,
    rules: BatchRules,
    now: int,
    produce_version: int,
    allowance: Allowance | None = None,
) -> tuple[memoryview, BatchHeader]:
    """`validate` for a Produce before version 3. All of a partition's messages become one batch."""
    if len(batch) > _MAGIC_AT and batch[_MAGIC_AT] == MAGIC:
        return validate(batch, rules, now, produce_version, allowance)
    if allowance is not None:
        allowance.spend(_READING_COST * len(batch))
    converted = _to_batch(batch, rules, may_expand=allowance is None)
    return validate(memoryview(converted), rules, now, produce_version)


def _to_batch(data: memoryview, rules: BatchRules, may_expand: bool) -> bytearray:
    messages = read_messages(data)
    first = next(messages, None)
    if first is None:
        raise _invalid("A Produce must carry a whole message for each partition.")
    is_stamped = first.magic and first.attributes & LOG_APPEND_TIME
    if is_stamped and (
        rules.refuses_append_time or rules.message_timestamp_type == "LogAppendTime"
    ):
        raise KafkaError(ErrorCode.INVALID_TIMESTAMP, "Only the broker sets LogAppendTime.")
    if not first.codec:
        records = _as_records(chain([first], messages), first.magic, rules.max_message_bytes)
        return build_batch(records, _NO_TIME)
    if not may_expand:
        raise TooHeavy
    if next(messages, None) is not None:
        raise _invalid("A compressed message must be the only one for its partition.")
    if len(first.value or b"") > rules.max_message_bytes:
        raise _too_large(rules.max_message_bytes)
    records = _as_records(unwrap(first), first.magic, MAX_WRAPPED_BYTES)
    return build_batch(records, _NO_TIME, codec=Codec(first.codec))


def _as_records(messages: Iterable[Message], magic: int, most_bytes: int) -> Iterator[Record]:
    size = 0
    for message in messages:
        if message.magic != magic or message.codec:
            raise _invalid("The messages of a set must be alike in format and compression.")
        if message.timestamp < _NO_TIME:
            raise KafkaError(ErrorCode.INVALID_TIMESTAMP, "A timestamp may not be negative.")
        size += _RECORD_BYTES + len(message.key or b"") + len(message.value or b"")
        if size > most_bytes:
            raise _too_large(most_bytes)
        yield Record(message.key, message.value, (), message.timestamp)


def to_messages(batches: Buffer, magic: int, offset: int, room: int) -> bytes:
    """The records from `offset` on, without their headers. Markers are left out.

    The first batch that has any goes in whatever its size, and further ones while they fit in
    `room`. Of what a batch expands to, it holds only a piece or a record at a time.
    """
    converted = bytearray()
    expanded = 0

    def counted(pieces: Iterable[Buffer]) -> Iterator[Buffer]:
        nonlocal expanded
        for piece in pieces:
            expanded += len(piece)
            yield piece

    for header, batch in iter_batches(batches):
        if header.is_control or not header.count:
            continue
        size = len(converted)
        if size and (header.codec == Codec.ZSTD or expanded > _MOST_EXPANDED_BYTES):
            break
        if header.codec == Codec.ZSTD:
            raise KafkaError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE)
        pieces = counted(_in_pieces(expand(header.codec, batch[HEADER_SIZE:])))
        messages = _messages_in(pieces, header, magic)
        if header.codec:
            messages = iter([wrap(messages, header.codec, header.max_timestamp)])
        for piece in _in_pieces(p for m in messages if m.offset >= offset for p in m.parts()):
            converted += piece
        if size and len(converted) > room:
            del converted[size:]
            break
    return bytes(converted)


def _messages_in(pieces: Iterable[Buffer], header: BatchHeader, magic: int) -> Iterator[Message]:
    """`pieces` are the batch's records, cut anywhere."""
    attributes = header.attributes & LOG_APPEND_TIME if magic else 0
    held = bytearray()
    for piece in pieces:
        held += piece
        count, size = whole_records(held)
        if count:
            walk = Walk(memoryview(held)[:size], None, count, header.base_timestamp)
            walk.longest_copied = _PIECE_BYTES
            held = held[size:]
            for key, value, time, delta in iter(walk.read_without_headers, None):
                time = header.max_timestamp if attributes else time
                yield Message(header.base_offset + delta, magic, attributes, time, key, value)
    if held:
        raise _corrupt("A stored batch ends inside a record.")


def _in_pieces(parts: Iterable[Buffer]) -> Iterator[Buffer]:
    """The same bytes, with short parts joined and long ones cut."""
    joined = bytearray()
    for part in parts:
        if len(joined) + len(part) <= _PIECE_BYTES:
            joined += part
            continue
        view, first = memoryview(part), _PIECE_BYTES - len(joined)
        yield joined + view[:first]
        last = len(view) - (len(view) - first) % _PIECE_BYTES
        yield from (view[at : at + _PIECE_BYTES] for at in range(first, last, _PIECE_BYTES))
        joined = bytearray(view[last:])
    yield joined


def wrap(messages: Iterator[Message], codec: int, timestamp: int) -> Message:
    """One compressed message that holds these, of which there must be at least one."""
    first = next(messages)
    last_offset, magic, attributes = first[:3]
    base = first.offset if magic else 0

    def parts(messages: Iterable[Message]) -> Iterator[bytes]:
        nonlocal last_offset
        for message in messages:
            last_offset = message.offset
            yield from message.parts(base)

    value = b"".join(compress(codec, _in_pieces(parts(chain([first], messages)))))
    if codec == Codec.LZ4 and not magic:
        value = _with_lz4_checksum(value, 0)
    return Message(last_offset, magic, attributes | codec, timestamp, None, value)


def _too_large(most_bytes: int) -> KafkaError:
    return KafkaError(
        ErrorCode.MESSAGE_TOO_LARGE,
        f"The messages exceed the topic's max.message.bytes of {most_bytes}.",
    )


def _corrupt(message: str) -> KafkaError:
    return KafkaError(ErrorCode.CORRUPT_MESSAGE, message)


def _invalid(message: str) -> KafkaError:
    return KafkaError(ErrorCode.INVALID_RECORD, message)
