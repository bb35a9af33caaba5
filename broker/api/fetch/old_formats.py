"""Fetch before version 4, whose clients read only record formats 0 and 1."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import trio

from ....protocol.compression import Codec
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.message_sets import to_messages
from ....protocol.messages.fetch import (
    FetchableTopicResponse,
    FetchPartition,
    FetchRequest,
    FetchResponse,
    FetchTopic,
    PartitionData,
)
from ....protocol.records import HEADER_SIZE, iter_batches, read_header
from ....storage.segment.region import Region
from ...host import Pool
from ...pending import Eventually, settled
from ..caller import Caller
from .regions import check_regions

# This waits in a task, which does not notice that its client has left.
_LONGEST_WAIT_SECONDS = 30
_FORMAT_1_FROM_VERSION = 2
_SOFT_LIMIT_FROM_VERSION = 3
# Converting is slow and its result is held in memory. So a reply takes no further partition once
# it has this size, and of each partition only this much, or one batch.
_MOST_BYTES, _MOST_BYTES_OF_ONE = 8 << 20, 1 << 20

_Place = tuple[str, int]


async def fetch_in_old_format(
    caller: Caller,
    request: FetchRequest,
    fetch: Callable[[Caller, FetchRequest], Eventually[FetchResponse]],
) -> FetchResponse:
    """Converts what `fetch` finds.

    These formats cannot show a marker, or a batch that compaction has emptied. A client that got
    nothing in their place would ask for the same offset for ever, so the fetch goes on past them.
    """
    deadline = trio.current_time() + min(request.max_wait_ms / 1000, _LONGEST_WAIT_SECONDS)
    wanted = {(t.topic, each.partition): each for t in request.topics for each in t.partitions}
    conversion = _Conversion(caller, request, wanted)
    while True:
        request.max_wait_ms = int((deadline - trio.current_time()) * 1000)
        response = await settled(fetch(caller, request))
        passed = await conversion.take(response)
        if not passed:
            return FetchResponse(
                throttle_time_ms=response.throttle_time_ms, responses=conversion.topics()
            )
        if conversion.has_news():
            deadline = trio.current_time()
            request.topics = [FetchTopic(topic=at[0], partitions=[wanted[at]]) for at in passed]


class _Conversion:
    """The reply to one request, as far as it is known."""

    def __init__(
        self, caller: Caller, request: FetchRequest, wanted: dict[_Place, FetchPartition]
    ) -> None:
        self._broker = caller.broker
        self._magic = int(caller.version >= _FORMAT_1_FROM_VERSION)
        is_hard_limit = caller.version < _SOFT_LIMIT_FROM_VERSION
        self._cuts_first = is_hard_limit and caller.broker.settings.behaviour.overlooks_cut_zstd
        self._wanted = wanted
        self._room = min(request.max_bytes, caller.broker.settings.fetch_max_bytes)
        self._size = 0
        self._found: dict[_Place, PartitionData] = {}

    def has_news(self) -> bool:
        return any(data.records or data.error_code for data in self._found.values())

    def topics(self) -> list[FetchableTopicResponse]:
        topics: list[FetchableTopicResponse] = []
        for (name, _), data in self._found.items():
            if not topics or topics[-1].topic != name:
                topics.append(FetchableTopicResponse(topic=name))
            topics[-1].partitions.append(data)
        return topics

    async def take(self, response: FetchResponse) -> list[_Place]:
        """Returns the partitions that had nothing to show, and whose offsets have moved on."""
        parts = {(t.topic, d.partition_index): d for t in response.responses for d in t.partitions}
        self._found |= parts
        in_turn = list(parts.items())
        if sum(len(data.records or b"") for data in parts.values()) > _MOST_BYTES_OF_ONE:
            # Not all may fit, and a client before version 3 always asks in the same order.
            self._broker.host.random.shuffle(in_turn)
        passed = []
        with ExitStack() as pinned:
            for data in parts.values():
                if isinstance(data.records, Region):
                    pinned.callback(data.records.release)
            for place, data in in_turn:
                try:
                    if not data.error_code and await self._convert(place, data):
                        passed.append(place)
                except KafkaError as error:
                    data.error_code, data.high_watermark, data.records = error.code, -1, b""
                    if error.code is ErrorCode.KAFKA_STORAGE_ERROR:  # These clients lack the code.
                        data.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER
        return passed

    async def _convert(self, place: _Place, data: PartitionData) -> bool:
        stored, data.records = data.records, b""
        wanted, workers = self._wanted[place], self._broker.host.workers
        replica = self._broker.replicas.get(*place)
        # Only the topics of releases before 4.0 have that setting.
        if replica and not getattr(replica.config, "message_downconversion_enable", True):
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
        if not stored or (self._size and self._size >= min(self._room, _MOST_BYTES)):
            return False
        if isinstance(stored, Region):
            if stored.cold:
                await check_regions(workers, [stored])
            first = read_header(stored.read_at(0, HEADER_SIZE))
            stored = stored.read_at(0, max(first.size, _MOST_BYTES_OF_ONE))
        assert isinstance(stored, bytes)
        if self._cuts_first and _is_cut_zstd(stored, wanted.partition_max_bytes):
            return False
        room = min(wanted.partition_max_bytes, self._room - self._size)
        convert = partial(self._messages_in, stored, wanted.fetch_offset, room)
        messages, next_offset = await workers.run(Pool.CONVERT, convert)
        if not messages:
            wanted.fetch_offset = next_offset
            return True
        if not self._size or self._size + len(messages) <= self._room:
            data.records = messages
            self._size += len(messages)
        return False

    def _messages_in(self, stored: bytes, offset: int, room: int) -> tuple[bytes, int]:
        last = max(header.last_offset for header, _ in iter_batches(stored))
        if self._broker.settings.behaviour.repeats_batch_after_marker:
            stored = _batch_after_leading_markers(stored) + stored
        return to_messages(stored, self._magic, offset, room), last + 1


def _is_cut_zstd(stored: bytes, limit: int) -> bool:
    first = read_header(stored)
    return first.codec == Codec.ZSTD and first.size > limit


def _batch_after_leading_markers(stored: bytes) -> bytes:
    if not read_header(stored).is_control:
        return b""
    return next((bytes(batch) for each, batch in iter_batches(stored) if not each.is_control), b"")
