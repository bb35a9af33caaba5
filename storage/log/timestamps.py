"""Finding records by time."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from ...protocol.records import BatchHeader, first_record_at_or_after, iter_records
from ..segment.scan import read_batches
from ..segment.segment import Segment


def find_time(
    segments: Sequence[Segment], timestamp: int, start: int, below: int
) -> tuple[int, int, int] | None:
    """The offset, timestamp and leader epoch of the first record that is no older."""
    for segment in segments:
        if segment.max_timestamp < timestamp or not segment.size:
            continue
        index = segment.index
        entry = bisect_left(index.times, timestamp)
        near = segment.offset_of_max_timestamp if timestamp >= 0 else start
        if entry < len(index.times) and timestamp >= 0:
            near = segment.base_offset + index.time_offsets[entry]
        # Had the time been reached by an earlier offset entry, that would have a time entry.
        for header, batch in _batches_from(segment, max(near, start), below):
            if header.max_timestamp < timestamp or header.last_offset < start:
                continue
            if header.base_offset >= start:
                found = first_record_at_or_after(batch, timestamp)
            else:
                records = _times_within(batch, start, below)
                found = next((each for each in records if each[1] >= timestamp), None)
            if found:
                return (*found, header.leader_epoch) if found[0] < below else None
    return None


def find_latest_time(segments: Sequence[Segment], start: int, below: int) -> int:
    """The greatest timestamp between two offsets, or -1."""
    latest = -1
    for segment in reversed(segments):
        if segment.max_timestamp <= latest or segment.base_offset >= below:
            continue
        if segment.base_offset >= start and segment.offset_of_max_timestamp < below:
            latest = segment.max_timestamp
            continue
        near = start
        if segment.base_offset >= start:
            index, near = segment.index, below
            if entry := bisect_left(index.time_offsets, below - segment.base_offset):
                latest = max(latest, index.times[entry - 1])
        for header, batch in _batches_from(segment, near, below):
            if header.max_timestamp <= latest or header.last_offset < start:
                continue
            if start <= header.base_offset and header.last_offset < below and header.count:
                latest = header.max_timestamp
            else:
                latest = max([latest, *(time for _, time in _times_within(batch, start, below))])
            if latest == segment.max_timestamp:
                break
    return latest


def _batches_from(
    segment: Segment, offset: int, below: int
) -> Iterator[tuple[BatchHeader, memoryview]]:
    """Begins at the last offset entry that is below `offset`."""
    position = segment.slot_start(segment.slot_before(offset))
    for _, header, batch in read_batches(segment.file.open(), segment.path, position, segment.size):
        if header.base_offset >= below:
            return
        yield header, batch


def _times_within(batch: memoryview, start: int, below: int) -> Iterator[tuple[int, int]]:
    for record in iter_records(batch):
        if start <= record.offset < below:
            yield record.offset, record.timestamp
