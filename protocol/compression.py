"""The codecs of a record batch, in the framings that Kafka's clients write and read.

Each codec's library is imported on first use. Everything here may be called from any thread.
"""

import enum
import struct
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

from .errors import ErrorCode, KafkaError

if TYPE_CHECKING:
    from zstandard import ZstdDecompressor

Buffer: TypeAlias = bytes | bytearray | memoryview

MAX_EXPANDED_BYTES = 256 << 20
# Small enough to be still in the processor's cache when its records are walked.
_CHUNK_BYTES = 128 << 10

_GZIP_WRAPPER = 31
_LZ4_INDEPENDENT_BLOCKS = 0x20
_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER = _XERIAL_MAGIC + struct.pack(">ii", 1, 1)
_XERIAL_BLOCK_BYTES = 32 << 10
# Snappy's densest element copies 64 bytes for 3.
_SNAPPY_MAX_RATIO = 22
_ZSTD_RUN_BLOCK = 1
_ZSTD_IDLE_BYTES = 8 << 20

# Making a context costs more than decoding a small batch.
_idle_lz4: list[object] = []
_idle_zstd: "list[ZstdDecompressor]" = []


class Codec(enum.IntEnum):
    NONE = 0
    GZIP = 1
    SNAPPY = 2
    LZ4 = 3
    ZSTD = 4


def expand(codec: int, data: Buffer) -> Generator[Buffer, None, None]:
    """Decompresses piece by piece, trusting no size that the data declares."""
    if not codec:
        yield data
        return
    total = 0
    try:
        if codec not in _EXPANDERS:
            raise ValueError(f"there is no codec {codec}")
        for chunk in _EXPANDERS[codec](memoryview(data)):
            total += len(chunk)
            _check_expansion(total)
            yield chunk
    except ValueError as error:
        # Kafka has no better code for it, but the message can tell the cause.
        raise KafkaError(
            ErrorCode.UNKNOWN_SERVER_ERROR, f"The batch cannot be decompressed: {error}"
        ) from error


def decompress(codec: int, data: Buffer) -> Buffer:
    return b"".join(expand(codec, data)) if codec else data


def compress(codec: int, chunks: Iterable[Buffer], level: int | None = None) -> Iterator[Buffer]:
    """Compresses piece by piece. Without a level, each codec uses Kafka's default."""
    return _COMPRESSORS[Codec(codec)](chunks, level) if codec else iter(chunks)


def _check_expansion(size: int) -> None:
    if size > MAX_EXPANDED_BYTES:
        raise KafkaError(
            ErrorCode.MESSAGE_TOO_LARGE,
            f"The batch expands to more than {MAX_EXPANDED_BYTES} bytes.",
        )


def _expand_gzip(data: memoryview) -> Iterator[Buffer]:
    import zlib

    member = zlib.decompressobj(_GZIP_WRAPPER)
    position = 0
    while position < len(data):
        if member.eof:
            member = zlib.decompressobj(_GZIP_WRAPPER)
        # zlib copies the input that it leaves over, so it gets a little at a time.
        piece = data[position : position + _CHUNK_BYTES // 8]
        try:
            yield member.decompress(piece, _CHUNK_BYTES)
        except zlib.error as error:
            raise ValueError(error) from error
        position += len(piece) - len(member.unused_data or member.unconsumed_tail)
    if not member.eof:
        raise ValueError("the gzip stream is cut short")


def _expand_snappy(data: memoryview) -> Iterator[Buffer]:
    import cramjam

    xerial = data[: len(_XERIAL_MAGIC)] == _XERIAL_MAGIC
    try:
        for block in _xerial_blocks(data) if xerial else (data,):
            size = cramjam.snappy.decompress_raw_len(block)
            if size > len(block) * _SNAPPY_MAX_RATIO:
                raise ValueError("a snappy block declares an impossible size")
            _check_expansion(size)
            chunk = bytearray(size)
            cramjam.snappy.decompress_raw_into(block, chunk)
            yield chunk
    except cramjam.DecompressionError as error:
        raise ValueError(error) from error


def _xerial_blocks(data: memoryview) -> Iterator[memoryview]:
    end = len(_XERIAL_HEADER)
    while end < len(data):
        start = end + 4
        end = start + int.from_bytes(data[end:start])
        if end > len(data):
            raise ValueError("the snappy stream is cut short")
        yield data[start:end]


@cache  # Importing a dotted name is slow even when it is loaded.
def _lz4_frame() -> Any:
    import lz4.frame

    return lz4.frame


def _expand_lz4(data: memoryview) -> Iterator[Buffer]:
    frame = _lz4_frame()
    if len(data) > 4 and not data[4] & _LZ4_INDEPENDENT_BLOCKS:
        raise ValueError("Java clients cannot read lz4 blocks that depend on each other")
    try:
        context = _idle_lz4.pop()
    except IndexError:
        context = frame.create_decompression_context()
    finished = False
    while not finished:
        try:
            chunk, used, finished = frame.decompress_chunk(context, data, _CHUNK_BYTES)
        except RuntimeError as error:
            raise ValueError(error) from error
        if not (chunk or used):
            raise ValueError("the lz4 frame is cut short")
        data = data[used:]
        yield chunk
    if data:
        raise ValueError("there are bytes after the lz4 frame")
    _idle_lz4.append(context)  # A frame's end has reset it.


def _expand_zstd(data: memoryview) -> Iterator[Buffer]:
    import zstandard

    try:
        context = _idle_zstd.pop()
    except IndexError:
        context = zstandard.ZstdDecompressor()
    try:
        _check_zstd_frames(data)
        reader = context.stream_reader(data, read_across_frames=True)
        while chunk := reader.read(_CHUNK_BYTES):
            yield chunk
    except zstandard.ZstdError as error:
        raise ValueError(error) from error
    if context.memory_size() <= _ZSTD_IDLE_BYTES:
        _idle_zstd.append(context)


def _check_zstd_frames(data: memoryview) -> None:
    """The stream reader takes a frame that is cut short for a whole one; consumers do not."""
    import zstandard

    while data:
        end = zstandard.frame_header_size(data)
        has_checksum = zstandard.get_frame_parameters(data).has_checksum
        last = 0
        while not last and end <= len(data):
            block = int.from_bytes(data[end : end + 3], "little")
            last = block & 1
            end += 3 + (1 if block >> 1 & 3 == _ZSTD_RUN_BLOCK else block >> 3)
        end += 4 * has_checksum
        if end > len(data):
            raise ValueError("the zstd frame is cut short")
        data = data[end:]


def _compress_gzip(chunks: Iterable[Buffer], level: int | None) -> Iterator[Buffer]:
    import zlib

    stream = zlib.compressobj(-1 if level is None else level, wbits=_GZIP_WRAPPER)
    yield from map(stream.compress, chunks)
    yield stream.flush()


def _compress_snappy(chunks: Iterable[Buffer], level: int | None) -> Iterator[Buffer]:
    import cramjam

    yield _XERIAL_HEADER
    for chunk in (memoryview(chunk) for chunk in chunks):
        for start in range(0, len(chunk), _XERIAL_BLOCK_BYTES):
            block = bytes(cramjam.snappy.compress_raw(chunk[start : start + _XERIAL_BLOCK_BYTES]))
            yield len(block).to_bytes(4)
            yield block


def _compress_lz4(chunks: Iterable[Buffer], level: int | None) -> Iterator[Buffer]:
    import lz4.frame

    # Kafka's default level, 9, stands for the fast compressor, which this library calls 0.
    stream = lz4.frame.LZ4FrameCompressor(
        block_linked=False, compression_level=0 if level in (None, 9) else level
    )
    yield stream.begin()
    yield from map(stream.compress, chunks)
    yield stream.flush()


def _compress_zstd(chunks: Iterable[Buffer], level: int | None) -> Iterator[Buffer]:
    import zstandard

    stream = zstandard.ZstdCompressor(3 if level is None else level).compressobj()
    yield from map(stream.compress, chunks)
    yield stream.flush()


_EXPANDERS: dict[int, Callable[[memoryview], Iterator[Buffer]]] = {
    Codec.GZIP: _expand_gzip,
    Codec.SNAPPY: _expand_snappy,
    Codec.LZ4: _expand_lz4,
    Codec.ZSTD: _expand_zstd,
}
_COMPRESSORS: dict[Codec, Callable[[Iterable[Buffer], int | None], Iterator[Buffer]]] = {
    Codec.GZIP: _compress_gzip,
    Codec.SNAPPY: _compress_snappy,
    Codec.LZ4: _compress_lz4,
    Codec.ZSTD: _compress_zstd,
}
