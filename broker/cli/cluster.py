"""`klamm cluster`: operations on a running cluster, over the wire protocol."""

from collections import Counter
from collections.abc import Mapping
from itertools import islice

import click
import trio
from msgspec import Struct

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
from ..controller.balance import MOVES_AT_ONCE, Key, TooFewBrokers, plan_moves
from ..controller.placement import Replicas
from ..metadata.image import NO_LEADER
from ..remote.remote import Refusal, Remote, check
from .connecting import on_cluster
from .output import json_option, print_json, print_table, say

_POLL_SECONDS = 0.2


@click.group()
def cluster() -> None:
    """Describe and rebalance a running cluster."""


class _Broker(Struct):
    id: int
    address: str
    rack: str | None
    leaders: int
    replicas: int


class _Overview(Struct):
    cluster_id: str | None
    topics: int
    partitions: int
    under_replicated_partitions: int
    offline_partitions: int
    brokers: list[_Broker]


@cluster.command()
@json_option
@on_cluster
async def describe(remote: Remote, as_json: bool) -> None:
    """Show the live brokers, and how many partitions lack a replica or a leader."""
    metadata = await remote.metadata(None)
    partitions = [each for topic in metadata.topics for each in topic.partitions]
    led = Counter(each.leader_id for each in partitions)
    held = Counter(node for each in partitions for node in each.replica_nodes)
    overview = _Overview(
        metadata.cluster_id,
        len(metadata.topics),
        len(partitions),
        sum(len(each.isr_nodes) < len(each.replica_nodes) for each in partitions),
        led[NO_LEADER],
        [
            _Broker(it.node_id, f"{it.host}:{it.port}", it.rack, led[it.node_id], held[it.node_id])
            for it in sorted(metadata.brokers, key=lambda broker: broker.node_id)
        ],
    )
    if as_json:
        print_json(overview)
        return
    say(
        f"Cluster {overview.cluster_id}: {overview.topics} topics, {overview.partitions} "
        f"partitions, {overview.under_replicated_partitions} under-replicated, "
        f"{overview.offline_partitions} offline"
    )
    say()
    print_table(overview.brokers)


@cluster.command()
@click.option(
    "--drain", type=int, multiple=True, metavar="ID", help="Move all replicas off this broker."
)
@click.option("--dry-run", is_flag=True, help="Print the moves and make none.")
@click.option(
    "--at-once",
    type=click.IntRange(1),
    default=MOVES_AT_ONCE,
    show_default=True,
    help="How many partitions are copied at a time.",
)
@on_cluster
async def rebalance(remote: Remote, drain: tuple[int, ...], dry_run: bool, at_once: int) -> None:
    """Spread replicas and leaders evenly over the brokers.

    Clients carry on meanwhile. If this is interrupted, the moves under way finish by themselves,
    and running it again does the rest.
    """
    try:
        moves = await _plan(remote, drain)
    except TooFewBrokers as error:
        raise Refusal(str(error)) from None
    if not dry_run:
        await _carry_out(remote, moves, at_once)


async def _plan(remote: Remote, drain: tuple[int, ...]) -> dict[Key, Replicas]:
    moving = await _moving(remote)
    metadata = await remote.metadata(None)
    current = {
        (topic.name or "", partition.partition_index): tuple(partition.replica_nodes)
        for topic in metadata.topics
        for partition in topic.partitions
    } | moving
    live = {broker.node_id: broker.rack for broker in metadata.brokers}
    holders = {node for replicas in current.values() for node in replicas}
    if unknown := sorted(set(drain) - holders - set(live)):
        raise Refusal(f"There is no broker {unknown[0]}.")
    if down := sorted(holders - set(live) - set(drain)):
        raise Refusal(
            f"Broker {down[0]} is down. Start it, or move its replicas away with --drain {down[0]}."
        )
    moves = plan_moves(current, {node: rack for node, rack in live.items() if node not in drain})
    leaderless = (
        f"{topic.name}-{partition.partition_index}"
        for topic in metadata.topics
        for partition in topic.partitions
        if partition.leader_id == NO_LEADER and (topic.name, partition.partition_index) in moves
    )
    if stuck := next(leaderless, None):
        raise Refusal(f"{stuck} has no leader to copy from.")
    for (topic, index), target in moves.items():
        click.echo(f"{topic}-{index}: {_listed(current[topic, index])} -> {_listed(target)}")
    click.echo(f"{len(moves)} of {len(current)} partitions need to change.")
    return moves


async def _carry_out(remote: Remote, moves: Mapping[Key, Replicas], at_once: int) -> None:
    from rich.progress import Progress  # Slow to import, and of no use to `describe`.

    waiting = dict(moves)
    with Progress(disable=not moves) as progress:
        bar = progress.add_task("Moving partitions", total=len(moves))
        while True:
            moving = await _moving(remote)
            left = len(waiting) + sum(key in moves and key not in waiting for key in moving)
            progress.update(bar, completed=len(moves) - left)
            if not waiting and not moving:
                break
            if keys := list(islice(waiting, max(0, at_once - len(moving)))):
                await _start(remote, {key: waiting.pop(key) for key in keys})
            await trio.sleep(_POLL_SECONDS)
    elected = await remote.request(None, ELECT_LEADERS, ElectLeadersRequest(topic_partitions=None))
    check(elected)
    click.echo("The cluster is balanced.")


async def _moving(remote: Remote) -> dict[Key, Replicas]:
    """The partitions that are being moved, with the replicas that they will have."""
    listed = await remote.request(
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


async def _start(remote: Remote, moves: Mapping[Key, Replicas]) -> None:
    topics = [
        ReassignableTopic(
            name=name, partitions=[ReassignablePartition(partition_index=index, replicas=[*target])]
        )
        for (name, index), target in moves.items()
    ]
    request = AlterPartitionReassignmentsRequest(topics=topics)
    response = await remote.request(None, ALTER_PARTITION_REASSIGNMENTS, request)
    check(response)
    for topic in response.responses:
        for partition in topic.partitions:
            if partition.error_code != ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:  # deleted meanwhile
                check(partition)


def _listed(replicas: Replicas) -> str:
    return ",".join(map(str, replicas))
