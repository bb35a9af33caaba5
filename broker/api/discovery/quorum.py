"""DescribeQuorum: the metadata log, in the terms of Kafka's.

Brokers do not vote here. Tools need a leader that is a voter, so the controller stands for the
file or the ZooKeeper that keeps the log, and the other brokers observe.
"""

from contextlib import suppress

from ....protocol.acl import Operation
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.describe_quorum import (
    DESCRIBE_QUORUM,
    DescribeQuorumRequest,
    DescribeQuorumResponse,
    Listener,
    Node,
    PartitionData,
    ReplicaState,
    TopicData,
)
from ...metadata.records import Decision
from ..access import OnCluster
from ..caller import Caller
from ..registry import handles

_TOPIC = "__cluster_metadata"
# A health check should hear that ZooKeeper hangs before it gives up on the broker.
_PATIENCE_MS = 5000


@handles(DESCRIBE_QUORUM, needs=OnCluster(Operation.DESCRIBE))
async def describe_quorum(caller: Caller, request: DescribeQuorumRequest) -> DescribeQuorumResponse:
    asked = [(t.topic_name, [p.partition_index for p in t.partitions]) for t in request.topics]
    if asked != [(_TOPIC, [0])]:
        return _refuse_each(asked, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "No such metadata log.")
    cluster, leader = caller.broker.cluster, -1
    if cluster.in_contact:
        with suppress(KafkaError):
            await cluster.propose(lambda _: Decision(None), _PATIENCE_MS)  # Reads to the log's end.
            leader = cluster.controller_id
    end = cluster.image.index
    if leader == -1:
        message = "This broker is out of contact with the metadata log."
        return _refuse_each(asked, ErrorCode.NOT_LEADER_OR_FOLLOWER, message)
    now = caller.broker.host.clock.now()

    def state_of(node: int) -> ReplicaState:
        if node not in (leader, cluster.node_id):  # Brokers do not tell how far they have read.
            return ReplicaState(replica_id=node, log_end_offset=-1)
        return ReplicaState(
            replica_id=node,
            log_end_offset=end,
            last_fetch_timestamp=now,
            last_caught_up_timestamp=now,
        )

    partition = PartitionData(
        leader_id=leader,
        high_watermark=end,
        current_voters=[state_of(leader)],
        observers=[state_of(each.id) for each in cluster.image.live_brokers() if each.id != leader],
    )
    node = Node(node_id=leader)
    if address := caller.address_of(leader):
        node.listeners = [Listener(name=caller.listener, host=address.host, port=address.port)]
    return DescribeQuorumResponse(
        topics=[TopicData(topic_name=_TOPIC, partitions=[partition])], nodes=[node]
    )


def _refuse_each(
    asked: list[tuple[str, list[int]]], code: ErrorCode, message: str
) -> DescribeQuorumResponse:
    return DescribeQuorumResponse(
        topics=[
            TopicData(
                topic_name=name,
                partitions=[
                    PartitionData(partition_index=index, error_code=code, error_message=message)
                    for index in indexes
                ],
            )
            for name, indexes in asked
        ]
    )
