"""klamm groups."""

import click

from ....protocol.errors import KafkaError
from ...client import groups as client_groups
from ...client.client import ClusterClient
from ...client.offsets import Position
from ...monitoring.lag import NO_COORDINATOR, OFFSETS_TOPIC, Lag
from ..completion import complete_group, complete_topic
from ..connecting import PositionType, on_cluster
from ..output import json_option, print_json, print_table, say, show


@click.group()
def groups() -> None:
    """Show consumer groups and their lag; reset and delete them."""


@groups.command("list")
@json_option
@on_cluster
async def list_groups(client: ClusterClient, as_json: bool) -> None:
    """List the groups."""
    found = await client_groups.list_groups(client)
    if is_partial := await client.lacks_leader(OFFSETS_TOPIC):
        click.echo(NO_COORDINATOR, err=True)
    try:
        found += await client_groups.list_zookeeper_groups(client)
    except KafkaError as error:
        is_partial = True
        click.echo(f"Groups that coordinate through ZooKeeper are not listed: {error}", err=True)
    show(found, as_json, "No group is known." if is_partial else "There are no groups.")


@groups.command()
@click.argument("group", shell_complete=complete_group)
@json_option
@on_cluster
async def describe(client: ClusterClient, group: str, as_json: bool) -> None:
    """Show a group's members, offsets and lag."""
    detail = await client_groups.describe_group(client, group)
    if as_json:
        print_json(detail)
        return
    lag = Lag.of(detail.offsets)
    say(f"{detail.name}: {detail.type} group, {detail.state}, lag {lag}")
    for caveat in lag.caveats():
        say(caveat)
    for rows in (detail.offsets, detail.members):
        if rows:
            say()
            print_table(rows)


@groups.command()
@click.argument("group", shell_complete=complete_group)
@click.option("--to", "position", type=PositionType(), required=True, help=PositionType.HELP)
@click.option(
    "-t",
    "--topic",
    "topics",
    multiple=True,
    shell_complete=complete_topic,
    help="May be repeated.  [default: those that the group has offsets for]",
)
@click.option("-p", "--partition", "indexes", type=click.IntRange(0), multiple=True)
@click.option("--dry-run", is_flag=True, help="Print the new offsets and change nothing.")
@json_option
@on_cluster
async def reset(
    client: ClusterClient,
    group: str,
    position: Position,
    topics: tuple[str, ...],
    indexes: tuple[int, ...],
    dry_run: bool,
    as_json: bool,
) -> None:
    """Move the offsets of a group that has no members."""
    moves = await client_groups.reset_offsets(client, group, position, topics, indexes, dry_run)
    show(moves, as_json, "")


@groups.command()
@click.argument("names", nargs=-1, required=True, metavar="GROUP...", shell_complete=complete_group)
@on_cluster
async def delete(client: ClusterClient, names: tuple[str, ...]) -> None:
    """Delete groups that have no members, and their offsets."""
    for name in names:
        await client_groups.delete_group(client, name)
        say(f"Deleted group {name}.")
