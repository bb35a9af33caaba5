"""InitProducerId."""

from ...protocol.acl import CLUSTER_NAME, Operation, ResourceType
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.init_producer_id import (
    INIT_PRODUCER_ID,
    InitProducerIdRequest,
    InitProducerIdResponse,
)
from .access import PER_ITEM
from .call import Call
from .registry import handles


def _refuse(
    call: Call, request: InitProducerIdRequest, error: KafkaError
) -> InitProducerIdResponse:
    return InitProducerIdResponse(error_code=error.code, producer_id=-1, producer_epoch=-1)


@handles(INIT_PRODUCER_ID, needs=PER_ITEM, refuse=_refuse)
async def init_producer_id(call: Call, request: InitProducerIdRequest) -> InitProducerIdResponse:
    if request.transactional_id is not None:
        raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
    call.check(Operation.IDEMPOTENT_WRITE, ResourceType.CLUSTER, CLUSTER_NAME)
    if (request.producer_id == -1) != (request.producer_epoch == -1):
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    try:
        producer_id = await call.broker.cluster.next_producer_id()
    except KafkaError as error:
        # The one error that every client retries here.
        raise KafkaError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS) from error
    return InitProducerIdResponse(producer_id=producer_id, producer_epoch=0)
