"""CleanedOffsets, by which our brokers learn when a tombstone may go."""

from ....protocol.acl import Operation
from ...replication.cleaned_offsets import (
    CLEANED_OFFSETS,
    CleanedOffsetsRequest,
    CleanedOffsetsResponse,
)
from ..access import OnCluster
from ..caller import Caller
from ..registry import handles


@handles(CLEANED_OFFSETS, needs=OnCluster(Operation.CLUSTER_ACTION))
def cleaned_offsets(caller: Caller, request: CleanedOffsetsRequest) -> CleanedOffsetsResponse:
    response = CleanedOffsetsResponse()
    for asked in request.partitions:
        replica = caller.broker.replicas.by_id(asked.topic_id, asked.index)
        response.offsets.append(replica.log.cleaned_offset if replica and replica.usable else 0)
    return response
