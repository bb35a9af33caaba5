"""klamm configs."""

from typing import Any

import click
from msgspec import Struct

from ...client import configs as client_configs
from ...client.client import ClusterClient
from ...client.configs import SettingsOwner
from ...metadata.image import ConfigKind
from ..completion import complete_group, complete_topic
from ..connecting import on_cluster, pairs, with_options
from ..output import json_option, print_json, say, show

_owner_options = with_options(
    click.option("-t", "--topic", shell_complete=complete_topic),
    click.option("-g", "--group", shell_complete=complete_group),
    click.option("--broker", type=click.IntRange(0), metavar="ID"),
    click.option("--all-brokers", is_flag=True, help="The default of all brokers."),
    click.option("--loggers", type=click.IntRange(0), metavar="ID", help="A broker's log levels."),
)


class _Row(Struct):
    name: str
    source: str
    value: str | None


@click.group()
def configs() -> None:
    """Show and change the settings of brokers, topics and groups."""


@configs.command()
@_owner_options
@click.option("--defaults", is_flag=True, help="Also the settings that it inherits.")
@json_option
@on_cluster
async def describe(client: ClusterClient, defaults: bool, as_json: bool, **whose: Any) -> None:
    """Show settings, and where each value comes from."""
    owner, title = _owner(**whose)
    settings = await client_configs.describe_configs(client, owner, defaults=defaults)
    if as_json:
        print_json(settings)
        return
    rows = [_Row(it.name, it.source, "(secret)" if it.secret else it.value) for it in settings]
    advice = "" if defaults or whose["all_brokers"] else " --defaults shows what it inherits."
    show(rows, False, f"Nothing is set on {title}.{advice}")


@configs.command("set")
@click.argument("changes", nargs=-1, required=True, callback=pairs, metavar="KEY=VALUE...")
@_owner_options
@on_cluster
async def set_configs(client: ClusterClient, changes: list[tuple[str, str]], **whose: Any) -> None:
    """Change settings while the cluster runs."""
    owner, title = _owner(**whose)
    await client_configs.change_configs(client, owner, dict(changes))
    say(f"Changed the settings of {title}.")


@configs.command()
@click.argument("keys", nargs=-1, required=True, metavar="KEY...")
@_owner_options
@on_cluster
async def unset(client: ClusterClient, keys: tuple[str, ...], **whose: Any) -> None:
    """Return settings to what is inherited."""
    owner, title = _owner(**whose)
    own = {each.name for each in await client_configs.describe_configs(client, owner)}
    await client_configs.change_configs(client, owner, {}, keys)
    for key in keys:
        say(f"Unset {key} on {title}." if key in own else f"{key} was not set on {title}.")


def _owner(
    topic: str | None, group: str | None, broker: int | None, all_brokers: bool, loggers: int | None
) -> tuple[SettingsOwner, str]:
    """And what to call it."""
    choices = (
        (ConfigKind.TOPIC, topic, f"topic {topic}"),
        (ConfigKind.GROUP, group, f"group {group}"),
        (ConfigKind.BROKER, broker, f"broker {broker}"),
        (ConfigKind.BROKER, client_configs.ALL_BROKERS if all_brokers else None, "all brokers"),
        (client_configs.LOGGERS, loggers, f"the loggers of broker {loggers}"),
    )
    given = [
        (SettingsOwner(kind, str(name)), title) for kind, name, title in choices if name is not None
    ]
    if len(given) != 1:
        raise click.UsageError("Give one: --topic, --group, --broker, --all-brokers or --loggers.")
    return given[0]
