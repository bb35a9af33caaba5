"""Evens out replicas and leaders over the brokers, a few partitions at a time."""

from collections.abc import Callable, Collection, Mapping
from itertools import islice

import trio

from ...protocol.errors import ErrorCode
from ...protocol.messages.alter_partition_reassignments import (
    ALTER_PARTITION_REASSIGNMENTS,
    AlterPartitionReassignmentsRequest,
    ReassignablePartition,
    ReassignableTopic,
)
from ...protocol.messages.elect_leaders import ELECT_LEADERS, ElectLeadersRequest
from ...protocol.messages.list_partition_reassignments import (
    LIST_PARTITION_REASSIGNMENTS,
    ListPartitionReassignmentsRequest,
)
from ..controller.balance import Key, TooFewBrokers, plan_moves
from ..controller.placement import Replicas
from ..metadata.image import NO_LEADER
from .client import ClusterClient, CommandError, check

_POLL_SECONDS = 0.2


async def plan(
    client: ClusterClient, drain: Collection[int]
) -> tuple[dict[Key, Replicas], dict[Key, Replicas]]:
    """The replicas of every partition, and the new ones of those that need to change."""
    moving = await _moving(client)
    metadata = await client.metadata(None)
    current = {
        (topic.name or "", partition.partition_index): tuple(partition.replica_nodes)
        for topic in metadata.topics
        for partition in topic.partitions
    } | moving
    live = {broker.node_id: broker.rack for broker in metadata.brokers}
    holders = {node for replicas in current.values() for node in replicas}
    if unknown := sorted(set(drain) - holders - set(live)):
        raise CommandError(f"There is no broker {unknown[0]}.")
    if down := sorted(holders - set(live) - set(drain)):
        raise CommandError(
            f"Broker {down[0]} is down. Start it, or move its replicas away with --drain {down[0]}."
        )
    staying = {node: rack for node, rack in live.items() if node not in drain}
    try:
        moves = plan_moves(current, staying)
    except TooFewBrokers as error:
        raise CommandError(str(error)) from None
    leaderless = (
        f"{topic.name}-{partition.partition_index}"
        for topic in metadata.topics
        for partition in topic.partitions
        if partition.leader_id == NO_LEADER and (topic.name, partition.partition_index) in moves
    )
    if stuck := next(leaderless, None):
        raise CommandError(f"{stuck} has no leader to copy from.")
    return current, moves


async def carry_out(
    client: ClusterClient,
    moves: Mapping[Key, Replicas],
    at_once: int,
    report: Callable[[int], None],
) -> None:
    """`report` is told how many of the moves are done. The preferred leaders lead at the end."""
    waiting = dict(moves)
    while True:
        moving = await _moving(client)
        report(sum(key not in waiting and key not in moving for key in moves))
        if not waiting and not moving:
            break
        if keys := list(islice(waiting, max(0, at_once - len(moving)))):
            await _start(client, {key: waiting.pop(key) for key in keys})
        await trio.sleep(_POLL_SECONDS)
    check(await client.request(None, ELECT_LEADERS, ElectLeadersRequest(topic_partitions=None)))


async def _moving(client: ClusterClient) -> dict[Key, Replicas]:
    """The partitions that are being moved, with the replicas that they will have."""
    listed = await client.request(
        None, LIST_PARTITION_REASSIGNMENTS, ListPartitionReassignmentsRequest()
    )
    check(listed)
    return {
        (topic.name, partition.partition_index): tuple(
            node for node in partition.replicas if node not in partition.removing_replicas
        )
        for topic in listed.topics
        for partition in topic.partitions
    }


async def _start(client: ClusterClient, moves: Mapping[Key, Replicas]) -> None:
    topics = [
        ReassignableTopic(
            name=name, partitions=[ReassignablePartition(partition_index=index, replicas=[*target])]
        )
        for (name, index), target in moves.items()
    ]
    request = AlterPartitionReassignmentsRequest(topics=topics)
    response = await client.request(None, ALTER_PARTITION_REASSIGNMENTS, request)
    check(response)
    for topic in response.responses:
        for partition in topic.partitions:
            if partition.error_code != ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:  # deleted meanwhile
                check(partition)
