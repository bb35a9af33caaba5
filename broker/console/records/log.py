"""One partition, as the console asks its leader about it."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Literal, NamedTuple, TypeVar, cast

from ....protocol.api import Api, Req, Resp
from ....protocol.client_rules import BatchFilter
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import fetch, list_offsets
from ....protocol.records import BatchHeader, iter_batches
from ...client.client import ClusterClient, check
from ...client.offsets import leaders_of
from ...client.reader import LAST_VERSION_FOR_LEADERS, check_batch

T = TypeVar("T")
#: What became of a record's transaction. It is empty if that was committed, or there was none.
Outcome = Literal["", "aborted", "unknown"]

_LAST_TIME = 2**63 - 1


class Batch(NamedTuple):
    header: BatchHeader
    data: memoryview
    outcome: Outcome


class Deleted(KafkaError):
    """Retention has overtaken the reader, or the log was cut back. A new look can succeed."""

    def __init__(self) -> None:
        super().__init__(ErrorCode.OFFSET_OUT_OF_RANGE, "Records were deleted while being read.")


class Log:
    def __init__(
        self, client: ClusterClient, topic: str, index: int, leader: int, start: int, stable: int
    ) -> None:
        self.index = index
        self.start = start
        self._client = client
        self._topic = topic
        self._leader: int | None = leader
        #: Every transaction before this offset has ended.
        self._stable = stable

    async def batches(self, offset: int, most_bytes: int) -> Iterator[Batch]:
        """From the one that holds `offset`. There are none if no record is left after it."""
        # Only a consumer of committed records is told which are aborted.
        committed = offset < self._stable
        wanted = fetch.FetchPartition(
            partition=self.index, fetch_offset=offset, partition_max_bytes=most_bytes
        )
        request = fetch.FetchRequest(
            max_wait_ms=0,
            min_bytes=0,
            max_bytes=most_bytes,
            isolation_level=int(committed),
            topics=[fetch.FetchTopic(topic=self._topic, partitions=[wanted])],
        )

        async def attempt() -> fetch.PartitionData:
            response = await self._ask(fetch.FETCH, request, LAST_VERSION_FOR_LEADERS)
            check(response)
            result = response.responses[0].partitions[0]
            if result.error_code is ErrorCode.OFFSET_OUT_OF_RANGE:
                raise Deleted
            check(result)
            if offset >= (result.last_stable_offset if committed else result.high_watermark):
                raise KafkaError(ErrorCode.OFFSET_NOT_AVAILABLE, "A new leader is catching up.")
            return result

        return self._judged(await self._retry(attempt), committed)

    def _judged(self, result: fetch.PartitionData, committed: bool) -> Iterator[Batch]:
        aborted = result.aborted_transactions or ()
        visible = BatchFilter((each.producer_id, each.first_offset) for each in aborted)
        for header, data in iter_batches(cast(memoryview, result.records or b"")):
            check_batch(self._topic, self.index, header, data)
            if not header.is_transactional:
                yield Batch(header, data, "")
            elif committed:
                yield Batch(header, data, "" if visible.passes(header) else "aborted")
            else:
                yield Batch(header, data, "unknown")

    async def first_at(self, time: int) -> tuple[int, int] | None:
        """The offset and the timestamp of the first record that is no older than `time`."""
        if time > _LAST_TIME:
            return None
        wanted = list_offsets.ListOffsetsPartition(partition_index=self.index, timestamp=time)
        topic = list_offsets.ListOffsetsTopic(name=self._topic, partitions=[wanted])
        request = list_offsets.ListOffsetsRequest(replica_id=-1, topics=[topic])

        async def attempt() -> tuple[int, int] | None:
            result = (await self._ask(list_offsets.LIST_OFFSETS, request)).topics[0].partitions[0]
            check(result)
            return None if result.offset < 0 else (result.offset, result.timestamp)

        return await self._retry(attempt)

    async def latest_time(self, before: int, least: int = 0) -> int:
        """The latest timestamp before an offset, or `least` if that is later.

        No request tells it, so this closes in on it. While clocks agree, one question is enough.
        """
        step = 1
        while step and before > self.start:
            found = await self.first_at(least + step)
            if found and found[0] < before:
                least, step = max(found[1], least + step), step * 2
            else:
                step //= 2
        return least

    async def _retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        async def at_the_leader() -> T:
            try:
                return await attempt()
            except (KafkaError, OSError):
                self._leader = None
                raise

        return await self._client.retry(at_the_leader)

    async def _ask(self, api: Api[Req, Resp], request: Req, newest: int | None = None) -> Resp:
        if self._leader is None:
            (self._leader,) = await leaders_of(self._client, self._topic, [self.index])
        return await self._client.request(self._leader, api, request, newest)
