"""Writes what a share group gives up to its dead-letter topic (KIP-1191)."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from itertools import islice

import trio

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import produce
from ....protocol.records import HEADER_SIZE, Record, build_batch, iter_batches, iter_records
from ....protocol.validation import validate
from ...cluster.cluster import Cluster
from ...config import GroupSettings, Settings, TopicSettings
from ...host import Host, Pool
from ...replication.replica import Replica
from ...replication.replicas import Replicas
from ..leaders import Leaders
from ..reading import read_region
from .partition import SharePartition
from .ranges import DeliveryStatus, Span

_log = logging.getLogger(__name__)

_TOPIC_CONFIGS = {
    "errors.deadletterqueue.group.enable": "true",
    "message.timestamp.type": "CreateTime",
}
_MOST_LETTERS = 500
_MOST_READ_BYTES = 1024 * 1024
# Between tries. After the last, Kafka drops the letters.
_PAUSES_S = (0.1, 0.5, 1, 2, 4, 8, 16)

#: Creates a topic with those settings, unless it exists.
ConfiguredTopicMaker = Callable[[str, Mapping[str, str]], Awaitable[None]]


class DeadLetters:
    def __init__(
        self,
        settings: Settings,
        host: Host,
        cluster: Cluster,
        replicas: Replicas,
        leaders: Leaders,
        create_topic: ConfiguredTopicMaker,
    ) -> None:
        self._settings = settings
        self._host = host
        self._cluster = cluster
        self._replicas = replicas
        self._leaders = leaders
        self._create_topic = create_topic

    async def send(
        self, source: SharePartition, spans: Sequence[Span], get_rules: Callable[[], GroupSettings]
    ) -> int:
        """Returns the offset below which the records of `spans` are dealt with, or are lost.

        It stops when the source's term ends, since only the next leader can copy the records.
        """
        pauses = iter(_PAUSES_S)
        while source.is_current:
            rules = get_rules()  # A change of them may be what the letters wait for.
            try:
                return await self._send(source, spans, rules)
            except KafkaError as error:
                is_wanted = bool(rules.errors_deadletterqueue_topic_name)
                waits = is_wanted and self._settings.behaviour.waits_for_dead_letter_topic
                pause = next(pauses, 0) if waits or error.code.retriable else 0
                if waits and not (pause and error.code.retriable):
                    pause = pause or _PAUSES_S[-1]
                    _log.warning("Dead letters of the group %r wait: %s", source.group_id, error)
                elif not pause:
                    _log.error(
                        "The group %r gave up records of %s among offsets %d to %d, and has no"
                        " dead letters for them: %s",
                        *(source.group_id, source.replica, spans[0][0], spans[-1][1] - 1, error),
                    )
                    return spans[-1][1]
            await trio.sleep(pause)
        return spans[0][0]

    async def _send(
        self, source: SharePartition, spans: Sequence[Span], rules: GroupSettings
    ) -> int:
        name = rules.errors_deadletterqueue_topic_name
        room = (await self._prepare(name)).max_message_bytes
        every = ((offset, status) for first, stop, status in spans for offset in range(first, stop))
        statuses = dict(islice(every, _MOST_LETTERS))
        copies: dict[int, Record] = {}
        stop = max(statuses) + 1
        if rules.errors_deadletterqueue_copy_record_enable:
            copies, stop = await self._read(source.replica, frozenset(statuses), room)
        if not source.is_current:  # The reading may have failed for that reason.
            return spans[0][0]
        letters: list[Record] = []
        size = HEADER_SIZE
        for offset, status in statuses.items():
            letter = Record(None, None, _headers(source, offset, status, rules))
            if copy := copies.get(offset):
                whole = Record(copy.key, copy.value, letter.headers)
                letter = whole if HEADER_SIZE + _size(whole) <= room else letter
            size += _size(letter)
            if offset >= stop or (size > room and letters):
                stop = offset
                break
            letters.append(letter)
        await self._append(name, source.replica.index, letters)
        return stop

    async def _prepare(self, name: str) -> TopicSettings:
        settings, image = self._settings, self._cluster.image
        if not name:
            raise KafkaError(ErrorCode.INVALID_CONFIG, "the group no longer names a topic for them")
        if not name.startswith(settings.errors_deadletterqueue_topic_name_prefix):
            raise _unfit(name, "lacks errors.deadletterqueue.topic.name.prefix")
        if name not in image.topics:
            if not settings.errors_deadletterqueue_auto_create_topics_enable:
                raise _unfit(name, "does not exist")
            await self._create_topic(name, _TOPIC_CONFIGS)
        rules = settings.topic(self._cluster.image.topic_configs(name))
        if not rules.errors_deadletterqueue_group_enable:
            raise _unfit(name, "does not have errors.deadletterqueue.group.enable=true")
        return rules

    async def _read(
        self, replica: Replica, offsets: frozenset[int], room: int
    ) -> tuple[dict[int, Record], int]:
        """The first of those records that the log still has, and the offset that it read up to."""
        first, stop = max(min(offsets), replica.log.start_offset), max(offsets) + 1
        try:
            region = replica.log.read(first, _MOST_READ_BYTES, replica.high_watermark, True)
            if region is not None:
                data = await read_region(self._host.workers, region)
                copies, end = await self._host.workers.run(
                    Pool.CPU, partial(_pick, data, offsets, room)
                )
                return copies, min(max(end, first + 1), stop)
        except KafkaError as error:
            _log.warning("Dead letters from %s will lack keys and values: %s", replica, error)
        return {}, stop

    async def _append(self, name: str, source_index: int, letters: list[Record]) -> None:
        topic, now = self._cluster.image.topic(name), self._host.clock.now()
        index = source_index % len(topic.partitions)
        timeout_ms = self._settings.request_timeout_ms // 2
        batch = memoryview(build_batch(letters, now))
        if self._leaders.of((name, index)) == self._cluster.node_id:
            replica = self._replicas.leader(name, index)
            batch, header = validate(batch, replica.config, now, produce.PRODUCE.versions[-1])
            end = replica.append(batch, header, now, True) + len(letters)
            await replica.committed(
                end, replica.leader_epoch, trio.current_time() + timeout_ms / 1000
            )
            return
        data = [produce.PartitionProduceData(index=index, records=batch)]
        request = produce.ProduceRequest(
            acks=-1,
            timeout_ms=timeout_ms,
            topic_data=[produce.TopicProduceData(topic_id=topic.id, partition_data=data)],
        )
        response = await self._leaders.request((name, index), produce.PRODUCE, request)
        result = response.responses[0].partition_responses[0]
        if result.error_code:
            raise KafkaError(result.error_code, result.error_message)


def _unfit(topic: str, why: str) -> KafkaError:
    return KafkaError(ErrorCode.INVALID_CONFIG, f"the topic {topic!r} {why}")


def _pick(data: bytes, offsets: frozenset[int], room: int) -> tuple[dict[int, Record], int]:
    """Whole batches are looked through, until about one batch of letters has been found."""
    copies, size, end = {}, 0, 0
    for header, batch in iter_batches(data):
        end = header.base_offset + header.last_offset_delta + 1
        if not header.is_control and any(header.base_offset <= each < end for each in offsets):
            for record in iter_records(batch):
                if record.offset in offsets:
                    copies[record.offset] = copy = Record(record.key, record.value)
                    size += _size(copy)
                    if size > room:
                        return copies, record.offset + 1
    return copies, end


def _headers(
    source: SharePartition, offset: int, status: DeliveryStatus, rules: GroupSettings
) -> list[tuple[str, bytes | None]]:
    # Stored state does not say why, so after a restart only the count tells.
    rejected = status.rejected or status.deliveries < rules.share_delivery_count_limit
    cause = "rejected by client" if rejected else "delivery count exceeded the threshold"
    facts = {
        "topic": source.replica.topic,
        "partition": source.replica.index,
        "offset": offset,
        "group": source.group_id,
        "delivery.count": status.deliveries,
        "message": f"Offset {cause}.",
    }
    return [(f"__dlq.errors.{name}", str(fact).encode()) for name, fact in facts.items()]


def _size(record: Record) -> int:
    """At least what it takes in a batch."""
    headers = sum(len(name) + len(value or b"") + 4 for name, value in record.headers)
    return len(record.key or b"") + len(record.value or b"") + headers + 20
