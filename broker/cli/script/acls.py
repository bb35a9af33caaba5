"""kafka-acls."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import click

from ....protocol.acl import Operation, PatternType, Permission
from ...client import acls as client_acls
from ...client.acls import Resource, resource_of, resources_named
from ...client.client import ClusterClient
from ...metadata.security import Acl
from ..connecting import pairs, with_options
from ..output import say
from .common import Script, actions, connected, flags, say_fields

_REPEATED = (
    "topic group transactional-id operation principal "
    "allow-principal deny-principal allow-host deny-host"
)


def _as_zookeeper(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> None:
    """The old way to say where the ACLs are kept."""
    if address := dict(pairs(context, option, given)).get("zookeeper.connect"):
        context.default_map = {"zookeeper": address}


@click.command("kafka-acls", cls=Script)
@with_options(*(click.option(f"--{name}", multiple=True) for name in _REPEATED.split()))
@click.option(
    "--resource-pattern-type",
    "pattern",
    type=click.Choice(["literal", "prefixed", "any", "match"], case_sensitive=False),
    default="literal",
)
@click.option(
    "--authorizer-properties",
    multiple=True,
    callback=_as_zookeeper,
    is_eager=True,
    expose_value=False,
)
@flags("cluster", "producer", "consumer", "idempotent", "force")
@actions("list", "add", "remove")
@connected()
async def kafka_acls(client: ClusterClient, action: str, pattern: str, **given: Any) -> None:
    """List, add and remove ACLs."""
    kinds = ("topic", "group", "transactional_id")
    names = {kind: [name.strip() for name in given[kind]] for kind in kinds}
    on_cluster = given["cluster"] or given["idempotent"]
    resources = resources_named(PatternType[pattern.upper()], cluster=on_cluster, **names)
    if action == "list":
        for principal in given["principal"] or [None]:
            if principal:
                say(f"ACLs for principal `{principal}`")
            found = await client_acls.list_acls(client, resources, [principal] if principal else [])
            _print("Current", found)
        return
    if not resources:
        raise click.UsageError("Give --topic, --group, --transactional-id or --cluster.")
    named = _acls(resources, given)
    narrowing = ("operation", "producer", "consumer", "allow_host", "deny_host", "principal")
    if action == "remove" and (named or not any(given[name] for name in narrowing)):
        await _remove(client, resources, named, given["force"])
    elif not named:
        raise click.UsageError(f"--{action} needs --allow-principal or --deny-principal.")
    elif pattern in ("any", "match"):
        raise click.UsageError(f"--add does not go with --resource-pattern-type {pattern}.")
    else:
        await client_acls.add_acls(client, named)
        _print("Adding", named)


def _acls(resources: list[Resource], given: dict[str, Any]) -> list[Acl]:
    by_name = {each.name.replace("_", ""): each for each in Operation}
    try:
        operations = [by_name[name.strip().upper().replace("_", "")] for name in given["operation"]]
    except KeyError as error:
        raise click.UsageError(f"There is no operation {error}.") from None
    roles = {role: given[role] for role in ("producer", "consumer")}
    if not operations and not any(roles.values()):
        operations = [Operation.ALL]
    rights = client_acls.rights_on(resources, operations, **roles)
    return [
        acl
        for word in ("allow", "deny")
        for acl in client_acls.acls_for(
            Permission[word.upper()],
            [name.strip() for name in given[f"{word}_principal"]],
            rights,
            [name.strip() for name in given[f"{word}_host"]],
        )
    ]


async def _remove(
    client: ClusterClient, resources: list[Resource], named: list[Acl], force: bool
) -> None:
    """With none named, all that the resources have."""

    def entry(acl: Acl) -> object:
        return acl.principal, acl.host, acl.operation, acl.permission

    doomed = [
        acl
        for resource in resources
        for wanted in [{entry(acl) for acl in named if resource_of(acl) == resource}]
        for acl in await client_acls.list_acls(client, [resource])
        if not named or entry(acl) in wanted
    ]
    if doomed and not force:
        _print("Removing", doomed)
        click.confirm("Are you sure?", abort=True)
    if doomed:
        await client_acls.remove_acls(client, doomed)


def _print(verb: str, acls: Sequence[Acl]) -> None:
    for resource, some in groupby(sorted(acls, key=resource_of), resource_of):
        say(
            f"{verb} ACLs for resource `ResourcePattern(resourceType={resource.type.name}, "
            f"name={resource.name}, patternType={resource.pattern.name})`:"
        )
        for acl in some:
            say_fields(
                "",
                f"(principal={acl.principal}, host={acl.host}, "
                f"operation={acl.operation.name}, permissionType={acl.permission.name})",
            )
        say()
