"""Listing, adding and removing ACLs."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from ...protocol.acl import (
    CLUSTER_NAME,
    OPERATIONS_ON,
    WILDCARD,
    Operation,
    PatternType,
    Permission,
    ResourceType,
)
from ...protocol.messages.create_acls import CREATE_ACLS, AclCreation, CreateAclsRequest
from ...protocol.messages.delete_acls import DELETE_ACLS, DeleteAclsFilter, DeleteAclsRequest
from ...protocol.messages.describe_acls import DESCRIBE_ACLS, DescribeAclsRequest
from ..metadata.security import Acl
from .client import ClusterClient, CommandError, check


class Resource(NamedTuple):
    type: ResourceType
    name: str | None
    pattern: PatternType = PatternType.LITERAL


#: As a filter, it matches every ACL.
EVERYTHING = Resource(ResourceType.ANY, None, PatternType.ANY)

Right = tuple[Resource, Operation]

#: By the names that people type.
OPERATIONS = {
    operation.name.lower().replace("_", "-"): operation
    for operation in sorted({Operation.ALL}.union(*OPERATIONS_ON.values()))
}

_OF_PRODUCERS = {
    ResourceType.TOPIC: (Operation.WRITE, Operation.DESCRIBE, Operation.CREATE),
    ResourceType.TRANSACTIONAL_ID: (Operation.WRITE, Operation.DESCRIBE),
    ResourceType.CLUSTER: (Operation.IDEMPOTENT_WRITE,),
}
_OF_CONSUMERS = {
    ResourceType.TOPIC: (Operation.READ, Operation.DESCRIBE),
    ResourceType.GROUP: (Operation.READ,),
}


def resources_named(
    pattern: PatternType,
    topic: Sequence[str],
    group: Sequence[str],
    transactional_id: Sequence[str],
    cluster: bool,
) -> list[Resource]:
    named = {
        ResourceType.TOPIC: topic,
        ResourceType.GROUP: group,
        ResourceType.TRANSACTIONAL_ID: transactional_id,
    }
    found = [Resource(kind, name, pattern) for kind, names in named.items() for name in names]
    if cluster:
        # The cluster has one name, so a prefix of it would make no sense.
        whole = PatternType.LITERAL if pattern is PatternType.PREFIXED else pattern
        found.append(Resource(ResourceType.CLUSTER, CLUSTER_NAME, whole))
    return found


def rights_on(
    resources: Sequence[Resource],
    operations: Sequence[Operation] = (),
    *,
    producer: bool = False,
    consumer: bool = False,
) -> list[Right]:
    """Each operation on each resource, and what a producer or a consumer needs of them."""
    types = {resource.type for resource in resources}
    if (producer or consumer) and ResourceType.TOPIC not in types:
        raise CommandError("The rights of a producer or a consumer need a topic.")
    if consumer and ResourceType.GROUP not in types:
        raise CommandError("The rights of a consumer need a group.")
    rights: list[Right] = []
    for resource in resources:
        kind = resource.type.name.lower().replace("_", " ")
        for operation in operations:
            if operation not in (Operation.ALL, *OPERATIONS_ON[resource.type]):
                raise CommandError(f"A {kind} has no operation {operation.name.lower()}.")
        needed = [
            *operations,
            *(_OF_PRODUCERS.get(resource.type, ()) if producer else ()),
            *(_OF_CONSUMERS.get(resource.type, ()) if consumer else ()),
        ]
        if not needed:
            raise CommandError(f"No operation is given for the {kind} {resource.name!r}.")
        rights += [(resource, operation) for operation in dict.fromkeys(needed)]
    return rights


def as_principal(name: str) -> str:
    """A name without a type, such as `alice`, is a user's."""
    return name if ":" in name else f"User:{name}"


def acls_for(
    permission: Permission,
    principals: Iterable[str],
    rights: Iterable[Right],
    hosts: Sequence[str] = (),
) -> list[Acl]:
    """With no hosts, from any."""
    return [
        Acl(on.type, on.name or "", on.pattern, as_principal(who), host, operation, permission)
        for who, (on, operation), host in product(principals, rights, hosts or [WILDCARD])
    ]


def resource_of(acl: Acl) -> Resource:
    return Resource(acl.resource_type, acl.name, acl.pattern_type)


async def list_acls(
    client: ClusterClient, resources: Sequence[Resource] = (), principals: Sequence[str] = ()
) -> list[Acl]:
    """With no resources or no principals, of all. MATCH finds all that apply to a name."""
    found: set[Acl] = set()
    for resource in resources or [EVERYTHING]:
        request = DescribeAclsRequest(
            resource_type_filter=resource.type,
            resource_name_filter=resource.name,
            pattern_type_filter=resource.pattern,
            principal_filter=None,
            host_filter=None,
            operation=Operation.ANY,
            permission_type=Permission.ANY,
        )
        response = await client.request(None, DESCRIBE_ACLS, request)
        check(response)
        found.update(
            Acl(
                ResourceType(on.resource_type),
                on.resource_name,
                PatternType(on.pattern_type),
                each.principal,
                each.host,
                Operation(each.operation),
                Permission(each.permission_type),
            )
            for on in response.resources
            for each in on.acls
        )
    wanted = set(map(as_principal, principals))
    return sorted(
        (acl for acl in found if not wanted or acl.principal in wanted),
        key=lambda acl: (*resource_of(acl), acl.principal, acl.host, acl.operation, acl.permission),
    )


async def add_acls(client: ClusterClient, acls: Sequence[Acl]) -> None:
    """One that exists already is left as it is."""
    creations = [
        AclCreation(
            resource_type=acl.resource_type,
            resource_name=acl.name,
            resource_pattern_type=acl.pattern_type,
            principal=acl.principal,
            host=acl.host,
            operation=acl.operation,
            permission_type=acl.permission,
        )
        for acl in acls
    ]
    response = await client.request(None, CREATE_ACLS, CreateAclsRequest(creations=creations))
    for result in response.results:
        check(result)


async def remove_acls(client: ClusterClient, acls: Sequence[Acl]) -> list[Acl]:
    """Exactly these. Returns those that existed."""
    filters = [
        DeleteAclsFilter(
            resource_type_filter=acl.resource_type,
            resource_name_filter=acl.name,
            pattern_type_filter=acl.pattern_type,
            principal_filter=acl.principal,
            host_filter=acl.host,
            operation=acl.operation,
            permission_type=acl.permission,
        )
        for acl in acls
    ]
    response = await client.request(None, DELETE_ACLS, DeleteAclsRequest(filters=filters))
    for result in response.filter_results:
        for part in (result, *result.matching_acls):
            check(part)
    return [acl for acl, it in zip(acls, response.filter_results, strict=True) if it.matching_acls]
