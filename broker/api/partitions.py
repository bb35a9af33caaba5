"""Elections and reassignments that an operator asks for."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from ...protocol.acl import Operation
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.alter_partition_reassignments import (
    ALTER_PARTITION_REASSIGNMENTS,
    AlterPartitionReassignmentsRequest,
    AlterPartitionReassignmentsResponse,
    ReassignablePartitionResponse,
    ReassignableTopicResponse,
)
from ...protocol.messages.elect_leaders import (
    ELECT_LEADERS,
    ElectLeadersRequest,
    ElectLeadersResponse,
    PartitionResult,
    ReplicaElectionResult,
)
from ...protocol.messages.list_partition_reassignments import (
    LIST_PARTITION_REASSIGNMENTS,
    ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
    OngoingPartitionReassignment,
    OngoingTopicReassignment,
)
from ..controller.balance import Key
from ..controller.partitions import (
    cancel_reassignment,
    elect_any,
    elect_preferred,
    for_each,
    reassign,
)
from ..metadata.image import Image, Partition
from ..metadata.records import Decision
from .access import OnCluster
from .call import Call
from .registry import handles

Item = TypeVar("Item")

_ELECTIONS = {0: elect_preferred, 1: elect_any}


def _refuse_elections(
    call: Call, request: ElectLeadersRequest, error: KafkaError
) -> ElectLeadersResponse:
    response = _elections(request, dict.fromkeys(_asked(request), error))
    response.error_code = error.code
    return response


@handles(ELECT_LEADERS, needs=OnCluster(Operation.ALTER), refuse=_refuse_elections)
async def elect_leaders(call: Call, request: ElectLeadersRequest) -> ElectLeadersResponse:
    elect = _ELECTIONS.get(request.election_type)
    if elect is None:
        raise KafkaError(
            ErrorCode.INVALID_REQUEST, f"Unknown election type {request.election_type}"
        )
    everywhere = request.topic_partitions is None

    def decide(image: Image) -> Decision[dict[Key, KafkaError | None]]:
        keys = _all_keys(image) if everywhere else _asked(request)
        return for_each(keys, lambda name, index: elect(image, name, index))

    errors = await call.broker.cluster.propose(decide, request.timeout_ms)
    response = _elections(request, errors)
    if everywhere:
        for topic in response.replica_election_results:
            topic.partition_result = [
                each
                for each in topic.partition_result
                if each.error_code != ErrorCode.ELECTION_NOT_NEEDED
            ]
    return response


def _refuse_reassignments(
    call: Call, request: AlterPartitionReassignmentsRequest, error: KafkaError
) -> AlterPartitionReassignmentsResponse:
    response = _reassignments(request, lambda name, index: error)
    response.error_code, response.error_message = error.code, error.message
    return response


@handles(
    ALTER_PARTITION_REASSIGNMENTS, needs=OnCluster(Operation.ALTER), refuse=_refuse_reassignments
)
async def alter_reassignments(
    call: Call, request: AlterPartitionReassignmentsRequest
) -> AlterPartitionReassignmentsResponse:
    may_resize = request.allow_replication_factor_change
    targets = {
        (topic.name, partition.partition_index): partition.replicas
        for topic in request.topics
        for partition in topic.partitions
    }

    def decide(image: Image, name: str, index: int) -> Decision[Partition]:
        replicas = targets[name, index]
        if replicas is None:
            return cancel_reassignment(image, name, index)
        return reassign(image, name, index, replicas, may_resize=may_resize)

    errors = await call.broker.cluster.propose(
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
    call: Call, request: ListPartitionReassignmentsRequest, error: KafkaError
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
    call: Call, request: ListPartitionReassignmentsRequest
) -> ListPartitionReassignmentsResponse:
    asked = {
        (each.name, index) for each in request.topics or () for index in each.partition_indexes
    }
    moving = _by_topic(
        (
            topic.name,
            OngoingPartitionReassignment(
                partition_index=index,
                replicas=list(partition.replicas),
                adding_replicas=list(partition.adding),
                removing_replicas=list(partition.removing),
            ),
        )
        for topic, index, partition in call.broker.cluster.image.partitions()
        if partition.is_moving and (request.topics is None or (topic.name, index) in asked)
    )
    return ListPartitionReassignmentsResponse(
        error_message=None,
        topics=[OngoingTopicReassignment(name=name, partitions=each) for name, each in moving],
    )


def _asked(request: ElectLeadersRequest) -> list[Key]:
    return [(each.topic, i) for each in request.topic_partitions or () for i in each.partitions]


def _all_keys(image: Image) -> list[Key]:
    return [(topic.name, index) for topic, index, _ in image.partitions()]


def _elections(
    request: ElectLeadersRequest, errors: dict[Key, KafkaError | None]
) -> ElectLeadersResponse:
    def result(name: str, index: int) -> PartitionResult:
        error = errors[name, index]
        return PartitionResult(
            partition_id=index,
            error_code=error.code if error else ErrorCode.NONE,
            error_message=error.message if error else None,
        )

    asked = [(each.topic, each.partitions) for each in request.topic_partitions or ()]
    return ElectLeadersResponse(
        replica_election_results=[
            ReplicaElectionResult(topic=name, partition_result=[result(name, n) for n in indexes])
            for name, indexes in asked or _by_topic(errors)
        ]
    )


def _by_topic(items: Iterable[tuple[str, Item]]) -> Iterable[tuple[str, list[Item]]]:
    topics: dict[str, list[Item]] = {}
    for name, item in items:
        topics.setdefault(name, []).append(item)
    return topics.items()
