"""klamm topics."""

from collections.abc import Sequence

import click

from ....protocol.errors import ErrorCode, KafkaError
from ...client import topics as client_topics
from ...client.client import ClusterClient
from ...client.configs import SettingsOwner, change_configs
from ...client.offsets import Position
from ...metadata.image import ConfigKind
from ..completion import complete_topic
from ..connecting import PositionType, on_cluster, pairs
from ..output import json_option, print_json, print_table, say, show

_config_option = click.option(
    "-c",
    "--config",
    "configs",
    multiple=True,
    callback=pairs,
    metavar="KEY=VALUE",
    help="A topic setting, such as retention.ms=3600000. May be repeated.",
)


@click.group()
def topics() -> None:
    """List, describe, create, alter, truncate and delete topics."""


@topics.command("list")
@click.option("--internal", is_flag=True, help="Also __consumer_offsets and its like.")
@json_option
@on_cluster
async def list_topics(client: ClusterClient, internal: bool, as_json: bool) -> None:
    """List the topics."""
    show(
        await client_topics.list_topics(client, internal=internal), as_json, "There are no topics."
    )


@topics.command()
@click.argument("topic", shell_complete=complete_topic)
@click.option("--defaults", is_flag=True, help="Also the settings that it takes from the broker.")
@json_option
@on_cluster
async def describe(client: ClusterClient, topic: str, defaults: bool, as_json: bool) -> None:
    """Show a topic's partitions, offsets and settings."""
    detail = await client_topics.describe_topic(client, topic, defaults=defaults)
    if as_json:
        print_json(detail)
        return
    print_table(detail.partitions)
    if detail.configs:
        say()
    for key, value in detail.configs.items():
        say(f"{key}={value or ''}")


@topics.command()
@click.argument("names", nargs=-1, required=True, metavar="TOPIC...")
@click.option(
    "-p", "--partitions", type=click.IntRange(1, 2**31 - 1), help="[default: the broker's]"
)
@click.option("-r", "--replicas", type=click.IntRange(1, 2**15 - 1), help="[default: the broker's]")
@_config_option
@click.option("--if-not-exists", is_flag=True, help="Leave a topic that exists as it is.")
@on_cluster
async def create(
    client: ClusterClient,
    names: tuple[str, ...],
    partitions: int | None,
    replicas: int | None,
    configs: list[tuple[str, str]],
    if_not_exists: bool,
) -> None:
    """Create topics."""
    await create_each(client, names, partitions, replicas, dict(configs), if_not_exists)


async def create_each(
    client: ClusterClient,
    names: Sequence[str],
    partitions: int | None,
    replicas: int | None,
    configs: dict[str, str],
    if_not_exists: bool,
) -> None:
    for name in names:
        try:
            await client_topics.create_topic(client, name, partitions, replicas, configs)
            say(f"Created topic {name}.")
        except KafkaError as error:
            if error.code is not ErrorCode.TOPIC_ALREADY_EXISTS or not if_not_exists:
                raise


@topics.command()
@click.argument("topic", shell_complete=complete_topic)
@click.option("-p", "--partitions", type=click.IntRange(1, 2**31 - 1), help="Grow to this many.")
@_config_option
@click.option("--unset", multiple=True, metavar="KEY", help="Return a setting to its default.")
@on_cluster
async def alter(
    client: ClusterClient,
    topic: str,
    partitions: int | None,
    configs: list[tuple[str, str]],
    unset: tuple[str, ...],
) -> None:
    """Change a topic's settings, or add partitions."""
    if not (partitions or configs or unset):
        raise click.UsageError("Give --partitions, --config or --unset.")
    if configs or unset:
        await change_configs(client, SettingsOwner(ConfigKind.TOPIC, topic), dict(configs), unset)
        say(f"Changed the settings of {topic}.")
    if partitions:
        await client_topics.add_partitions(client, topic, partitions)
        say(f"{topic} has {partitions} partitions.")


@topics.command()
@click.argument("topic", shell_complete=complete_topic)
@click.option(
    "--before", type=PositionType(), default="end", help=f"{PositionType.HELP}  [default: end]"
)
@click.option(
    "-p", "--partition", "indexes", type=click.IntRange(0), multiple=True, help="[default: all]"
)
@click.option("--dry-run", is_flag=True, help="Print the new start offsets and delete nothing.")
@json_option
@on_cluster
async def truncate(
    client: ClusterClient,
    topic: str,
    before: Position,
    indexes: tuple[int, ...],
    dry_run: bool,
    as_json: bool,
) -> None:
    """Delete a topic's records, or its older ones. The topic and its settings stay."""
    show(await client_topics.truncate_topic(client, topic, before, indexes, dry_run), as_json, "")


@topics.command()
@click.argument("names", nargs=-1, required=True, metavar="TOPIC...", shell_complete=complete_topic)
@click.option("--if-exists", is_flag=True, help="Pass over a topic that does not exist.")
@on_cluster
async def delete(client: ClusterClient, names: tuple[str, ...], if_exists: bool) -> None:
    """Delete topics and all their records."""
    await delete_each(client, names, if_exists)


async def delete_each(client: ClusterClient, names: Sequence[str], if_exists: bool) -> None:
    known = {topic.name for topic in (await client.metadata(None)).topics}
    # A misspelt name stops the command before anything is deleted.
    for name in sorted(dict.fromkeys(names), key=lambda name: name in known):
        if name in known or not if_exists:
            await client_topics.delete_topic(client, name)
            say(f"Deleted topic {name}.")
