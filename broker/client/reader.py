"""A consumer outside any group. It commits nothing, so it disturbs nobody."""

from collections.abc import Awaitable, Callable, Mapping
from typing import cast

import trio

from ...protocol.client_rules import BatchFilter
from ...protocol.compression import Buffer, expand
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.headers import EncodedHeaders
from ...protocol.messages.fetch import (
    FETCH,
    FetchPartition,
    FetchRequest,
    FetchTopic,
    PartitionData,
)
from ...protocol.records import (
    HEADER_SIZE,
    BatchHeader,
    Record,
    crc_matches,
    iter_batches,
    read_records,
)
from ...protocol.walk import Walk
from .client import ClusterClient, CommandError, check
from .offsets import Position, leaders_of, resolve

_WAIT_MS = 500
_PARTITION_BYTES = 2 * 1024 * 1024
_REPLY_BYTES = 8 * 1024 * 1024
# Later versions are answered by a former leader too, which may have fallen behind.
LAST_VERSION_FOR_LEADERS = 10
# The console reads on a broker's own event loop, so the work pauses after this many bytes' worth.
SLICE_BYTES = 1024 * 1024
_RECORD_COST = 512
_HEADER_COST = 128
_NO_END = 2**63
_GROWTH_SECONDS = 2


class Reader:
    """Gives `deliver` each partition's records in order, from `starts` to below `ends`.

    `missed` is told of each partition's offsets that were deleted before they could be read.
    """

    def __init__(
        self,
        client: ClusterClient,
        topic: str,
        starts: Mapping[int, int],
        ends: Mapping[int, int] | None,
        committed: bool,
        deliver: Callable[[int, list[Record]], Awaitable[None] | None],
        reply_bytes: int = _REPLY_BYTES,
        missed: Callable[[int, range], None] = lambda index, offsets: None,
    ) -> None:
        self._client = client
        self._topic = topic
        self._offsets = dict(starts)
        self._ends = dict.fromkeys(starts, _NO_END) if ends is None else ends
        self._committed = committed
        self._deliver = deliver
        self._reply_bytes = reply_bytes
        self._missed = missed

    async def run(self) -> None:
        async with trio.open_nursery() as self._nursery:
            await self._assign(list(self._offsets))

    async def run_on_whole_topic(self) -> None:
        """Without an end. A partition that is added meanwhile is read from its start."""
        while True:
            async with trio.open_nursery() as self._nursery:
                await self._assign(list(self._offsets))
                count = await self._wait_for_more_partitions()
                self._nursery.cancel_scope.cancel()
            self._offsets = dict.fromkeys(range(count), 0) | self._offsets
            self._ends = dict.fromkeys(self._offsets, _NO_END)

    async def _wait_for_more_partitions(self) -> int:
        while True:
            await trio.sleep(_GROWTH_SECONDS)
            topic = await self._client.retry(lambda: self._client.topic(self._topic))
            if len(topic.partitions) > len(self._offsets):
                return len(topic.partitions)

    async def _assign(self, indexes: list[int]) -> None:
        """Start a task for each leader, so that an idle broker's long poll delays no other."""
        client = self._client
        leaders = await client.retry(lambda: leaders_of(client, self._topic, indexes))
        for leader, led in leaders.items():
            self._nursery.start_soon(self._follow, leader, led)

    async def _follow(self, leader: int | None, indexes: list[int]) -> None:
        async def attempt() -> list[PartitionData]:
            nonlocal leader, indexes
            asked, leader = leader, None  # It stays forgotten if this fails.
            if asked is None:
                (asked, indexes), *others = (
                    await leaders_of(self._client, self._topic, indexes)
                ).items()
                for other in others:
                    self._nursery.start_soon(self._follow, *other)
            results = await self._fetch(asked, indexes)
            leader = asked
            return results

        while indexes := [index for index in indexes if self._offsets[index] < self._ends[index]]:
            for result in await self._client.retry(attempt):
                await self._take(result)
            indexes.append(indexes.pop(0))  # Each has its turn at the head of a full reply.

    async def _fetch(self, leader: int, indexes: list[int]) -> list[PartitionData]:
        wanted = [
            FetchPartition(
                partition=index,
                fetch_offset=self._offsets[index],
                partition_max_bytes=_PARTITION_BYTES,
            )
            for index in indexes
        ]
        request = FetchRequest(
            max_wait_ms=min(_WAIT_MS, int(self._client.timeout * 500)),
            min_bytes=1,
            max_bytes=self._reply_bytes,
            isolation_level=int(self._committed),
            topics=[FetchTopic(topic=self._topic, partitions=wanted)],
        )
        response = await self._client.request(leader, FETCH, request, LAST_VERSION_FOR_LEADERS)
        check(response)
        results = [result for topic in response.responses for result in topic.partitions]
        for result in results:
            if result.error_code is ErrorCode.OFFSET_OUT_OF_RANGE:
                # Retention has overtaken us, or the log was cut back.
                index = result.partition_index
                was = self._offsets[index]
                nearest = await resolve(self._client, self._topic, [index], Position(offset=was))
                if nearest[index] < was:
                    raise CommandError(
                        f"{self._topic}-{index} was cut back while it was being read."
                    )
                if gone := range(was, min(nearest[index], self._ends[index])):
                    self._missed(index, gone)
                self._offsets[index] = nearest[index]
            elif result.error_code:
                raise KafkaError(result.error_code)
        return results

    async def _take(self, result: PartitionData) -> None:
        index = result.partition_index
        wanted = range(self._offsets[index], self._ends[index])
        aborted = result.aborted_transactions or ()
        visible = BatchFilter((each.producer_id, each.first_offset) for each in aborted)
        some: list[Record] = []
        reached, work = wanted.start, 0
        for header, batch in iter_batches(cast(memoryview, result.records or b"")):
            check_batch(self._topic, index, header, batch)
            if visible.passes(header):
                data = await expanded(header, batch)
                walk = Walk(data, None, header.count, header.base_timestamp)
                for record in read_records(walk, header):
                    if record.offset in wanted:
                        some.append(record)
                    work += _RECORD_COST + size_of(record)
                    if work >= SLICE_BYTES:
                        await self._hand_over(index, some, record.offset + 1)
                        some, work = [], 0
            reached = header.last_offset + 1
        await self._hand_over(index, some, reached)

    async def _hand_over(self, index: int, records: list[Record], reached: int) -> None:
        if records and (delivery := self._deliver(index, records)):
            await delivery
        self._offsets[index] = max(self._offsets[index], reached)
        await trio.lowlevel.checkpoint()


def check_batch(topic: str, index: int, header: BatchHeader, batch: memoryview) -> None:
    if not crc_matches(batch):
        place = f"offset {header.base_offset} of {topic}-{index}"
        raise CommandError(f"The batch at {place} is damaged, or of a format before Kafka 0.11.")


def size_of(record: Record) -> int:
    """About what it takes in memory once its headers are built."""
    size = len(record.key or b"") + len(record.value or b"") + _HEADER_COST * len(record.headers)
    if isinstance(record.headers, EncodedHeaders):
        return size + len(record.headers.data)
    for name, value in record.headers:
        size += len(name) + len(value or b"")
    return size


async def expanded(header: BatchHeader, batch: memoryview) -> Buffer:
    if not header.codec:
        return batch[HEADER_SIZE:]
    data, paused_at = bytearray(), 0
    for piece in expand(header.codec, batch[HEADER_SIZE:]):
        data += piece
        if len(data) - paused_at >= SLICE_BYTES:
            paused_at = len(data)
            await trio.lowlevel.checkpoint()
    return memoryview(data)
