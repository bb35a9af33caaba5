"""The batches of a Produce request that open a transaction on their partition (KIP-890).

They are set aside until the transaction's coordinator has cleared them. Later batches of the
same transaction are appended like any other.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...protocol.acl import Operation, ResourceType
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.produce import PartitionProduceResponse, ProduceRequest
from ...protocol.records import BatchHeader
from ..coordinators.later import Eventually, then
from ..coordinators.machine import Producer
from ..coordinators.transactions.admission import Writer
from ..replication.replica import Replica
from .call import Call

_KNOWS_ABORTABLE, _ADDS_IMPLICITLY = 11, 12
_RETRIED = (
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.CONCURRENT_TRANSACTIONS,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
)


class Opening(NamedTuple):
    """A valid batch that waits to be cleared."""

    result: PartitionProduceResponse
    replica: Replica
    batch: memoryview
    header: BatchHeader
    now: int


def opens_transaction(
    call: Call,
    request: ProduceRequest,
    replica: Replica,
    header: BatchHeader,
    others: Sequence[Opening],
) -> bool:
    """Whether a transactional batch must join the `others`. Raises if it may not be written."""
    if request.transactional_id is None:
        raise KafkaError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    call.check(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, request.transactional_id)
    producers = replica.log.producers
    if producers.has_open_transaction(header.producer_id, header.producer_epoch):
        return False
    if others and _producer_of(header) != _producer_of(others[0].header):
        raise KafkaError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
    if call.version >= _ADDS_IMPLICITLY:
        producers.check_first_sequence(header)
    return True


def clear_openings(
    call: Call, request: ProduceRequest, openings: Sequence[Opening]
) -> Eventually[list[KafkaError | None]]:
    """Why each is refused. One that is not must be appended before the caller next suspends."""
    writer = Writer(
        request.transactional_id or "",
        _producer_of(openings[0].header),
        adds_implicitly=call.version >= _ADDS_IMPLICITLY,
        knows_abortable=call.version >= _KNOWS_ABORTABLE,
        retry_code=ErrorCode.NOT_ENOUGH_REPLICAS,
    )
    replicas = [opening.replica for opening in openings]
    return then(
        call.broker.transactions.admission.admit(writer, replicas),
        lambda refused: [_refusal(opening, refused.get(opening.replica)) for opening in openings],
    )


def _refusal(opening: Opening, code: ErrorCode | None) -> KafkaError | None:
    if not opening.replica.is_leader:
        return opening.replica.refusal()
    if code is None:
        return None
    if code in _RETRIED:
        opening.replica.log.producers.await_retry(opening.header, opening.now)
    return KafkaError(code, "The partition could not join the transaction.")


def _producer_of(header: BatchHeader) -> Producer:
    return Producer(header.producer_id, header.producer_epoch)
