"""How far the other replicas have compacted their logs.

A tombstone or a marker may go only once every replica has cleaned past it. Otherwise a replica
that still holds the older records could lead, or be copied, and bring them back for good. Kafka
has no such rule and so no request for it: this one passes only between our brokers.
"""

from __future__ import annotations

from collections.abc import Sequence

import trio
from msgspec import Struct

from ...protocol.api import Api
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.types import Int32, Int64, Uuid
from ..cluster.cluster import Cluster
from ..cluster.peers import Peers
from .replica import Replica

_PATIENCE_SECONDS = 2.0


class CleanedPartition(Struct, kw_only=True):
    topic_id: Uuid
    index: Int32


class CleanedOffsetsRequest(Struct, kw_only=True):
    partitions: list[CleanedPartition] = []


class CleanedOffsetsResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    offsets: list[Int64] = []  # in the order asked; 0 for a partition that is not there


CLEANED_OFFSETS = Api(
    20_000, CleanedOffsetsRequest, CleanedOffsetsResponse, versions=range(1), flexible_from=0
)


async def cleaned_by_others(
    replicas: Sequence[Replica], cluster: Cluster, peers: Peers
) -> dict[Replica, int]:
    """How far all other copies of each replica have cleaned. One that is absent has not."""
    states = {replica: replica.state for replica in replicas}
    asked: dict[int, list[Replica]] = {}
    for replica, state in states.items():
        for node in state.replicas:
            if node != cluster.node_id and replica.log.size:
                asked.setdefault(node, []).append(replica)
    lowest = {replica: replica.log.end_offset if replica.log.size else 0 for replica in replicas}

    async def ask(node: int, shared: list[Replica]) -> None:
        offsets = await _ask(peers, node, shared) if cluster.image.is_live(node) else []
        for replica, offset in zip(shared, offsets or [0] * len(shared), strict=True):
            lowest[replica] = min(lowest[replica], offset)

    async with trio.open_nursery() as nursery:
        for node, shared in asked.items():
            nursery.start_soon(ask, node, shared)
    # A replica that was added or emptied meanwhile may have copied what was still uncleaned.
    return {each: lowest[each] if each.state is states[each] else 0 for each in replicas}


async def _ask(peers: Peers, node: int, replicas: list[Replica]) -> list[int]:
    request = CleanedOffsetsRequest(
        partitions=[CleanedPartition(topic_id=each.topic_id, index=each.index) for each in replicas]
    )
    try:
        with trio.fail_after(_PATIENCE_SECONDS):
            return (await peers.request(node, CLEANED_OFFSETS, request, 0)).offsets
    except (OSError, KafkaError, trio.TooSlowError):
        return []
