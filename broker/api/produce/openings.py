"""The batches of a Produce request that open a transaction on their partition (KIP-890).

They are set aside until the transaction's coordinator has cleared them. Later batches of the
same transaction are appended like any other.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.produce import PartitionProduceResponse, ProduceRequest
from ....protocol.records import BatchHeader
from ....protocol.validation import is_transactional
from ...coordinators.machine import TransactionOwner
from ...coordinators.transactions.admission import WritingProducer
from ...pending import Eventually, then
from ...replication.replica import Replica
from ..caller import Caller

_KNOWS_ABORTABLE, _ADDS_IMPLICITLY = 11, 12


class Opening(NamedTuple):
    """A batch that waits to be cleared."""

    result: PartitionProduceResponse
    replica: Replica
    batch: memoryview
    header: BatchHeader
    now: int
    #: Why it will not be written even then.
    flaw: KafkaError | None = None


def check_transactional_id(caller: Caller, request: ProduceRequest) -> None:
    """One transactional batch without the right to write it refuses the whole request."""
    name = request.transactional_id
    for topic in request.topic_data:
        for item in topic.partition_data:
            if item.records and is_transactional(item.records):  # type: ignore[arg-type]
                if name is None:
                    raise KafkaError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
                caller.check(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, name)
                return


def opens_transaction(caller: Caller, opening: Opening, others: Sequence[Opening]) -> bool:
    """Whether a transactional batch must join the `others`. Raises if it may not be written."""
    replica, header = opening.replica, opening.header
    if not replica.is_leader:
        raise replica.refusal()
    producers = replica.log.producers
    if header.producer_id < 0 or producers.has_open_transaction(
        header.producer_id, header.producer_epoch
    ):
        return False
    if others and _producer_of(header) != _producer_of(others[0].header):
        raise KafkaError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
    bumps_epochs = caller.version >= _ADDS_IMPLICITLY
    if bumps_epochs or caller.broker.settings.transaction_partition_verification_enable:
        producers.note_attempt(header, bumps_epochs)
    return True


def clear_openings(
    caller: Caller, request: ProduceRequest, openings: Sequence[Opening]
) -> Eventually[list[KafkaError | None]]:
    """Why each is refused. One that is not must be appended before the caller next suspends."""
    writer = WritingProducer(
        request.transactional_id or "",
        _producer_of(openings[0].header),
        adds_implicitly=caller.version >= _ADDS_IMPLICITLY,
        knows_abortable=caller.version >= _KNOWS_ABORTABLE,
        retry_code=ErrorCode.NOT_ENOUGH_REPLICAS,
    )
    replicas = [opening.replica for opening in openings]
    return then(
        caller.broker.transactions().admission.admit(writer, replicas),
        lambda refused: [_refusal(opening, refused.get(opening.replica)) for opening in openings],
    )


def _refusal(opening: Opening, code: ErrorCode | None) -> KafkaError | None:
    if not opening.replica.is_leader:
        return opening.replica.refusal()
    if code is None:
        return None
    return KafkaError(code, "The partition could not join the transaction.")


def _producer_of(header: BatchHeader) -> TransactionOwner:
    return TransactionOwner(header.producer_id, header.producer_epoch)
