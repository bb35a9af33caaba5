"""Reading a segment file from end to end, trusting none of it. Safe in any thread."""

from collections.abc import Iterator

from ...protocol.checksum import crc32c
from ...protocol.records import CRC_FROM, HEADER_SIZE, MAGIC, PREFIX_SIZE, BatchHeader, read_header
from ..disk import File
from ..errors import Damage

# Reads double in size, since a look-up wants only the first few batches.
_FIRST_READ_BYTES = 4 << 10
_LARGEST_READ_BYTES = 256 << 10


def read_batches(
    file: File, path: str, start: int = 0, end: int | None = None, offset: int = 0
) -> Iterator[tuple[int, BatchHeader, memoryview]]:
    """Yields the position, header and bytes of each batch between two positions.

    Raises `Damage` at the first that is cut short, fails its checksum or does not follow the one
    before. The first must not begin below `offset`.
    """
    end = file.size() if end is None else end
    position = chunk_start = chunk_end = start
    chunk = memoryview(b"")

    def fill(needed: int) -> None:
        nonlocal chunk, chunk_start, chunk_end
        if position + needed <= end:
            ahead = min(position - start + _FIRST_READ_BYTES, _LARGEST_READ_BYTES)
            size = min(max(needed + HEADER_SIZE, ahead), end - position)
            chunk = memoryview(file.read_at(position, size))
            chunk_start, chunk_end = position, position + len(chunk)
        if position + needed > chunk_end:
            raise Damage(path, position, "a batch is cut short")

    while position < end:
        if position + HEADER_SIZE > chunk_end:
            fill(HEADER_SIZE)
        header = read_header(chunk, position - chunk_start)
        size = header.length + PREFIX_SIZE
        if header.magic != MAGIC or size < HEADER_SIZE or header.last_offset_delta < 0:
            raise Damage(path, position, "no batch begins here")
        if position + size > chunk_end:
            fill(size)
        batch = chunk[position - chunk_start : position - chunk_start + size]
        if crc32c(batch[CRC_FROM:]) != header.crc:
            raise Damage(path, position, "a batch fails its checksum")
        if header.base_offset < offset:
            raise Damage(path, position, f"a batch has offset {header.base_offset}, not {offset}")
        yield position, header, batch
        offset = header.base_offset + header.last_offset_delta + 1
        position += size
