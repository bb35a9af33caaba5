"""klamm acls."""

from collections.abc import Sequence
from ipaddress import ip_network
from typing import Any

import click
from msgspec import Struct

from ....protocol.acl import (
    Operation,
    PatternType,
    Permission,
    ResourceType,
)
from ...client import acls as client_acls
from ...client.acls import OPERATIONS, resources_named
from ...client.client import ClusterClient, CommandError
from ...metadata.security import Acl
from ..completion import complete_group, complete_topic
from ..connecting import on_cluster, with_options
from ..output import json_option, show

_resource_options = with_options(
    click.option("-t", "--topic", multiple=True, shell_complete=complete_topic),
    click.option("-g", "--group", multiple=True, shell_complete=complete_group),
    click.option("--transactional-id", multiple=True),
    click.option("--cluster", is_flag=True, help="The cluster itself."),
)
_rule_options = with_options(
    click.option("--allow", multiple=True, metavar="USER", help="Such as alice, or User:alice."),
    click.option("--deny", multiple=True, metavar="USER", help="A denial beats any allowance."),
    _resource_options,
    click.option("--prefixed", is_flag=True, help="All whose names start with the given ones."),
    click.option(
        "-o",
        "--operation",
        "operations",
        multiple=True,
        type=click.Choice(list(OPERATIONS), case_sensitive=False),
    ),
    click.option("--producer", is_flag=True, help="What a producer needs."),
    click.option("--consumer", is_flag=True, help="What a consumer needs. Give its --group too."),
    click.option("--host", "hosts", multiple=True, metavar="ADDRESS", help="[default: any]"),
)


class _Row(Struct):
    permission: str
    principal: str
    operation: str
    resource: str
    name: str
    pattern: str
    host: str


@click.group()
def acls() -> None:
    """List, add and remove the rules on who may do what."""


@acls.command("list")
@click.option("-u", "--user", "users", multiple=True, help="Only the rules that name this user.")
@_resource_options
@json_option
@on_cluster
async def list_acls(
    client: ClusterClient, users: tuple[str, ...], as_json: bool, **names: Any
) -> None:
    """List all ACLs, or those that apply to a resource, by prefix and wildcard too."""
    found = await client_acls.list_acls(client, resources_named(PatternType.MATCH, **names), users)
    _show(found, as_json)


@acls.command()
@_rule_options
@json_option
@on_cluster
async def add(client: ClusterClient, as_json: bool, **rule: Any) -> None:
    """Add ACLs, and print them. Options may be repeated, and the name * stands for all."""
    wanted = _acls(**rule)
    for acl in wanted:
        _check_can_match(acl)
    await client_acls.add_acls(client, wanted)
    _show(wanted, as_json)


@acls.command()
@_rule_options
@click.option("--if-exists", is_flag=True, help="Succeed also if there are none.")
@json_option
@on_cluster
async def remove(client: ClusterClient, if_exists: bool, as_json: bool, **rule: Any) -> None:
    """Remove the ACLs that `add` makes with the same options, and print them."""
    removed = await client_acls.remove_acls(client, _acls(**rule))
    if not removed and not if_exists:
        raise CommandError("There is no such ACL. `klamm acls list` shows all.")
    _show(removed, as_json)


def _acls(
    allow: tuple[str, ...],
    deny: tuple[str, ...],
    prefixed: bool,
    operations: tuple[str, ...],
    producer: bool,
    consumer: bool,
    hosts: tuple[str, ...],
    **names: Any,
) -> list[Acl]:
    resources = resources_named(PatternType.PREFIXED if prefixed else PatternType.LITERAL, **names)
    if not (allow or deny):
        raise click.UsageError("Give --allow or --deny.")
    if not resources:
        raise click.UsageError("Give --topic, --group, --transactional-id or --cluster.")
    if not (operations or producer or consumer):
        raise click.UsageError("Give --operation, --producer or --consumer.")
    rights = client_acls.rights_on(
        resources, [OPERATIONS[name] for name in operations], producer=producer, consumer=consumer
    )
    return [
        *client_acls.acls_for(Permission.ALLOW, allow, rights, hosts),
        *client_acls.acls_for(Permission.DENY, deny, rights, hosts),
    ]


def _check_can_match(acl: Acl) -> None:
    """A broker stores these, and then never applies them. A denial would deny nothing."""
    if acl.principal.endswith(":"):
        raise click.UsageError("A user's name is empty.")
    if acl.pattern_type is PatternType.PREFIXED and acl.name.endswith("*"):
        raise click.UsageError("With --prefixed, * is no wildcard. Give only the names' start.")
    try:
        if acl.host != "*":
            ip_network(acl.host, strict=False)
    except ValueError:
        raise click.UsageError(f"--host takes an IP address, and not {acl.host!r}.") from None


def _show(found: Sequence[Acl], as_json: bool) -> None:
    def word(code: Permission | Operation | ResourceType | PatternType) -> str:
        return code.name.lower().replace("_", "-")

    rows = [
        _Row(
            word(acl.permission),
            acl.principal,
            word(acl.operation),
            word(acl.resource_type),
            acl.name,
            word(acl.pattern_type),
            acl.host,
        )
        for acl in found
    ]
    show(rows, as_json, "There are no such ACLs.")
