"""Reads a topic's records in one order, forwards or backwards, a page at a time.

The order keeps each partition's records by offset, and merges partitions by time. A record's time
for this purpose is the latest timestamp in its partition up to and including it. That never goes
back, whatever producers' clocks say, and it is how a consumer seeks to a time. Partitions with the
same time go by number.

A place in that order is a cut: for each partition, the offset of the first record after it.
"""

import heapq
from bisect import insort
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING

import trio
from msgspec import Struct

from ....protocol.records import Buffer, Codec, Record, read_records
from ....protocol.walk import Walk
from ...client.reader import SLICE_BYTES, expanded, size_of
from .filters import Filter
from .log import Batch, Log, Outcome
from .side_process import SideProcess

if TYPE_CHECKING:
    from .schemas import RecordSchemas

Cut = dict[int, int]
#: Time, partition and offset; all negated when reading backwards. The least is read first.
Rank = tuple[int, int, int]

_PAGE_BYTES = 32 * 1024 * 1024
_FIRST_FETCH_BYTES, _MOST_FETCH_BYTES = 32 * 1024, 1024 * 1024
_FIRST_SPAN = 64
# This runs on the brokers' event loop, so it pauses after about a millisecond's work.
_WORK_BETWEEN_PAUSES = 256 * 1024
_RECORD_WORK = 1024


class Hit(Struct, gc=False):
    rank: Rank
    partition: int
    record: Record
    outcome: Outcome
    codec: Codec
    #: By how many milliseconds it is dated before an earlier record of its partition.
    backdated: int


class Page(Struct):
    #: In the order of reading.
    hits: list[Hit]
    #: Where to go on.
    reached: Cut
    #: How many offsets lie beyond that.
    left: int
    #: Whether it stopped for time or for a quota, with room for more.
    is_unfinished: bool
    #: Whether it searched a record that names a schema and could not be decoded.
    met_undecoded: bool


class _Lane:
    """What is left to read of one partition."""

    def __init__(self, log: Log, unread: range) -> None:
        self.log = log
        self.unread = unread
        #: The least and the greatest offset of the matches that did not fit the page.
        self.spilled: tuple[int, int] | None = None
        self.fetch_bytes = _FIRST_FETCH_BYTES
        #: Backwards, how many offsets one fetch is expected to cover.
        self.span = _FIRST_SPAN

    async def take_first(self) -> list[Batch]:
        start, stop = self.unread.start, self.unread.stop
        batches, reached = await self._fetch(start)
        self.unread = range(reached, stop)
        return batches

    async def take_last(self) -> list[Batch]:
        """A log is only read forwards, so this guesses where the last fetch's worth begins."""
        start, stop = self.unread.start, self.unread.stop
        offset = max(stop - self.span, start)
        batches, reached = await self._fetch(offset)
        while reached < stop:
            offset = max(reached, stop - (reached - offset))
            batches, reached = await self._fetch(offset)
        if batches:
            offset = max(min(offset, batches[0].header.base_offset), start)
        self.unread = range(start, offset)
        size = sum(len(each.data) for each in batches)
        growth = min(0.75 * self.fetch_bytes / (size + 1), 16)
        self.span = max(int(growth * (stop - offset)), 1)
        return batches

    async def _fetch(self, offset: int) -> tuple[list[Batch], int]:
        """With the offset up to which they cover what is unread."""
        stop = self.unread.stop
        batches: list[Batch] = []
        for batch in await self.log.batches(offset, self.fetch_bytes):
            if batch.header.base_offset >= stop:
                return batches, stop
            batches.append(batch)
        return batches, min(batches[-1].header.last_offset + 1, stop) if batches else stop


class Scan:
    """Finds one page. It always reads on in the partition that is furthest behind."""

    def __init__(
        self,
        wanted: Filter,
        schemas: "RecordSchemas | None",
        side_process: SideProcess,
        *,
        forward: bool,
        with_aborted: bool,
        most: int,
    ) -> None:
        self._wanted = wanted
        self._schemas = schemas if wanted.is_set else None
        self._side_process = side_process
        self._forward = forward
        self._with_aborted = with_aborted
        self._most = most
        self._lanes: dict[int, _Lane] = {}
        self._hits: list[Hit] = []
        self._size = 0
        #: The rank of the first match that does not fit the page.
        self._limit: Rank | None = None
        self._work = 0
        self._met_undecoded = False

    async def run(
        self, ranges: Mapping[Log, range], seconds: float, must_stop: Callable[[], object]
    ) -> Page:
        """`seconds` and `must_stop` count only once each partition has been read from, so that
        every page gets somewhere."""
        self._lanes = {log.index: _Lane(log, unread) for log, unread in ranges.items()}
        # For each partition, a rank that none of its unread records comes before.
        fronts: list[tuple[Rank, int]] = []

        async def advance(lane: _Lane) -> None:
            front = await self._read(lane)
            if lane.unread:
                heapq.heappush(fronts, (front, lane.log.index))

        for lane in self._lanes.values():
            if lane.unread:
                await advance(lane)
        deadline = trio.current_time() + seconds
        while fronts and not self._is_full_before(fronts[0][0]):
            if trio.current_time() >= deadline or must_stop():
                while self._hits and self._hits[-1].rank >= fronts[0][0]:
                    self._spill(self._hits.pop())  # Another partition may hold an earlier one.
                return self._page(is_unfinished=True)
            await advance(self._lanes[heapq.heappop(fronts)[1]])
        return self._page(is_unfinished=False)

    def _is_full_before(self, rank: Rank) -> bool:
        if len(self._hits) == self._most:
            return self._hits[-1].rank < rank
        return self._limit is not None and self._limit < rank

    def _page(self, is_unfinished: bool) -> Page:
        reached, left = {}, 0
        for index, lane in self._lanes.items():
            start, stop = lane.unread.start, lane.unread.stop
            if lane.spilled:
                start, stop = min(start, lane.spilled[0]), max(stop, lane.spilled[1] + 1)
            reached[index] = start if self._forward else stop
            left += stop - start
        return Page(self._hits, reached, left, is_unfinished, self._met_undecoded)

    def _rank(self, time: int, index: int, offset: int) -> Rank:
        return (time, index, offset) if self._forward else (-time, -index, -offset)

    async def _read(self, lane: _Lane) -> Rank:
        """Takes one fetch off the near end of the lane, and returns the lane's new front."""
        log, unread = lane.log, lane.unread
        first = time = None
        size = 0
        for batch in await (lane.take_first() if self._forward else lane.take_last()):
            if batch.header.count:
                data = await expanded(batch.header, batch.data)
                size += len(data)
                if time is None:
                    first = time = await self._time_of_first(log, batch, data)
                time = await self._sift(log, batch, data, unread, time)
        if size < _MOST_FETCH_BYTES // 2:
            lane.fetch_bytes = min(4 * lane.fetch_bytes, _MOST_FETCH_BYTES)
        if self._forward:
            return self._rank(time or 0, log.index, lane.unread.start)
        return self._rank(2**63 if first is None else first, log.index, lane.unread.stop - 1)

    async def _time_of_first(self, log: Log, batch: Batch, data: Buffer) -> int:
        """Of the batch's first record that is not deleted."""
        own = 0
        for record in _records(batch, data):
            if record.offset >= log.start:
                own = max(record.timestamp, 0)
                break
            await self._pause_after(_RECORD_WORK + size_of(record))
        return await log.latest_time(batch.header.base_offset, own)

    async def _sift(self, log: Log, batch: Batch, data: Buffer, unread: range, time: int) -> int:
        """Offers a batch's matches. `time` is that of the record before, and then of its last."""
        header = batch.header
        is_hidden = header.is_control or (batch.outcome == "aborted" and not self._with_aborted)
        await self._pause_after(_RECORD_WORK + len(data))
        is_ruled_out = is_hidden or not await self._may_match_in(data)
        if is_ruled_out and (is_hidden or not self._schemas) and header.base_offset >= log.start:
            return max(time, header.max_timestamp)
        some: list[tuple[int, Record]] = []
        work = 0
        for record in _records(batch, data):
            if record.offset >= log.start:
                time = max(time, record.timestamp)
                if record.offset in unread and not is_hidden:
                    some.append((time, record))
            work += _RECORD_WORK + size_of(record)
            if work >= _WORK_BETWEEN_PAUSES:
                await self._offer(log.index, some, batch, is_ruled_out, work)
                some, work = [], 0
        await self._offer(log.index, some, batch, is_ruled_out, work)
        return time

    async def _may_match_in(self, data: Buffer) -> bool:
        """A thread will do for a large batch, since RE2 lets other threads run."""
        test = partial(self._wanted.may_match_in, data)
        return test() if len(data) <= SLICE_BYTES else await trio.to_thread.run_sync(test)

    async def _offer(
        self,
        index: int,
        some: list[tuple[int, Record]],
        batch: Batch,
        is_ruled_out: bool,
        work: int,
    ) -> None:
        """What was ruled out by its bytes can still match once it is decoded."""
        await self._pause_after(work)
        decoded = await self._schemas.decode([each[1] for each in some]) if self._schemas else {}
        if is_ruled_out and not decoded:
            return
        self._met_undecoded |= not all(each.is_whole for each in decoded.values())
        outcome, codec = batch.outcome, Codec(batch.header.codec)
        for time, record in some:
            shown = decoded[record.offset].record if record.offset in decoded else record
            if not self._wanted.is_set or await self._matches(shown):
                rank = self._rank(time, index, record.offset)
                self._keep(Hit(rank, index, record, outcome, codec, time - record.timestamp))

    async def _matches(self, record: Record) -> bool:
        size = size_of(record)
        await self._pause_after(size)  # Decoded, it may be far larger than it was counted.
        return await self._side_process.run_if_large(size, partial(self._wanted.matches, record))

    def _keep(self, hit: Hit) -> None:
        if self._limit is not None and hit.rank > self._limit:
            self._spill(hit)
            return
        insort(self._hits, hit, key=attrgetter("rank"))
        self._size += size_of(hit.record)
        while len(self._hits) > (self._most if self._size <= _PAGE_BYTES else 1):
            last = self._hits.pop()
            self._size -= size_of(last.record)
            self._limit = last.rank
            self._spill(last)

    def _spill(self, hit: Hit) -> None:
        lane, offset = self._lanes[hit.partition], hit.record.offset
        least, most = lane.spilled or (offset, offset)
        lane.spilled = min(least, offset), max(most, offset)

    async def _pause_after(self, work: int) -> None:
        self._work += work
        if self._work >= _WORK_BETWEEN_PAUSES:
            self._work = 0
            await trio.lowlevel.checkpoint()


def _records(batch: Batch, data: Buffer) -> Iterable[Record]:
    walk = Walk(data, None, batch.header.count, batch.header.base_timestamp)
    walk.longest_copied = SLICE_BYTES
    return read_records(walk, batch.header)
