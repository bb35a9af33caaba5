"""LogEnds, by which our brokers compare their replicas."""

from ....protocol.acl import Operation
from ...replication.log_ends import LOG_ENDS, LogEndsRequest, LogEndsResponse, log_end_of
from ..access import OnCluster
from ..caller import Caller
from ..registry import handles


@handles(LOG_ENDS, needs=OnCluster(Operation.CLUSTER_ACTION))
def log_ends(caller: Caller, request: LogEndsRequest) -> LogEndsResponse:
    replicas, epoch = caller.broker.replicas, caller.broker.cluster.broker_epoch
    found = (replicas.by_id(asked.topic_id, asked.index) for asked in request.partitions)
    return LogEndsResponse(logs=[log_end_of(replica, epoch) for replica in found])
