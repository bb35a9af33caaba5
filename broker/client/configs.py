"""Showing and changing the settings of topics, groups and brokers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from ...protocol.messages import describe_configs as describe
from ...protocol.messages import incremental_alter_configs as alter
from ..metadata.image import ConfigKind
from .client import ClusterClient, CommandError, check

#: A kind beside those of `ConfigKind`: one broker's log levels.
LOGGERS = 8
#: As a broker's name, it stands for the default of all brokers.
ALL_BROKERS = ""

_SET, _DELETE = 0, 1
_SOURCES = {
    1: "topic",
    2: "broker",
    3: "all brokers",
    4: "start-up",
    5: "default",
    6: "logger",
    8: "group",
}
_OWN_SOURCE: dict[int, str] = {
    ConfigKind.TOPIC: "topic",
    ConfigKind.BROKER: "broker",
    ConfigKind.GROUP: "group",
    LOGGERS: "logger",
}


class SettingsOwner(NamedTuple):
    """What has settings. A broker's name is its id."""

    kind: int
    name: str


class Setting(Struct, omit_defaults=True):
    name: str
    value: str | None  # A broker does not tell secrets.
    source: str
    secret: bool
    #: The source, key and value of all that would apply to it, the strongest first.
    layers: list[tuple[str, str, str | None]]
    #: These two are filled in only where `documented` asks for them.
    description: str = ""
    read_only: bool = False


async def describe_configs(
    client: ClusterClient, owner: SettingsOwner, *, defaults: bool = False, documented: bool = False
) -> list[Setting]:
    """Those that were set on `owner` itself, and with `defaults` those that it inherits too."""
    resource = describe.DescribeConfigsResource(
        resource_type=owner.kind, resource_name=owner.name, configuration_keys=None
    )
    request = describe.DescribeConfigsRequest(
        resources=[resource], include_synonyms=True, include_documentation=documented
    )
    node = await _broker_for(client, owner)
    (described,) = (await client.request(node, describe.DESCRIBE_CONFIGS, request)).results
    check(described)
    own = "all brokers" if owner == (ConfigKind.BROKER, ALL_BROKERS) else _OWN_SOURCE[owner.kind]
    return [
        Setting(
            each.name,
            each.value,
            _source(each.config_source),
            each.is_sensitive,
            [(_source(it.source), it.name, it.value) for it in each.synonyms],
            each.documentation or "",
            documented and each.read_only,
        )
        for each in sorted(described.configs, key=lambda each: each.name)
        if defaults or _source(each.config_source) == own
    ]


async def change_configs(
    client: ClusterClient,
    owner: SettingsOwner,
    configs: Mapping[str, str],
    unset: Sequence[str] = (),
    dry_run: bool = False,
) -> None:
    """All of the changes or none. Settings that are not named stay as they are."""
    changes = [
        alter.AlterableConfig(name=key, config_operation=operation, value=configs.get(key))
        for operation, keys in ((_SET, configs), (_DELETE, unset))
        for key in keys
    ]
    resource = alter.AlterConfigsResource(
        resource_type=owner.kind, resource_name=owner.name, configs=changes
    )
    request = alter.IncrementalAlterConfigsRequest(resources=[resource], validate_only=dry_run)
    node = await _broker_for(client, owner)
    check((await client.request(node, alter.INCREMENTAL_ALTER_CONFIGS, request)).responses[0])


async def _broker_for(client: ClusterClient, owner: SettingsOwner) -> int | None:
    """Only a broker itself answers for its settings. Refuses an owner that does not exist."""
    if owner.kind == ConfigKind.TOPIC:
        await client.topic(owner.name)
    elif owner.kind != ConfigKind.GROUP and owner.name != ALL_BROKERS:
        live = [str(node) for node in await client.broker_ids()]
        if owner.name not in live:
            raise CommandError(f"No broker {owner.name} is running. These are: {', '.join(live)}.")
        return int(owner.name)
    return None


def _source(number: int) -> str:
    return _SOURCES.get(number, "unknown")
