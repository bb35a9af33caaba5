"""FindCoordinator: the leader of the internal partition that holds a key."""

import trio

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.find_coordinator import (
    FIND_COORDINATOR,
    Coordinator,
    FindCoordinatorRequest,
    FindCoordinatorResponse,
)
from ....protocol.types import parse_uuid
from ...controller.ensure import ensure_internal_topic
from ...coordinators.placement import partition_for
from ..access import PER_ITEM
from ..caller import Caller
from ..registry import handles

_GROUP, _TRANSACTION, _SHARE = range(3)

_CREATION_WAIT_S = 5.0


@handles(FIND_COORDINATOR, needs=PER_ITEM)
async def find_coordinator(
    caller: Caller, request: FindCoordinatorRequest
) -> FindCoordinatorResponse:
    caller.hang_up_if_cut_off()
    deadline = trio.current_time() + _CREATION_WAIT_S
    keys = request.coordinator_keys if caller.version >= 4 else [request.key]
    found = []
    for key in keys:
        try:
            found.append(await _find(caller, _topic(caller, request.key_type, key), key, deadline))
        except KafkaError as error:
            found.append(
                Coordinator(
                    key=key, node_id=-1, port=-1, error_code=error.code, error_message=error.message
                )
            )
    if caller.version >= 4:
        return FindCoordinatorResponse(coordinators=found)
    (only,) = found
    return FindCoordinatorResponse(
        error_code=only.error_code,
        error_message=only.error_message if only.error_code else "NONE",  # as Kafka spells it
        node_id=only.node_id,
        host=only.host,
        port=only.port,
    )


def _topic(caller: Caller, key_type: int, key: str) -> str:
    if key_type == _GROUP:
        caller.check(Operation.DESCRIBE, ResourceType.GROUP, key)
        return "__consumer_offsets"
    if key_type == _TRANSACTION:
        caller.check(Operation.DESCRIBE, ResourceType.TRANSACTIONAL_ID, key)
        return "__transaction_state"
    if key_type != _SHARE or caller.version < 6:
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"Key type {key_type} is not known.")
    caller.check_on_cluster(Operation.CLUSTER_ACTION)
    try:
        _, topic_id, partition = key.rsplit(":", 2)
        parse_uuid(topic_id)
        int(partition)
    except ValueError:
        message = "The key of a share partition is GROUP:TOPIC_ID:PARTITION."
        raise KafkaError(ErrorCode.INVALID_REQUEST, message) from None
    return "__share_group_state"


async def _find(caller: Caller, name: str, key: str, deadline: float) -> Coordinator:
    broker = caller.broker
    image = broker.cluster.image
    if name not in image.topics:
        # Kafka refuses while it makes the topic, which costs the client a back-off.
        with trio.move_on_at(deadline):
            try:
                await ensure_internal_topic(
                    broker.cluster, broker.settings, broker.host.random, name
                )
            except KafkaError as error:
                raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE, error.message) from error
        if broker.settings.behaviour.waits_for_coordinator:
            image = broker.cluster.image
    if topic := image.topics.get(name):
        leader = topic.partitions[partition_for(key, len(topic.partitions))].leader
        if image.is_live(leader) and (address := caller.address_of(leader)):
            return Coordinator(key=key, node_id=leader, host=address.host, port=address.port)
    raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE, "The coordinator is not available.")
