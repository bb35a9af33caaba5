"""What brokers ask of a share coordinator on another broker."""

from collections.abc import Iterator
from typing import Any

from ....protocol.acl import Operation
from ....protocol.errors import KafkaError
from ...coordinators.groups.partitions import IdPartition
from ...coordinators.shares.coordinator import (
    DELETE,
    INITIALIZE,
    READ,
    SUMMARIZE,
    WRITE,
    StateCall,
)
from ..access import OnCluster
from ..caller import Caller
from ..registry import handles


def _serve(kind: StateCall[Any, Any]) -> None:
    def refuse(caller: Caller, request: Any, error: KafkaError) -> Any:
        results = [
            kind.topic_result(
                topic_id=topic.topic_id,
                partitions=[
                    kind.refusal((topic.topic_id, each.partition), error)
                    for each in topic.partitions
                ],
            )
            for topic in request.topics
        ]
        return kind.api.response(results=results)

    @handles(kind.api, needs=OnCluster(Operation.CLUSTER_ACTION), refuse=refuse)
    async def answer(caller: Caller, request: Any) -> Any:
        coordinator = caller.broker.shares().coordinator
        results: dict[IdPartition, Any] = {}
        # As in Kafka, a topic with no partitions makes the whole request do nothing, except when it
        # initializes state.
        is_whole = kind is INITIALIZE or all(topic.partitions for topic in request.topics)
        if request.group_id and is_whole:
            for items in _without_repeats(request.topics):
                results |= await coordinator.answer(kind, request.group_id, items)
        return kind.response(results)


def _without_repeats(topics: list[Any]) -> Iterator[dict[IdPartition, Any]]:
    """The entries in order, in as few parts as name no partition twice."""
    items: dict[IdPartition, Any] = {}
    for topic in topics:
        for each in topic.partitions:
            if (topic.topic_id, each.partition) in items:
                yield items
                items = {}
            items[topic.topic_id, each.partition] = each
    yield items


for _kind in (INITIALIZE, READ, WRITE, DELETE, SUMMARIZE):
    _serve(_kind)
