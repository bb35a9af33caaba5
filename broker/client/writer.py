"""An idempotent producer: what it has sent is stored once and in order, also across failovers."""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial

from ...protocol.client_rules import partition_of_key
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.init_producer_id import INIT_PRODUCER_ID, InitProducerIdRequest
from ...protocol.messages.produce import (
    PRODUCE,
    PartitionProduceData,
    ProduceRequest,
    TopicProduceData,
)
from ...protocol.records import Codec, Record, build_batch
from .client import ClusterClient, check
from .offsets import leaders_of

_BATCH_RECORDS = 8192
_BATCH_BYTES = 1_000_000
_LAST_VERSION_BY_NAME = 12


class IdempotentWriter:
    def __init__(
        self,
        client: ClusterClient,
        topic: str,
        codec: Codec,
        partition: int | None,
        run: Callable[[Callable[[], bytearray]], Awaitable[bytearray]] | None = None,
    ) -> None:
        """With `run`, batches are built by way of it, and so can be built off the event loop."""
        #: How many records the brokers have acknowledged.
        self.written = 0
        self._client = client
        self._topic = topic
        self._codec = codec
        self._partition = partition
        self._run = run
        self._leaders: dict[int, int] = {}
        self._sequences: dict[int, int] = {}
        self._largest_batch = _BATCH_BYTES
        self._turn = time.time_ns() // 1000

    async def start(self) -> None:
        client = self._client
        self._partitions = len((await client.topic(self._topic)).partitions)
        if self._partition is not None:
            await leaders_of(client, self._topic, [self._partition])

        async def identify() -> int:
            request = InitProducerIdRequest(transactional_id=None, transaction_timeout_ms=-1)
            response = await client.request(None, INIT_PRODUCER_ID, request)
            check(response)
            return response.producer_id

        self._producer_id = await client.retry(identify)

    def resume(self, producer_id: int, sequence: int, leader: int) -> None:
        """In place of `start`, for a writer of one partition: go on as that producer."""
        assert self._partition is not None
        self._producer_id = producer_id
        self._sequences[self._partition], self._leaders[self._partition] = sequence, leader

    async def write(self, records: Sequence[Record]) -> None:
        """Keys are placed as Java's client does. Each call's other records share a partition."""
        self._turn += 1
        placed: dict[int, list[Record]] = {}
        if self._partition is not None:
            placed[self._partition] = list(records)
        else:
            count = self._partitions
            unkeyed = self._turn % count
            for record in records:
                index = unkeyed if record.key is None else partition_of_key(record.key, count)
                placed.setdefault(index, []).append(record)
        for index, some in placed.items():
            for part in _in_parts(some, _BATCH_RECORDS):
                await self._send(index, part)

    async def _send(self, index: int, records: Sequence[Record]) -> None:
        sequence = self._sequences.get(index, 0)
        build = partial(
            build_batch,
            records,
            time.time_ns() // 1_000_000,
            codec=self._codec,
            producer_id=self._producer_id,
            producer_epoch=0,
            base_sequence=sequence,
        )
        batch = await self._run(build) if self._run else build()
        if len(records) == 1 or len(batch) <= self._largest_batch:
            try:
                await self._client.retry(lambda: self._attempt(index, batch))
            except KafkaError as error:
                if error.code is not ErrorCode.MESSAGE_TOO_LARGE or len(records) == 1:
                    raise
                self._largest_batch = len(batch) // 2
            else:
                self._sequences[index] = (sequence + len(records)) & 0x7FFFFFFF
                self.written += len(records)
                return
        for part in _in_parts(records, max(1, len(records) * self._largest_batch // len(batch))):
            await self._send(index, part)

    async def _attempt(self, index: int, batch: bytearray) -> None:
        leader = self._leaders.pop(index, None)  # It stays forgotten if this fails.
        if leader is None:
            (leader,) = await leaders_of(self._client, self._topic, [index])
        data = PartitionProduceData(index=index, records=batch)
        request = ProduceRequest(
            acks=-1,
            timeout_ms=int(self._client.timeout * 1000),
            topic_data=[TopicProduceData(name=self._topic, partition_data=[data])],
        )
        response = await self._client.request(leader, PRODUCE, request, _LAST_VERSION_BY_NAME)
        check(response.responses[0].partition_responses[0])
        self._leaders[index] = leader


def _in_parts(records: Sequence[Record], size: int) -> Iterator[Sequence[Record]]:
    return (records[start : start + size] for start in range(0, len(records), size))
