"""kafka-configs: settings, quotas and SCRAM users."""

import re
from decimal import Decimal
from typing import Any

import click

from ...client import configs as client_configs
from ...client import quotas, users
from ...client.client import ClusterClient
from ...client.configs import SettingsOwner
from ...client.groups import list_groups
from ...config.properties import read_properties
from ...metadata.image import ConfigKind
from ...security.scram import ITERATIONS
from ..connecting import with_options
from ..output import say
from .common import Script, actions, connected, flags, topics_matching

_KINDS: dict[str, int] = {
    "topics": ConfigKind.TOPIC,
    "brokers": ConfigKind.BROKER,
    "groups": ConfigKind.GROUP,
    "broker-loggers": client_configs.LOGGERS,
}
_QUOTA_KINDS = {"users": "user", "clients": "client-id", "ips": "ip"}
_QUOTA_TITLES = {"user": "user-principal", "client-id": "client-id", "ip": "ip"}
_SOURCES = {
    "topic": "DYNAMIC_TOPIC_CONFIG",
    "broker": "DYNAMIC_BROKER_CONFIG",
    "all brokers": "DYNAMIC_DEFAULT_BROKER_CONFIG",
    "start-up": "STATIC_BROKER_CONFIG",
    "default": "DEFAULT_CONFIG",
    "logger": "DYNAMIC_BROKER_LOGGER_CONFIG",
    "group": "DYNAMIC_GROUP_CONFIG",
}
_TYPES = (*_KINDS, *_QUOTA_KINDS)
_WITH_DEFAULTS = ("brokers", *_QUOTA_KINDS)
_DEFAULT = ""
# How --entity-default is passed on as a name. No real argument can hold it.
_DEFAULT_MARK = "\0"

#: For each type of entity a name, `_DEFAULT`, or None if neither was given.
Entities = dict[str, str | None]


class _ConfigsScript(Script):
    def spell_out(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Names and defaults pair with the types by their order, which two options would lose.
        spelled = super().spell_out(ctx, args)
        return [
            f"--entity-name={_DEFAULT_MARK}" if it == "--entity-default" else it for it in spelled
        ]


@click.command("kafka-configs", cls=_ConfigsScript)
@click.option("--entity-type", "types", multiple=True, type=click.Choice(_TYPES))
@click.option("--entity-name", "names", multiple=True)
@click.option("--entity-default", is_flag=True, expose_value=False)
@with_options(*(click.option(f"--{kind[:-1]}") for kind in _TYPES))
@flags(*(f"{kind[:-1]}-defaults" for kind in _WITH_DEFAULTS))
@click.option("--add-config", "added", multiple=True, metavar="KEY=VALUE,KEY=[VALUE,VALUE]")
@click.option("--add-config-file", "added_file")
@click.option("--delete-config", "deleted", multiple=True, metavar="KEY,KEY")
@click.option("--all", "inherited", is_flag=True)
@actions("describe", "alter")
@connected()
async def kafka_configs(
    client: ClusterClient,
    /,  # --client is an option too.
    action: str,
    types: tuple[str, ...],
    names: tuple[str, ...],
    added: tuple[str, ...],
    added_file: str | None,
    deleted: tuple[str, ...],
    inherited: bool,
    **short: Any,
) -> None:
    """Describe and alter settings, quotas and SCRAM users."""
    entities = _entities(types, names, short)
    (kind, name), *_ = entities.items()
    if action == "describe":
        if kind in _KINDS:
            await _describe_settings(client, kind, name, inherited)
        else:
            await _describe_clients(client, entities)
        return
    changes = (read_properties(added_file) if added_file else {}) | read_pairs(",".join(added))
    unset = [key.strip() for keys in deleted for key in keys.split(",")]
    if name is None or None in entities.values() or not (changes or unset):
        raise click.UsageError("--alter needs each entity's name, and a config to add or delete.")
    if kind in _KINDS:
        await client_configs.change_configs(
            client, SettingsOwner(_KINDS[kind], name), changes, unset
        )
    else:
        await _alter_clients(client, entities, changes, unset)
    if name == _DEFAULT:
        say(f"Completed updating default config for {kind} in the cluster.")
    else:
        say(f"Completed updating config for {kind[:-1]} {name}.")


def _entities(types: tuple[str, ...], names: tuple[str, ...], short: dict[str, Any]) -> Entities:
    if "" in (*names, *short.values()):  # As from a variable that is not set
        raise click.UsageError("An entity's name is empty.")
    given = (_DEFAULT if name == _DEFAULT_MARK else name for name in names)
    entities: Entities = dict.fromkeys(types) | dict(zip(types, given, strict=False))
    for kind in _TYPES:
        option = kind[:-1].replace("-", "_")
        if short.get(f"{option}_defaults"):
            entities[kind] = _DEFAULT
        elif short[option]:
            entities[kind] = short[option]
    if len(names) > len(types) or (len(entities) != 1 and set(entities) != {"users", "clients"}):
        raise click.UsageError("Give one entity, or a user and a client.")
    return entities


def read_pairs(text: str) -> dict[str, str]:
    """`a=1,b=[x,y]`, where brackets hold a value that has commas."""
    found = {}
    for entry in filter(str.strip, re.split(r",(?![^\[]*\])", text)):
        key, equals, value = (part.strip() for part in entry.partition("="))
        if not equals:  # It is not quoted, since it may be part of a password.
            raise click.UsageError("Each config must be KEY=VALUE, or KEY=[VALUE,VALUE].")
        found[key] = value[1:-1] if value.startswith("[") and value.endswith("]") else value
    return found


async def _alter_clients(
    client: ClusterClient, entities: Entities, changes: dict[str, str], unset: list[str]
) -> None:
    mechanisms = [name for name in users.MECHANISMS if name in changes or name in unset]
    if not mechanisms:
        entity = {_QUOTA_KINDS[kind]: name or None for kind, name in entities.items()}
        await quotas.change_quotas(client, entity, changes, unset)
        return
    user = entities.get("users")
    if not user or len(entities) > 1 or len(mechanisms) < len(changes) + len(unset):
        raise click.UsageError("SCRAM passwords are for one named user, and go with no quota.")
    for mechanism, text in changes.items():
        parts = re.fullmatch(r"(?:iterations=(\d+),)?password=(.*?)(?:,iterations=(\d+))?", text)
        if not parts:
            raise click.UsageError(f"{mechanism} takes [iterations=N,password=TEXT].")
        iterations = int(parts[1] or parts[3] or ITERATIONS[0])
        await users.set_password(client, user, parts[2], [mechanism], iterations)
    if unset:
        await users.delete_user(client, user, unset)


async def _describe_settings(
    client: ClusterClient, kind: str, name: str | None, inherited: bool
) -> None:
    if name is not None:
        names = [name]
    elif kind == "topics":
        names = await topics_matching(client, None, internal=True)
    elif kind == "groups":
        names = [group.name for group in await list_groups(client)]
    else:
        names = [str(node) for node in await client.broker_ids()]
        names += [_DEFAULT] if kind == "brokers" else []
    for each in names:
        settings = await client_configs.describe_configs(
            client, SettingsOwner(_KINDS[kind], each), defaults=inherited
        )
        if each == _DEFAULT:
            say(f"Default configs for {kind} in the cluster are:")
        else:
            say(f"{'All' if inherited else 'Dynamic'} configs for {kind[:-1]} {each} are:")
        for it in settings:
            layers = ", ".join(
                f"{_SOURCES.get(source, 'UNKNOWN')}:{key}={_or_null(value)}"
                for source, key, value in it.layers
            )
            secret = str(it.secret).lower()
            say(f"  {it.name}={_or_null(it.value)} sensitive={secret} synonyms={{{layers}}}")


def _as_in_java(number: float) -> str:
    """From ten million on, Java prints as in 2.0E7."""
    if number < 1e7:
        return str(number)
    digits, _, exponent = f"{Decimal(str(number)).normalize():E}".partition("E+")
    return f"{digits if '.' in digits else digits + '.0'}E{exponent}"


def _or_null(value: str | None) -> str:
    return "null" if value is None else value


async def _describe_clients(client: ClusterClient, entities: Entities) -> None:
    wanted = {_QUOTA_KINDS[kind]: name for kind, name in entities.items()}
    for quota in await quotas.list_quotas(client):
        if quota.entity.keys() == wanted.keys() and all(
            wanted[kind] in (None, name or _DEFAULT) for kind, name in quota.entity.items()
        ):
            title = ", ".join(
                f"{_QUOTA_TITLES[kind]} '{name}'" if name else f"the default {_QUOTA_TITLES[kind]}"
                for kind, name in quota.entity.items()
            )
            limits = ", ".join(f"{key}={_as_in_java(limit)}" for key, limit in quota.limits.items())
            say(f"Quota configs for {title} are {limits}")
    if wanted.keys() == {"user"}:
        for user in await users.list_users(client):
            if wanted["user"] in (None, user.name):
                held = ", ".join(f"{name}=iterations={n}" for name, n in user.iterations.items())
                say(f"SCRAM credential configs for user-principal '{user.name}' are {held}")
