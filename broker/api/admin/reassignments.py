"""Moving partitions' replicas to other brokers, and listing the moves under way."""

from collections.abc import Callable

from ....protocol.acl import Operation
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.alter_partition_reassignments import (
    ALTER_PARTITION_REASSIGNMENTS,
    AlterPartitionReassignmentsRequest,
    AlterPartitionReassignmentsResponse,
    ReassignablePartitionResponse,
    ReassignableTopicResponse,
)
from ....protocol.messages.list_partition_reassignments import (
    LIST_PARTITION_REASSIGNMENTS,
    ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
    OngoingPartitionReassignment,
    OngoingTopicReassignment,
)
from ...controller.partitions import (
    cancel_reassignment,
    for_each,
    reassign,
)
from ...metadata.image import Image, Partition
from ...metadata.records import Decision
from ..access import OnCluster
from ..caller import Caller
from ..registry import handles


def _refuse_reassignments(
    caller: Caller, request: AlterPartitionReassignmentsRequest, error: KafkaError
) -> AlterPartitionReassignmentsResponse:
    response = _reassignments(request, lambda name, index: error)
    response.error_code, response.error_message = error.code, error.message
    return response


@handles(
    ALTER_PARTITION_REASSIGNMENTS, needs=OnCluster(Operation.ALTER), refuse=_refuse_reassignments
)
async def alter_reassignments(
    caller: Caller, request: AlterPartitionReassignmentsRequest
) -> AlterPartitionReassignmentsResponse:
    may_resize = request.allow_replication_factor_change
    new_term = caller.broker.settings.behaviour.reassigns_in_new_epoch
    targets = {
        (topic.name, partition.partition_index): partition.replicas
        for topic in request.topics
        for partition in topic.partitions
    }

    def decide(image: Image, name: str, index: int) -> Decision[Partition]:
        replicas = targets[name, index]
        if replicas is None:
            return cancel_reassignment(image, name, index)
        return reassign(image, name, index, replicas, may_resize=may_resize, new_term=new_term)

    errors = await caller.broker.cluster.propose(
        lambda image: for_each(targets, lambda name, index: decide(image, name, index)),
        request.timeout_ms,
    )
    response = _reassignments(request, lambda name, index: errors[name, index])
    response.allow_replication_factor_change = may_resize
    response.error_message = None if request.topics else ""
    return response


def _reassignments(
    request: AlterPartitionReassignmentsRequest, outcome: Callable[[str, int], KafkaError | None]
) -> AlterPartitionReassignmentsResponse:
    def result(name: str, index: int) -> ReassignablePartitionResponse:
        error = outcome(name, index)
        return ReassignablePartitionResponse(
            partition_index=index,
            error_code=error.code if error else ErrorCode.NONE,
            error_message=error.message if error else None,
        )

    topics = [
        ReassignableTopicResponse(
            name=topic.name,
            partitions=[result(topic.name, each.partition_index) for each in topic.partitions],
        )
        for topic in request.topics
    ]
    return AlterPartitionReassignmentsResponse(responses=topics)


def _refuse_listing(
    caller: Caller, request: ListPartitionReassignmentsRequest, error: KafkaError
) -> ListPartitionReassignmentsResponse:
    topics = [
        OngoingTopicReassignment(
            name=topic.name,
            partitions=[
                OngoingPartitionReassignment(partition_index=n) for n in topic.partition_indexes
            ],
        )
        for topic in request.topics or ()
    ]
    return ListPartitionReassignmentsResponse(
        error_code=error.code, error_message=error.message, topics=topics
    )


@handles(LIST_PARTITION_REASSIGNMENTS, needs=OnCluster(Operation.DESCRIBE), refuse=_refuse_listing)
def list_reassignments(
    caller: Caller, request: ListPartitionReassignmentsRequest
) -> ListPartitionReassignmentsResponse:
    asked = {
        (each.name, index) for each in request.topics or () for index in each.partition_indexes
    }
    moving: dict[str, list[OngoingPartitionReassignment]] = {}
    for topic, index, partition in caller.broker.cluster.image.partitions():
        if partition.is_moving and (request.topics is None or (topic.name, index) in asked):
            moving.setdefault(topic.name, []).append(
                OngoingPartitionReassignment(
                    partition_index=index,
                    replicas=list(partition.replicas),
                    adding_replicas=list(partition.adding),
                    removing_replicas=list(partition.removing),
                )
            )
    topics = [OngoingTopicReassignment(name=name, partitions=each) for name, each in moving.items()]
    return ListPartitionReassignmentsResponse(error_message=None, topics=topics)
