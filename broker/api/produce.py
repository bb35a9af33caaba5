"""Produce: validate and append each partition's batch, then wait once for all of them."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

import trio

from ...protocol.acl import Operation, ResourceType
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.produce import (
    PRODUCE,
    BatchIndexAndErrorMessage,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionProduceData,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceData,
    TopicProduceResponse,
)
from ...protocol.records import BatchHeader, read_header
from ...protocol.validation import InvalidRecords, Unframed, is_heavy, only_batch, validate
from ..coordinators.later import Eventually, Later, settled, then
from ..host import Pool
from ..metadata.image import INTERNAL_TOPICS
from ..replication.replica import Replica
from .access import PER_ITEM
from .call import Call
from .leader_hints import LeaderHints
from .produce_openings import Opening, check_transactional_id, clear_openings, opens_transaction
from .registry import Answer, Hangup, Pending, handles
from .sequence_gaps import PASSING

_ALL = -1
_ACKS = (_ALL, 0, 1)
_FIRST_VERSION = 3
_NO_BATCH = memoryview(b"")
# Looking a member up on its enum costs as much as a call.
_NONE, _WRITE, _TOPIC = ErrorCode.NONE, Operation.WRITE, ResourceType.TOPIC

#: Kafka says where the log starts with every refusal that comes from the log, except these.
_WITHOUT_LOG_START = (
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.CORRUPT_MESSAGE,
    ErrorCode.KAFKA_STORAGE_ERROR,
    ErrorCode.INVALID_REQUIRED_ACKS,
    ErrorCode.INVALID_TOPIC_EXCEPTION,
)

#: An append that cannot be acknowledged yet: its end offset, and the epoch that wrote it.
_Wait = tuple[PartitionProduceResponse, Replica, int, int]
#: Work that must not run on the event loop, left for after the partitions that have none.
_Deferred = tuple[PartitionProduceResponse, Replica, memoryview]


@handles(PRODUCE, needs=PER_ITEM)
def produce(call: Call, request: ProduceRequest) -> Answer[ProduceResponse]:
    if call.version < _FIRST_VERSION:
        # Advertised, as Kafka does, only because old librdkafka will not compress otherwise.
        raise Hangup("Produce before version 3 carries a record format that is not served")
    write = _Write(call, request)
    if deferred := write.append_light_batches():
        return write.append_deferred(deferred)
    if write.openings and isinstance(appending := write.append_openings(), Later):
        return write.answer_after(appending)
    return write.answer()


class _Write(Pending[ProduceResponse]):
    """One Produce request, from its appends to its acknowledgement."""

    __slots__ = (
        "_call",
        "_failed",
        "_request",
        "_response",
        "_version",
        "_waits",
        "deadline",
        "openings",
    )

    def __init__(self, call: Call, request: ProduceRequest) -> None:
        self._call = call
        self._version = call.version
        self._request = request
        self._response = ProduceResponse()
        self._waits: list[_Wait] = []
        self._failed = False
        self.openings: list[Opening] = []

    def append_light_batches(self) -> list[_Deferred]:
        now = self._call.broker.host.clock.now()
        deferred: list[_Deferred] = []
        try:
            check_transactional_id(self._call, self._request)
            refusal = None
        except KafkaError as error:
            refusal = error
        for topic in self._request.topic_data:
            if not topic.partition_data:
                continue
            results = []
            for item in topic.partition_data:
                result = PartitionProduceResponse(index=item.index)
                results.append(result)
                batch = cast(memoryview, item.records or _NO_BATCH)
                try:
                    if refusal is not None:
                        raise refusal
                    replica = self._leader(topic, item)
                except KafkaError as error:
                    self._fail(result, error, self._name_if_known(topic), batch)
                    continue
                try:
                    self._check_request(replica, batch)
                    if is_heavy(batch):
                        deferred.append((result, replica, batch))
                        continue
                    valid, header = validate(batch, replica.config, now, self._version)
                except KafkaError as error:
                    self._reject(result, replica, batch, error, now)
                else:
                    self._offer(result, replica, valid, header, now)
            self._response.responses.append(
                TopicProduceResponse(
                    name=topic.name, topic_id=topic.topic_id, partition_responses=results
                )
            )
        return deferred

    async def append_deferred(
        self, deferred: list[_Deferred]
    ) -> ProduceResponse | Pending[ProduceResponse] | None:
        host = self._call.broker.host
        for result, replica, batch in deferred:
            now = host.clock.now()
            check = partial(validate, batch, replica.config, now, self._version)
            try:
                valid, header = await host.workers.run(Pool.CPU, check)
            except KafkaError as error:
                self._reject(result, replica, batch, error, now)
            else:  # The replica refuses if leadership has moved meanwhile.
                self._offer(result, replica, valid, header, now)
        return await self.answer_after(self.append_openings() if self.openings else None)

    async def answer_after(
        self, appending: Eventually[None]
    ) -> ProduceResponse | Pending[ProduceResponse] | None:
        await settled(appending)
        return self.answer()

    def append_openings(self) -> Eventually[None]:
        return then(clear_openings(self._call, self._request, self.openings), self._append_cleared)

    def _append_cleared(self, refusals: list[KafkaError | None]) -> None:
        for opening, refusal in zip(self.openings, refusals, strict=True):
            result, replica, batch, header, now, flaw = opening
            if refusal is not None:
                self._fail(result, refusal, replica.topic, batch)
            elif flaw is not None:
                self._fail_at_log(result, flaw, replica, batch)
            else:
                self._append(result, replica, batch, header, now)
        self.openings.clear()

    def _leader(self, topic: TopicProduceData, item: PartitionProduceData) -> Replica:
        call = self._call
        name = self._name(topic)
        call.check(_WRITE, _TOPIC, name)
        return call.broker.replicas.leader(name, item.index)

    def _check_request(self, replica: Replica, batch: memoryview) -> None:
        if self._request.acks not in _ACKS:
            only_batch(batch, self._version)
            raise KafkaError(ErrorCode.INVALID_REQUIRED_ACKS)
        if replica.topic in INTERNAL_TOPICS:
            only_batch(batch, self._version)
            message = f"Cannot append to internal topic {replica.topic}"
            raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, message)

    def _name(self, topic: TopicProduceData) -> str:
        if self._version < 13:
            return topic.name
        known = self._call.broker.cluster.image.topics_by_id.get(topic.topic_id)
        if known is None:
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_ID)
        return known.name

    def _offer(
        self,
        result: PartitionProduceResponse,
        replica: Replica,
        batch: memoryview,
        header: BatchHeader,
        now: int,
    ) -> None:
        """Append a valid batch, unless it must be cleared first."""
        if not (
            header.is_transactional
            and self._set_aside(Opening(result, replica, batch, header, now))
        ):
            self._append(result, replica, batch, header, now)

    def _reject(
        self,
        result: PartitionProduceResponse,
        replica: Replica,
        batch: memoryview,
        flaw: KafkaError,
        now: int,
    ) -> None:
        """Kafka asks the coordinator before it reads a batch, so a bad one is added too."""
        if isinstance(flaw, Unframed):
            self._fail(result, flaw, replica.topic, batch)
            return
        opening = Opening(result, replica, batch, read_header(batch), now, flaw)
        if not (opening.header.is_transactional and self._set_aside(opening)):
            self._fail_at_log(result, flaw, replica, batch)

    def _set_aside(self, opening: Opening) -> bool:
        """Whether a transactional batch now waits for its coordinator, or has been refused."""
        try:
            if not opens_transaction(self._call, opening, self.openings):
                return False
            self.openings.append(opening)
        except KafkaError as error:
            self._fail(opening.result, error, opening.replica.topic, opening.batch)
        return True

    def _append(
        self,
        result: PartitionProduceResponse,
        replica: Replica,
        batch: memoryview,
        header: BatchHeader,
        now: int,
    ) -> None:
        gaps, acks, log = self._call.gaps, self._request.acks, replica.log
        next_offset = log.end_offset
        try:
            if gaps.refused:
                gaps.keep_order(replica, header, now)
            result.base_offset = offset = replica.append(batch, header, now, acks == _ALL)
        except KafkaError as error:
            self._fail_at_log(result, error, replica, batch)
            return
        result.log_start_offset = log.start_offset
        if offset < next_offset:  # For a duplicate, Kafka gives the original's time of either type.
            result.log_append_time_ms = log.producers.time_of(header.producer_id, offset)
        elif header.has_append_time:
            result.log_append_time_ms = now
        end = offset + header.last_offset_delta + 1
        if acks and replica.outcome(end, acks == _ALL, replica.leader_epoch) is not _NONE:
            self._waits.append((result, replica, end, replica.leader_epoch))

    def _fail_at_log(
        self,
        result: PartitionProduceResponse,
        error: KafkaError,
        replica: Replica,
        batch: memoryview,
    ) -> None:
        if error.code not in _WITHOUT_LOG_START:
            result.log_start_offset = replica.log.start_offset
        self._fail(result, error, replica.topic, batch)

    def _name_if_known(self, topic: TopicProduceData | TopicProduceResponse) -> str:
        known = self._call.broker.cluster.image.topics_by_id.get(topic.topic_id)
        return topic.name if known is None else known.name

    def _fail(
        self,
        result: PartitionProduceResponse,
        error: KafkaError,
        topic: str,
        batch: memoryview = _NO_BATCH,
    ) -> None:
        self._failed = True
        broker, gaps = self._call.broker, self._call.gaps
        if error.code in PASSING:
            if known := broker.cluster.image.topics.get(topic):
                gaps.note_refusal(known.id, result.index, batch, broker.host.clock.now())
        elif error.code is ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER:
            replica = broker.replicas.get(topic, result.index)
            if replica and gaps.excuse(replica):
                error = KafkaError(
                    ErrorCode.NOT_ENOUGH_REPLICAS, "An earlier batch must be retried first."
                )
        result.error_code = error.code
        result.error_message = error.message
        result.base_offset = result.log_append_time_ms = -1
        if error.code is ErrorCode.KAFKA_STORAGE_ERROR and self._version < 4:
            result.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER  # These clients lack the code.
        if isinstance(error, InvalidRecords):
            result.record_errors = [
                BatchIndexAndErrorMessage(batch_index=index, batch_index_error_message=message)
                for index, message in error.record_errors
            ]

    def answer(self) -> ProduceResponse | Pending[ProduceResponse] | None:
        if self._request.acks == 0:
            if self._failed:
                # With no reply to carry the error, only this makes the client look again.
                code = next(result.error_code for _, result in self._results() if result.error_code)
                raise Hangup(f"a Produce with acks=0 failed with {code.name}")
            return None
        if not self._waits:
            return self._finish()
        self._request.topic_data = []  # Its batches lie in a buffer that is about to be reused.
        # As in Kafka, the timeout is for followers. A slow disk must not provoke a second copy.
        self.deadline = math.inf
        if self._request.acks == _ALL:
            for _, replica, _, _ in self._waits:
                if replica.followers:
                    self.deadline = trio.current_time() + self._request.timeout_ms / 1000
                    break
        return self

    def poll(self, wake: Callable[[], None], expired: bool) -> ProduceResponse | None:
        waits = self._waits
        while waits:
            result, replica, end, epoch = waits[-1]
            code = replica.outcome(end, self._request.acks == _ALL, epoch)
            if code is None and not expired:
                replica.watch(wake)
                return None
            if code is not _NONE:
                self._fail(result, KafkaError(code or ErrorCode.REQUEST_TIMED_OUT), replica.topic)
            waits.pop()
        return self._finish()

    def abandon(self, wake: Callable[[], None]) -> None:
        if self._waits:
            self._waits[-1][1].unwatch(wake)

    def _finish(self) -> ProduceResponse:
        if self._failed:
            hints = LeaderHints(self._call, LeaderIdAndEpoch, NodeEndpoint)
            for topic, result in self._results():
                if result.error_code is ErrorCode.NOT_LEADER_OR_FOLLOWER:
                    result.current_leader = hints.leader(self._name_if_known(topic), result.index)
            self._response.node_endpoints = hints.nodes()
        return self._response

    def _results(self) -> Iterator[tuple[TopicProduceResponse, PartitionProduceResponse]]:
        for topic in self._response.responses:
            for result in topic.partition_responses:
                yield topic, result
