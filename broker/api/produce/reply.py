"""The reply to a Produce: each partition's result, and one wait for all that were appended."""

import math
from collections.abc import Iterator

import trio

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.produce import (
    BatchIndexAndErrorMessage,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceData,
    TopicProduceResponse,
)
from ....protocol.validation import InvalidRecords
from ...pending import NOT_YET, NotYet, Pending, Wake
from ...replication.replica import Replica
from ..caller import Caller
from ..leader_hints import LeaderHints
from ..registry import Hangup
from .sequence_gaps import PASSING

ALL = -1
NO_BATCH = memoryview(b"")
_NONE = ErrorCode.NONE  # Looking a member up on its enum costs as much as a call.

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


class ProduceReply(Pending[ProduceResponse]):
    __slots__ = ("_caller", "_failed", "_request", "_version", "deadline", "response", "waits")

    may_refuse = False

    def __init__(self, caller: Caller, request: ProduceRequest) -> None:
        self._caller = caller
        self._version = caller.version
        self._request = request
        #: The appends fill in each partition's result.
        self.response = ProduceResponse()
        self.waits: list[_Wait] = []
        self._failed = False

    def fail_at_log(
        self,
        result: PartitionProduceResponse,
        error: KafkaError,
        replica: Replica,
        batch: memoryview,
    ) -> None:
        if error.code not in _WITHOUT_LOG_START:
            result.log_start_offset = replica.log.start_offset
        self.fail(result, error, replica.topic, batch)

    def _name_if_known(self, topic: TopicProduceData | TopicProduceResponse) -> str:
        known = self._caller.broker.cluster.image.topics_by_id.get(topic.topic_id)
        return topic.name if known is None else known.name

    def fail(
        self,
        result: PartitionProduceResponse,
        error: KafkaError,
        topic: str,
        batch: memoryview = NO_BATCH,
    ) -> None:
        self._failed = True
        broker, gaps = self._caller.broker, self._caller.gaps
        if error.code in PASSING:
            if known := broker.cluster.image.topics.get(topic):
                gaps.note_refusal(known.id, result.index, batch, broker.host.clock.awake())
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
            # Clients this old do not know KAFKA_STORAGE_ERROR.
            result.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER
        if isinstance(error, InvalidRecords):
            result.record_errors = [
                BatchIndexAndErrorMessage(batch_index=index, batch_index_error_message=message)
                for index, message in error.record_errors
            ]

    def answer(self) -> ProduceResponse | Pending[ProduceResponse] | None:
        if self._request.acks == 0:
            if self._failed:
                # With acks=0 no reply carries the error. Closing the connection is the only way to
                # make the client refresh its metadata.
                code = next(result.error_code for _, result in self._results() if result.error_code)
                raise Hangup(f"a Produce with acks=0 failed with {code.name}", self.response)
            return None
        if not self.waits:
            return self._with_hints() if self._failed else self.response
        self._request.topic_data = []  # Its batches lie in a buffer that is about to be reused.
        # As in Kafka, the timeout covers only the wait for followers. Timing out on a slow disk
        # would make the client send the batch again.
        self.deadline = math.inf
        if self._request.acks == ALL:
            for _, replica, _, _ in self.waits:
                if replica.followers:
                    self.deadline = trio.current_time() + self._request.timeout_ms / 1000
                    break
        return self

    def poll(self, wake: Wake, expired: bool) -> ProduceResponse | NotYet:
        waits = self.waits
        while waits:
            result, replica, end, epoch = waits[-1]
            code = replica.outcome(end, self._request.acks == ALL, epoch)
            if code is None and not expired:
                replica.watch(wake)
                return NOT_YET
            if code is not _NONE:
                self.fail(result, KafkaError(code or ErrorCode.REQUEST_TIMED_OUT), replica.topic)
            waits.pop()
        return self._with_hints() if self._failed else self.response

    def abandon(self, wake: Wake) -> None:
        if self.waits:
            self.waits[-1][1].unwatch(wake)

    def _with_hints(self) -> ProduceResponse:
        hints = LeaderHints(self._caller, LeaderIdAndEpoch, NodeEndpoint)
        for topic, result in self._results():
            if result.error_code is ErrorCode.NOT_LEADER_OR_FOLLOWER:
                result.current_leader = hints.leader(self._name_if_known(topic), result.index)
        self.response.node_endpoints = hints.nodes()
        return self.response

    def _results(self) -> Iterator[tuple[TopicProduceResponse, PartitionProduceResponse]]:
        for topic in self.response.responses:
            for result in topic.partition_responses:
                yield topic, result
