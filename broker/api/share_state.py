"""What brokers ask of a share coordinator on another broker."""

from typing import Any

from ...protocol.acl import Operation
from ...protocol.errors import KafkaError
from ..coordinators.shares.coordinator import (
    DELETE,
    INITIALIZE,
    READ,
    SUMMARIZE,
    WRITE,
    StateCall,
    unnested,
)
from .access import OnCluster
from .call import Call
from .registry import handles


def _serve(kind: StateCall[Any, Any]) -> None:
    def refuse(call: Call, request: Any, error: KafkaError) -> Any:
        return kind.response({key: kind.refusal(key, error) for key in unnested(request.topics)})

    @handles(kind.api, needs=OnCluster(Operation.CLUSTER_ACTION), refuse=refuse)
    async def answer(call: Call, request: Any) -> Any:
        coordinator = call.broker.shares().coordinator
        items = unnested(request.topics) if request.group_id else {}
        return kind.response(await coordinator.answer(kind, request.group_id, items))


for _kind in (INITIALIZE, READ, WRITE, DELETE, SUMMARIZE):
    _serve(_kind)
