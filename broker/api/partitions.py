"""Elections and reassignments that an operator asks for."""

from collections.abc import Iterable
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
    response = _elections(dict.fromkeys(_asked(request), error))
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
    return _elections(
        {
            key: error
            for key, error in errors.items()
            if not (everywhere and error and error.code == ErrorCode.ELECTION_NOT_NEEDED)
        }
    )


@handles(ALTER_PARTITION_REASSIGNMENTS, needs=OnCluster(Operation.ALTER))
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
    results = _by_topic(
        (
            name,
            ReassignablePartitionResponse(
                partition_index=index,
                error_code=error.code if error else ErrorCode.NONE,
                error_message=error.message if error else None,
            ),
        )
        for (name, index), error in errors.items()
    )
    return AlterPartitionReassignmentsResponse(
        allow_replication_factor_change=may_resize,
        error_message=None,
        responses=[ReassignableTopicResponse(name=name, partitions=each) for name, each in results],
    )


@handles(LIST_PARTITION_REASSIGNMENTS, needs=OnCluster(Operation.DESCRIBE))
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


def _elections(errors: dict[Key, KafkaError | None]) -> ElectLeadersResponse:
    results = _by_topic(
        (
            name,
            PartitionResult(
                partition_id=index,
                error_code=error.code if error else ErrorCode.NONE,
                error_message=error.message if error else None,
            ),
        )
        for (name, index), error in errors.items()
    )
    return ElectLeadersResponse(
        replica_election_results=[
            ReplicaElectionResult(topic=name, partition_result=each) for name, each in results
        ]
    )


def _by_topic(items: Iterable[tuple[str, Item]]) -> Iterable[tuple[str, list[Item]]]:
    topics: dict[str, list[Item]] = {}
    for name, item in items:
        topics.setdefault(name, []).append(item)
    return topics.items()
