"""Which replica a leader sends a consumer to: Kafka's RackAwareReplicaSelector (KIP-392)."""

from ...replication.replica import Replica
from ..caller import Caller


def nearer_follower(caller: Caller, replica: Replica, rack: str, offset: int) -> int | None:
    """The follower in the consumer's rack that is furthest ahead, unless the leader is there."""
    if not (replica.is_leader and replica.followers) or rack == caller.broker.settings.broker_rack:
        return None
    brokers = caller.broker.cluster.image.brokers
    candidates = [
        (follower.end_offset, node)
        for node, follower in replica.followers.by_id.items()
        if follower.in_sync
        and follower.start_offset <= offset <= follower.end_offset
        and caller.address_of(node) is not None
        and brokers[node].rack == rack
    ]
    return max(candidates)[1] if candidates else None
