"""Describing the cluster's brokers, and forgetting one that is gone."""

from ....protocol.acl import Operation
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.describe_cluster import (
    DESCRIBE_CLUSTER,
    DescribeClusterBroker,
    DescribeClusterRequest,
    DescribeClusterResponse,
)
from ....protocol.messages.unregister_broker import (
    UNREGISTER_BROKER,
    UnregisterBrokerRequest,
    UnregisterBrokerResponse,
)
from ...metadata.decisions import unregister
from ..access import ANYONE, OnCluster
from ..caller import Caller
from ..registry import handles

_BROKERS, _CONTROLLERS = 1, 2  # endpoint types (KIP-919)


@handles(DESCRIBE_CLUSTER, needs=ANYONE)
def describe_cluster(caller: Caller, request: DescribeClusterRequest) -> DescribeClusterResponse:
    if request.endpoint_type == _CONTROLLERS:
        raise KafkaError(
            ErrorCode.MISMATCHED_ENDPOINT_TYPE,
            "The request was sent to an endpoint of type BROKER, "
            "but we wanted an endpoint of type CONTROLLER",
        )
    if request.endpoint_type != _BROKERS:
        raise KafkaError(
            ErrorCode.UNSUPPORTED_ENDPOINT_TYPE,
            f"Unsupported endpoint type {request.endpoint_type}",
        )
    cluster = caller.broker.cluster
    response = DescribeClusterResponse(
        cluster_id=cluster.image.cluster_id, controller_id=cluster.controller_id
    )
    if response.controller_id == -1:
        cluster.lease.promise()
    for node, broker in sorted(cluster.image.brokers.items()):
        address = broker.endpoints.get(caller.listener)
        if address and (request.include_fenced_brokers or not broker.fenced):
            response.brokers.append(
                DescribeClusterBroker(
                    broker_id=node,
                    host=address.host or caller.local_host,
                    port=address.port,
                    rack=broker.rack,
                    is_fenced=broker.fenced,
                )
            )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = caller.operations_on_cluster()
    return response


@handles(UNREGISTER_BROKER, needs=OnCluster(Operation.ALTER))
async def unregister_broker(
    caller: Caller, request: UnregisterBrokerRequest
) -> UnregisterBrokerResponse:
    await caller.broker.cluster.propose(lambda image: unregister(image, request.broker_id))
    return UnregisterBrokerResponse(error_message=None)
