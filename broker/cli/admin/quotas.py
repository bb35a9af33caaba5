"""klamm quotas."""

from typing import Any

import click
from msgspec import Struct

from ...client import quotas as client_quotas
from ...client.client import ClusterClient, CommandError
from ..connecting import on_cluster, pairs, with_options
from ..output import json_option, print_json, say, show

_entity_options = with_options(
    click.option("-u", "--user"),
    click.option("--client-id", help="Alone, or with a user."),
    click.option("--ip", metavar="ADDRESS", help="For connection_creation_rate."),
    click.option("--default-user", is_flag=True, help="Each user without a quota of its own."),
    click.option("--default-client-id", is_flag=True, help="Likewise, each client id."),
    click.option("--default-ip", is_flag=True, help="Likewise, each address."),
)


class _Row(Struct):
    entity: str
    quota: str
    limit: str


@click.group()
def quotas() -> None:
    """List, set and unset the quotas of users, client ids and addresses."""


@quotas.command("list")
@json_option
@on_cluster
async def list_quotas(client: ClusterClient, as_json: bool) -> None:
    """List the quotas."""
    found = await client_quotas.list_quotas(client)
    if as_json:
        print_json(found)
        return
    rows = [
        _Row(_described(quota.entity), key, str(limit).removesuffix(".0"))
        for quota in found
        for key, limit in quota.limits.items()
    ]
    show(rows, False, "There are no quotas.")


@quotas.command("set")
@click.argument("limits", nargs=-1, required=True, callback=pairs, metavar="QUOTA=LIMIT...")
@_entity_options
@on_cluster
async def set_quotas(client: ClusterClient, limits: list[tuple[str, str]], **who: Any) -> None:
    """Set quotas, such as producer_byte_rate=1048576.

    The others are consumer_byte_rate, request_percentage, controller_mutation_rate and
    connection_creation_rate.
    """
    entity = _entity(who)
    await client_quotas.change_quotas(client, entity, dict(limits))
    say(f"Changed the quotas of {_described(entity)}.")


@quotas.command()
@click.argument("keys", nargs=-1, required=True, metavar="QUOTA...")
@_entity_options
@on_cluster
async def unset(client: ClusterClient, keys: tuple[str, ...], **who: Any) -> None:
    """Remove quotas."""
    entity = _entity(who)
    quotas = await client_quotas.list_quotas(client)
    if not (own := [key for quota in quotas if quota.entity == entity for key in quota.limits]):
        raise CommandError(f"There are no quotas for {_described(entity)}.")
    if not set(keys) & set(own):
        raise CommandError(f"{_described(entity)} has only {', '.join(own)}.")
    await client_quotas.change_quotas(client, entity, {}, keys)
    say(f"Changed the quotas of {_described(entity)}.")


def _entity(who: dict[str, Any]) -> client_quotas.Entity:
    entity = {}
    for kind in ("user", "client-id", "ip"):
        name, default = (who[key.replace("-", "_")] for key in (kind, f"default-{kind}"))
        if name is not None and default:
            raise click.UsageError(f"Give only one of --{kind} and --default-{kind}.")
        if name is not None or default:
            entity[kind] = name
    if not entity:
        raise click.UsageError("Give --user, --client-id or --ip, or one of their defaults.")
    return entity


def _described(entity: client_quotas.Entity) -> str:
    return ",".join(
        f"default-{kind}" if name is None else f"{kind}={name}" for kind, name in entity.items()
    )
