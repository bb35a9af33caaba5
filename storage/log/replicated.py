"""Batches that come from another log, with their offsets and epochs."""

from typing import TypeAlias

from ...protocol.checksum import crc32c
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.records import CRC_FROM, MAGIC, BatchHeader, iter_batches
from ..config import LogConfig
from ..disk import Buffer
from ..segment.segment import Segment
from .retention import is_full

Batches: TypeAlias = list[tuple[BatchHeader, memoryview]]


def checked_batches(data: Buffer, offset: int) -> Batches:
    """The whole batches in `data`, which are to follow a log that ends at `offset`."""
    batches = list(iter_batches(data))
    for header, batch in batches:
        if header.magic != MAGIC or crc32c(batch[CRC_FROM:]) != header.crc:
            raise KafkaError(ErrorCode.CORRUPT_MESSAGE, f"The batch at {offset} is corrupt.")
        if header.base_offset < offset or header.last_offset_delta < 0:
            message = f"A batch begins at offset {header.base_offset}, below {offset}."
            raise KafkaError(ErrorCode.CORRUPT_MESSAGE, message)
        offset = header.base_offset + header.last_offset_delta + 1
    return batches


def next_write(segment: Segment, batches: Batches, config: LogConfig, now: int) -> tuple[int, int]:
    """The count and size of as many as fit in the segment, or else of one that begins the next."""
    count, size = 1, len(batches[0][1])
    if segment.size and not is_full(segment, segment.size + size, batches[0][0], config, now):
        for header, batch in batches[1:]:
            if is_full(segment, segment.size + size + len(batch), header, config, now):
                break
            count, size = count + 1, size + len(batch)
    return count, size
