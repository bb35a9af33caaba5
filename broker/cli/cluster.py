"""`klamm cluster`: operations on a running cluster, over the wire protocol."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from itertools import islice

import click
import trio
from rich.progress import Progress

from ...protocol.errors import ErrorCode, KafkaError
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
from ...protocol.messages.metadata import METADATA, MetadataRequest
from ..cluster.client import Client
from ..controller.balance import MOVES_AT_ONCE, Key, TooFewBrokers, plan_moves
from ..controller.placement import Replicas
from ..host.sockets import SocketNetwork

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.2


@click.group()
def cluster() -> None:
    """Operate a running cluster."""


@cluster.command()
@click.option("-b", "--bootstrap-server", default="localhost:9092", show_default=True)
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
def rebalance(bootstrap_server: str, drain: tuple[int, ...], dry_run: bool, at_once: int) -> None:
    """Spread replicas and leaders evenly over the brokers.

    Clients carry on meanwhile. If this is interrupted, the moves under way finish by themselves,
    and running it again does the rest.
    """

    async def run() -> None:
        async with _connected(bootstrap_server) as client:
            moves = await _plan(client, drain)
            if not dry_run:
                await _carry_out(client, moves, at_once)

    try:
        trio.run(run)
    except (KafkaError, TooFewBrokers) as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(f"Cannot reach {bootstrap_server}: {error}") from None


@asynccontextmanager
async def _connected(addresses: str) -> AsyncIterator[Client]:
    failure: OSError = TimeoutError("no answer")
    for address in addresses.split(","):
        host, _, port = address.strip().rpartition(":")
        if not port.isdecimal() or int(port) > 65535:
            raise click.BadParameter(f"{address!r} is not HOST:PORT")
        client = None
        with trio.move_on_after(_CONNECT_SECONDS):
            try:
                client = await Client.connect(SocketNetwork(), host.strip("[]"), int(port))
            except OSError as error:
                failure = error
        if client:
            with client:
                yield client
            return
    raise failure


async def _plan(client: Client, drain: tuple[int, ...]) -> dict[Key, Replicas]:
    moving = await _moving(client)
    metadata = await client.request(METADATA, MetadataRequest(topics=None))
    current = {
        (topic.name or "", partition.partition_index): tuple(partition.replica_nodes)
        for topic in metadata.topics
        for partition in topic.partitions
    } | moving
    live = {broker.node_id: broker.rack for broker in metadata.brokers}
    holders = {node for replicas in current.values() for node in replicas}
    if unknown := sorted(set(drain) - holders - set(live)):
        raise click.ClickException(f"There is no broker {unknown[0]}.")
    if down := sorted(holders - set(live) - set(drain)):
        raise click.ClickException(
            f"Broker {down[0]} is down. Start it, or move its replicas away with --drain {down[0]}."
        )
    moves = plan_moves(current, {node: rack for node, rack in live.items() if node not in drain})
    leaderless = (
        f"{topic.name}-{partition.partition_index}"
        for topic in metadata.topics
        for partition in topic.partitions
        if partition.leader_id == -1 and (topic.name, partition.partition_index) in moves
    )
    if stuck := next(leaderless, None):
        raise click.ClickException(f"{stuck} has no leader to copy from.")
    for (topic, index), target in moves.items():
        click.echo(f"{topic}-{index}: {_listed(current[topic, index])} -> {_listed(target)}")
    click.echo(f"{len(moves)} of {len(current)} partitions need to change.")
    return moves


async def _carry_out(client: Client, moves: Mapping[Key, Replicas], at_once: int) -> None:
    waiting = dict(moves)
    with Progress(disable=not moves) as progress:
        bar = progress.add_task("Moving partitions", total=len(moves))
        while True:
            moving = await _moving(client)
            left = len(waiting) + sum(key in moves and key not in waiting for key in moving)
            progress.update(bar, completed=len(moves) - left)
            if not waiting and not moving:
                break
            if keys := list(islice(waiting, max(0, at_once - len(moving)))):
                await _start(client, {key: waiting.pop(key) for key in keys})
            await trio.sleep(_POLL_SECONDS)
    elected = await client.request(ELECT_LEADERS, ElectLeadersRequest(topic_partitions=None))
    _check(elected.error_code, None)
    click.echo("The cluster is balanced.")


async def _moving(client: Client) -> dict[Key, Replicas]:
    """The partitions that are being moved, with the replicas that they will have."""
    listed = await client.request(LIST_PARTITION_REASSIGNMENTS, ListPartitionReassignmentsRequest())
    _check(listed.error_code, listed.error_message)
    return {
        (topic.name, partition.partition_index): tuple(
            node for node in partition.replicas if node not in partition.removing_replicas
        )
        for topic in listed.topics
        for partition in topic.partitions
    }


async def _start(client: Client, moves: Mapping[Key, Replicas]) -> None:
    topics = [
        ReassignableTopic(
            name=name, partitions=[ReassignablePartition(partition_index=index, replicas=[*target])]
        )
        for (name, index), target in moves.items()
    ]
    request = AlterPartitionReassignmentsRequest(topics=topics)
    response = await client.request(ALTER_PARTITION_REASSIGNMENTS, request)
    _check(response.error_code, response.error_message)
    for topic in response.responses:
        for partition in topic.partitions:
            if partition.error_code != ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:  # deleted meanwhile
                _check(partition.error_code, partition.error_message)


def _check(code: ErrorCode, message: str | None) -> None:
    if code != ErrorCode.NONE:
        raise KafkaError(code, message)


def _listed(replicas: Replicas) -> str:
    return ",".join(map(str, replicas))
