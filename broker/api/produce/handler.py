"""Produce: validate and append each partition's batch, then wait once for all of them."""

from functools import partial
from typing import NoReturn

from ....protocol.acl import Operation
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.produce import (
    PRODUCE,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceData,
    TopicProduceResponse,
)
from ....protocol.records import LOG_APPEND_TIME, TRANSACTIONAL, BatchHeader, read_header
from ....protocol.validation import Allowance, TooHeavy, Unframed, only_batch, validate
from ...host import Pool
from ...metadata.image import INTERNAL_TOPICS, SCHEMAS_TOPIC
from ...pending import Eventually, Pending, is_at_hand, settled, then
from ...replication.replica import Replica
from ..access import PER_ITEM
from ..caller import Caller
from ..registry import Answer, Hangup, handles
from .openings import Opening, check_transactional_id, clear_openings, opens_transaction
from .reply import ALL, NO_BATCH, ProduceReply

_ACKS = (ALL, 0, 1)
_RESERVABLE = frozenset((*INTERNAL_TOPICS, SCHEMAS_TOPIC))
_BATCHES_FROM_VERSION = 3
_BY_ID_FROM_VERSION = 13
# Looking a member up on its enum costs as much as a call.
_NONE, _WRITE = ErrorCode.NONE, Operation.WRITE

#: Work that must not run on the event loop, left for after the partitions that have none.
_Deferred = tuple[PartitionProduceResponse, Replica, memoryview]


@handles(PRODUCE, needs=PER_ITEM)
def produce(caller: Caller, request: ProduceRequest) -> Answer[ProduceResponse]:
    write = _Write(caller, request)
    if caller.version < _BATCHES_FROM_VERSION:
        if not caller.broker.settings.behaviour.takes_old_record_formats:
            # Advertised, as Kafka does, only because old librdkafka will not compress otherwise.
            raise Hangup("Kafka 4 does not take the record formats of Produce before version 3")
        from ....protocol.message_sets import validate_messages

        write.validate = validate_messages
    write.append_light_batches()
    if write.deferred:
        return write.append_deferred()
    if write.openings and not is_at_hand(appending := write.append_openings()):
        return write.answer_after(appending)
    return write.reply.answer()


class _Write:
    """The appends of one Produce request."""

    __slots__ = ("_caller", "_request", "deferred", "openings", "reply", "validate")

    def __init__(self, caller: Caller, request: ProduceRequest) -> None:
        self.reply = ProduceReply(caller, request)
        self.deferred: list[_Deferred] = []
        self.openings: list[Opening] = []
        self.validate = validate
        self._caller = caller
        self._request = request

    def append_light_batches(self) -> None:
        """Leaves the others in `deferred` and `openings`."""
        caller, request, responses = self._caller, self._request, self.reply.response.responses
        try:
            check_transactional_id(caller, request)
            refusal = None
        except KafkaError as error:
            refusal = error
        allowance = Allowance()
        for topic in request.topic_data:
            if topic.partition_data:
                responses.append(
                    TopicProduceResponse(
                        name=topic.name,
                        topic_id=topic.topic_id,
                        partition_responses=self._append_topic(topic, refusal, allowance),
                    )
                )

    def _append_topic(
        self, topic: TopicProduceData, refusal: KafkaError | None, allowance: Allowance
    ) -> list[PartitionProduceResponse]:
        broker, name, results = self._caller.broker, topic.name, []
        try:
            by_id = self._caller.version >= _BY_ID_FROM_VERSION
            name = self._caller.topic(_WRITE, topic.topic_id if by_id else name).name
        except KafkaError as error:
            refusal = refusal or error
        now = broker.host.clock.now()
        is_forbidden = self._request.acks not in _ACKS or (
            name in _RESERVABLE and broker.cluster.image.is_kept_by_brokers(name)
        )
        for item in topic.partition_data:
            result = PartitionProduceResponse(index=item.index)
            results.append(result)
            batch: memoryview = item.records or NO_BATCH  # type: ignore[assignment]
            try:
                if refusal is not None:
                    raise refusal.with_traceback(None)
                replica = broker.replicas.leader(name, item.index)
            except KafkaError as error:
                self.reply.fail(result, error, name, batch)
                continue
            try:
                if is_forbidden:
                    self._forbid(name, batch)
                if not replica.log.is_loaded and replica.log.must_wait():
                    raise TooHeavy
                valid, header = self.validate(
                    batch, replica.config, now, self._caller.version, allowance
                )
                if replica.config.checks_schemas and not self._has_known_schemas(replica, valid):
                    raise TooHeavy
            except TooHeavy:
                self.deferred.append((result, replica, batch))
            except KafkaError as error:
                self._reject(result, replica, batch, error, now)
            else:
                self._append(result, replica, valid, header, now)
        return results

    def _has_known_schemas(self, replica: Replica, batch: memoryview) -> bool:
        return self._caller.broker.schemas().validator.knows(batch, replica.topic, replica.config)

    def _forbid(self, topic: str, batch: memoryview) -> NoReturn:
        if self._caller.version >= _BATCHES_FROM_VERSION:
            only_batch(batch, self._caller.version)
        if self._request.acks not in _ACKS:
            raise KafkaError(ErrorCode.INVALID_REQUIRED_ACKS)
        message = f"Cannot append to internal topic {topic}"
        raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, message)

    async def append_deferred(self) -> ProduceResponse | Pending[ProduceResponse] | None:
        host = self._caller.broker.host
        deferred, self.deferred = self.deferred, []
        pool = Pool.CPU if self._caller.version >= _BATCHES_FROM_VERSION else Pool.CONVERT
        for result, replica, batch in deferred:
            await replica.loaded()
            now = host.clock.now()
            check = partial(self.validate, batch, replica.config, now, self._caller.version)
            try:
                valid, header = await host.workers.run(pool, check)
                if replica.config.checks_schemas:
                    validator = self._caller.broker.schemas().validator
                    await validator.confirm(valid, replica.topic, replica.config)
            except KafkaError as error:
                self._reject(result, replica, batch, error, now)
            else:  # The replica refuses if leadership has moved meanwhile.
                self._append(result, replica, valid, header, now)
        return await self.answer_after(self.append_openings() if self.openings else None)

    async def answer_after(
        self, appending: Eventually[None]
    ) -> ProduceResponse | Pending[ProduceResponse] | None:
        """In a task, so that the next Produce neither overtakes these batches nor takes their
        buffer."""
        await settled(appending)
        return self.reply.answer()

    def append_openings(self) -> Eventually[None]:
        return then(
            clear_openings(self._caller, self._request, self.openings), self._append_cleared
        )

    def _append_cleared(self, refusals: list[KafkaError | None]) -> None:
        for opening, refusal in zip(self.openings, refusals, strict=True):
            result, replica, batch, header, now, flaw = opening
            if refusal is not None:
                self.reply.fail(result, refusal, replica.topic, batch)
            elif flaw is not None:
                self.reply.fail_at_log(result, flaw, replica, batch)
            else:
                self._append(result, replica, batch, header, now, cleared=True)
        self.openings.clear()

    def _reject(
        self,
        result: PartitionProduceResponse,
        replica: Replica,
        batch: memoryview,
        flaw: KafkaError,
        now: int,
    ) -> None:
        """Kafka asks the coordinator before it reads a batch, so a bad one is added too."""
        if not isinstance(flaw, Unframed) and self._lacks_replicas(replica):
            flaw = KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS)
        if isinstance(flaw, Unframed) or self._caller.version < _BATCHES_FROM_VERSION:
            self.reply.fail(result, flaw, replica.topic, batch)
            return
        opening = Opening(result, replica, batch, read_header(batch), now, flaw)
        if not (opening.header.is_transactional and self._set_aside(opening)):
            self.reply.fail_at_log(result, flaw, replica, batch)

    def _set_aside(self, opening: Opening) -> bool:
        """Whether a transactional batch now waits for its coordinator, or has been refused."""
        try:
            if not opens_transaction(self._caller, opening, self.openings):
                return False
            self.openings.append(opening)
        except KafkaError as error:
            self.reply.fail(opening.result, error, opening.replica.topic, opening.batch)
        return True

    def _append(
        self,
        result: PartitionProduceResponse,
        replica: Replica,
        batch: memoryview,
        header: BatchHeader,
        now: int,
        cleared: bool = False,
    ) -> None:
        """Append a valid batch, unless its transaction must be cleared first."""
        if (
            header.attributes & TRANSACTIONAL
            and not cleared
            and self._set_aside(Opening(result, replica, batch, header, now))
        ):
            return
        gaps, acks, log = self._caller.gaps, self._request.acks, replica.log
        next_offset = log.end_offset
        try:
            if gaps.refused:
                gaps.keep_order(replica, header, self._caller.broker.host.clock.awake())
            if replica.config.min_insync_replicas > 1 and self._lacks_replicas(replica):
                raise KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS)
            result.base_offset = offset = replica.append(batch, header, now, acks == ALL)
        except KafkaError as error:
            self.reply.fail_at_log(result, error, replica, batch)
            return
        result.log_start_offset = log.start_offset
        if offset < next_offset:  # For a duplicate, Kafka gives the original's time of either type.
            result.log_append_time_ms = log.producers.time_of(header.producer_id, offset)
        elif header.attributes & LOG_APPEND_TIME:
            result.log_append_time_ms = now
        end = offset + header.last_offset_delta + 1
        if acks and replica.outcome(end, acks == ALL, replica.leader_epoch) is not _NONE:
            self.reply.waits.append((result, replica, end, replica.leader_epoch))

    def _lacks_replicas(self, replica: Replica) -> bool:
        """Releases after 2.8 ask for no more replicas in sync than the partition has."""
        return (
            self._caller.broker.settings.behaviour.demands_min_isr_beyond_replicas
            and self._request.acks == ALL
            and replica.is_smaller_than_min_isr
        )
