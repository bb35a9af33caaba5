"""Finding records by time."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, TypeVar, cast

from ...protocol.compression import expand
from ...protocol.errors import KafkaError
from ...protocol.records import (
    HEADER_SIZE,
    BatchHeader,
    first_record_at_or_after,
    latest_time_within,
    read_header,
)
from ..segment.scan import read_batches
from ..segment.segment import Segment
from ..steps import SLOW_BYTES

T = TypeVar("T")


class PutOff(Exception):
    """The look-up needs a walk that is worth a thread."""


class Walks:
    """Walks the records of the batches that a look-up comes to."""

    def over(self, batch: memoryview, walk: Callable[..., T], *arguments: int) -> T:
        return walk(batch, *arguments)


class ThreadedWalks(Walks):
    """Raises PutOff for a batch that expands far. Call `run` in a thread, and look up again."""

    def __init__(self) -> None:
        self.waiting: set[tuple[Any, ...]] = set()
        self._results: dict[tuple[Any, ...], object] = {}

    def over(self, batch: memoryview, walk: Callable[..., T], *arguments: int) -> T:
        codec = read_header(batch).codec
        sizes = accumulate(map(len, expand(codec, batch[HEADER_SIZE:])))
        if not codec or all(size <= SLOW_BYTES for size in sizes):
            return walk(batch, *arguments)
        call = walk, bytes(batch), *arguments
        if call not in self._results:
            self.waiting.add(call)
            raise PutOff
        if isinstance(result := self._results[call], KafkaError):
            raise result
        return cast(T, result)

    def run(self) -> None:
        while self.waiting:
            call = self.waiting.pop()
            try:
                self._results[call] = call[0](*call[1:])
            except KafkaError as error:
                self._results[call] = error


AT_ONCE = Walks()


def find_time(
    segments: Sequence[Segment], timestamp: int, start: int, below: int, walks: Walks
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
            if found := walks.over(batch, first_record_at_or_after, timestamp, start):
                return (*found, header.leader_epoch) if found[0] < below else None
    return None


def find_latest_time(segments: Sequence[Segment], start: int, below: int, walks: Walks) -> int:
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
                stop = min(below, header.last_offset + 1)
                latest = max(latest, walks.over(batch, latest_time_within, start, stop))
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
