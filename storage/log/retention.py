"""When a segment ends, and when it goes."""

from collections.abc import Sequence
from zlib import crc32

from ...protocol.records import BatchHeader
from ..config import LogConfig
from ..segment.segment import MAX_RELATIVE_OFFSET, Segment

_INDEX_ENTRY_BYTES = 8


def is_full(segment: Segment, size: int, header: BatchHeader, config: LogConfig, now: int) -> bool:
    """Whether a batch that would bring the segment to `size` belongs in a new one."""
    last_offset = header.base_offset + header.last_offset_delta
    if size > config.segment_bytes or last_offset - segment.base_offset > MAX_RELATIVE_OFFSET:
        return True
    if len(segment.index.offsets) * _INDEX_ENTRY_BYTES >= config.segment_index_bytes:
        return True
    # As in Kafka, a segment ages by its records' clock where they have one.
    first = segment.first_timestamp
    age = header.max_timestamp - first if first >= 0 else now - segment.created_at
    if age <= config.segment_ms - config.segment_jitter_ms:
        return False
    jitter = min(config.segment_jitter_ms, config.segment_ms)
    return age > config.segment_ms - crc32(segment.folder.name.encode()) % (jitter + 1)


def may_expire(config: LogConfig, oldest: int, size: int, now: int) -> bool:
    """Whether a log is past a limit, given when its first segment was last modified."""
    return "delete" in config.cleanup_policy and (
        0 <= config.retention_ms < now - oldest or 0 <= config.retention_bytes <= size
    )


def retained_from(
    segments: Sequence[Segment], config: LogConfig, high_watermark: int, now: int
) -> int:
    """The offset below which whole segments may go."""
    size, offset = sum(segment.size for segment in segments), 0
    for segment in segments:
        size -= segment.size
        if segment.end_offset > high_watermark or not segment.size:
            break
        if not may_expire(config, segment.last_modified, size, now):
            break
        offset = segment.end_offset
    return offset
