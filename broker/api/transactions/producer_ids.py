"""InitProducerId."""

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.init_producer_id import (
    INIT_PRODUCER_ID,
    InitProducerIdRequest,
    InitProducerIdResponse,
)
from ...coordinators.machine import TransactionOwner
from ...coordinators.transactions.state import Transactions
from ...pending import settled
from ..access import PER_ITEM
from ..caller import Caller
from ..registry import handles
from .steps import fenced_for


def _refuse(
    caller: Caller, request: InitProducerIdRequest, error: KafkaError
) -> InitProducerIdResponse:
    code = fenced_for(error.code, caller.version, known_since=4)
    return InitProducerIdResponse(error_code=code, producer_id=-1, producer_epoch=-1)


@handles(INIT_PRODUCER_ID, needs=PER_ITEM, refuse=_refuse)
async def init_producer_id(
    caller: Caller, request: InitProducerIdRequest
) -> InitProducerIdResponse:
    name, timeout_ms = request.transactional_id, request.transaction_timeout_ms
    if name is not None:
        caller.check(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, name)
    elif not caller.may(Operation.WRITE, ResourceType.TOPIC, None):  # KIP-679
        caller.check_on_cluster(Operation.IDEMPOTENT_WRITE)
    if name == "" or (request.producer_id == -1) != (request.producer_epoch == -1):
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    if name is None:
        return InitProducerIdResponse(producer_id=await _unused_id(caller), producer_epoch=0)
    if not 0 < timeout_ms <= caller.broker.settings.transaction_max_timeout_ms:
        raise KafkaError(ErrorCode.INVALID_TRANSACTION_TIMEOUT)
    held = TransactionOwner(request.producer_id, request.producer_epoch)
    result = caller.broker.transactions().submit_patiently(
        name,
        Transactions.init,
        timeout_ms,
        None if held.id == -1 else held,
        await _unused_id(caller),
    )
    producer = await settled(result)
    return InitProducerIdResponse(producer_id=producer.id, producer_epoch=producer.epoch)


async def _unused_id(caller: Caller) -> int:
    try:
        return await caller.broker.cluster.next_producer_id()
    except KafkaError as error:
        # The one error that every client retries here.
        raise KafkaError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS) from error
