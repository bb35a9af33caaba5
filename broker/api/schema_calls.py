"""RegistryCall, by which a broker passes a schema registry's call to the leader of `_schemas`."""

from ...protocol.acl import Operation
from ..coordinators.schemas.calls import REGISTRY_CALL, RegistryCallRequest, RegistryCallResponse
from .access import OnCluster
from .caller import Caller
from .registry import handles


@handles(REGISTRY_CALL, needs=OnCluster(Operation.CLUSTER_ACTION))
async def registry_call(caller: Caller, request: RegistryCallRequest) -> RegistryCallResponse:
    return await caller.broker.schemas().answer_peer(request)
