"""klamm transactions."""

import click

from ...client import transactions as client_transactions
from ...client.client import ClusterClient
from ..completion import complete_topic
from ..connecting import on_cluster
from ..output import json_option, print_json, print_table, say, show


@click.group()
def transactions() -> None:
    """List, describe and abort transactions."""


@transactions.command("list")
@click.option("--open", "only_open", is_flag=True, help="Only those with an open transaction.")
@json_option
@on_cluster
async def list_transactions(client: ClusterClient, only_open: bool, as_json: bool) -> None:
    """List the transactional ids."""
    found = await client_transactions.list_transactions(client)
    rows = [each for each in found if not only_open or each.state == client_transactions.OPEN]
    show(rows, as_json, "There are none.")


@transactions.command()
@click.argument("name", metavar="ID")
@json_option
@on_cluster
async def describe(client: ClusterClient, name: str, as_json: bool) -> None:
    """Show a transactional id's state, and the partitions of its open transaction."""
    detail = await client_transactions.describe_transaction(client, name)
    if as_json:
        print_json(detail)
    else:
        print_table([detail])


@transactions.command()
@click.argument("topic", shell_complete=complete_topic)
@click.option(
    "-p", "--partition", "indexes", type=click.IntRange(0), multiple=True, help="[default: all]"
)
@json_option
@on_cluster
async def producers(
    client: ClusterClient, topic: str, indexes: tuple[int, ...], as_json: bool
) -> None:
    """Show a topic's producers, and the offsets at which their open transactions start."""
    found = await client_transactions.list_producers(client, topic, indexes)
    show(found, as_json, "The topic remembers no idempotent or transactional producer.")


@transactions.command()
@click.argument("name", metavar="[ID]", required=False)
@click.option("-t", "--topic", shell_complete=complete_topic)
@click.option("-p", "--partition", type=click.IntRange(0))
@click.option("--offset", type=click.IntRange(0), help="Where the transaction starts.")
@on_cluster
async def abort(
    client: ClusterClient,
    name: str | None,
    topic: str | None,
    partition: int | None,
    offset: int | None,
) -> None:
    """Abort the open transaction of ID, and shut its producer out.

    For a hanging transaction, which no coordinator knows of, give its place instead.
    """
    if name is not None and (topic, partition, offset) == (None, None, None):
        await client_transactions.abort_transaction(client, name)
        say(f"Aborted the transaction of {name}.")
    elif name is None and topic is not None and partition is not None and offset is not None:
        await client_transactions.abort_hanging(client, topic, partition, offset)
        say(f"Aborted the transaction from offset {offset} of {topic}-{partition}.")
    else:
        raise click.UsageError("Give an ID, or else --topic, --partition and --offset.")
