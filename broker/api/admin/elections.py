"""Elections of leaders that an operator asks for."""

from ....protocol.acl import Operation
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.elect_leaders import (
    ELECT_LEADERS,
    ElectLeadersRequest,
    ElectLeadersResponse,
    PartitionResult,
    ReplicaElectionResult,
)
from ...controller.balance import Key
from ...controller.partitions import (
    elect_any,
    elect_preferred,
    for_each,
)
from ...metadata.image import Image
from ...metadata.records import Decision
from ..access import OnCluster
from ..caller import Caller
from ..registry import handles

_ELECTIONS = {0: elect_preferred, 1: elect_any}


def _refuse_elections(
    caller: Caller, request: ElectLeadersRequest, error: KafkaError
) -> ElectLeadersResponse:
    response = _elections(request, dict.fromkeys(_asked(request), error))
    response.error_code = error.code
    return response


@handles(ELECT_LEADERS, needs=OnCluster(Operation.ALTER), refuse=_refuse_elections)
async def elect_leaders(caller: Caller, request: ElectLeadersRequest) -> ElectLeadersResponse:
    elect = _ELECTIONS.get(request.election_type)
    if elect is None:
        raise KafkaError(
            ErrorCode.INVALID_REQUEST, f"Unknown election type {request.election_type}"
        )
    everywhere = request.topic_partitions is None

    def decide(image: Image) -> Decision[dict[Key, KafkaError | None]]:
        keys = _all_keys(image) if everywhere else _asked(request)
        return for_each(keys, lambda name, index: elect(image, name, index))

    errors = await caller.broker.cluster.propose(decide, request.timeout_ms)
    response = _elections(request, errors)
    if everywhere:
        for topic in response.replica_election_results:
            topic.partition_result = [
                each
                for each in topic.partition_result
                if each.error_code != ErrorCode.ELECTION_NOT_NEEDED
            ]
    return response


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
    decided: dict[str, list[int]] = {}
    for name, index in errors:
        decided.setdefault(name, []).append(index)
    return ElectLeadersResponse(
        replica_election_results=[
            ReplicaElectionResult(topic=name, partition_result=[result(name, n) for n in indexes])
            for name, indexes in asked or decided.items()
        ]
    )
