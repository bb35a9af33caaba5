"""klamm cluster."""

from collections import Counter

import click
from msgspec import Struct

from ....protocol.messages.unregister_broker import UNREGISTER_BROKER, UnregisterBrokerRequest
from ...client.client import ClusterClient, CommandError, check
from ...client.rebalance import carry_out, plan
from ...controller.balance import MOVES_AT_ONCE
from ...controller.placement import Replicas
from ...metadata.image import NO_LEADER
from ..connecting import on_cluster
from ..output import json_option, print_json, print_table, say


@click.group()
def cluster() -> None:
    """Describe and rebalance a running cluster, and unregister brokers."""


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
async def describe(client: ClusterClient, as_json: bool) -> None:
    """Show the live brokers, and how many partitions lack a replica or a leader."""
    metadata = await client.metadata(None)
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
async def rebalance(
    client: ClusterClient, drain: tuple[int, ...], dry_run: bool, at_once: int
) -> None:
    """Spread replicas and leaders evenly over the brokers.

    Clients carry on meanwhile. If this is interrupted, the moves under way finish by themselves,
    and running it again does the rest.
    """
    current, moves = await plan(client, drain)
    for (topic, index), target in moves.items():
        click.echo(f"{topic}-{index}: {_listed(current[topic, index])} -> {_listed(target)}")
    click.echo(f"{len(moves)} of {len(current)} partitions need to change.")
    if dry_run:
        return
    from rich.progress import Progress  # Slow to import, and of no use to `describe`.

    with Progress(disable=not moves) as progress:
        bar = progress.add_task("Moving partitions", total=len(moves))
        await carry_out(client, moves, at_once, lambda done: progress.update(bar, completed=done))
    click.echo("The cluster is balanced.")


@cluster.command()
@click.argument("broker", type=click.IntRange(0, 2**31 - 1), metavar="ID")
@on_cluster
async def unregister(client: ClusterClient, broker: int) -> None:
    """Make the cluster forget a broker that is gone for good."""
    if broker in await client.broker_ids():
        raise CommandError(f"Broker {broker} is running. Drain it and stop it first.")
    check(await client.request(None, UNREGISTER_BROKER, UnregisterBrokerRequest(broker_id=broker)))
    say(f"Broker {broker} is no longer registered.")


def _listed(replicas: Replicas) -> str:
    return ",".join(map(str, replicas))
