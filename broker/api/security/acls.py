"""CreateAcls, DescribeAcls and DeleteAcls."""

from collections.abc import Iterable
from ipaddress import ip_network
from typing import Any

import msgspec

from ....protocol.acl import (
    CLUSTER_NAME,
    WILDCARD,
    Operation,
    PatternType,
    Permission,
    ResourceType,
)
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import create_acls as create
from ....protocol.messages import delete_acls as delete
from ....protocol.messages import describe_acls as describe
from ...metadata.image import Image
from ...metadata.records import AclsChanged, Decision
from ...metadata.security import Acl
from ..access import OnCluster
from ..caller import Caller
from ..registry import Hangup, handles

MOST_ACLS = 100_000
# Each filter is compared with every ACL, so their product is limited.
_MOST_COMPARISONS = 2_000_000
_ANY = 1  # the number of ANY in each of the four ACL enums

Filter = describe.DescribeAclsRequest | delete.DeleteAclsFilter


class _OnAcls(OnCluster, frozen=True):
    """Kafka fails to parse a request with an element that is 0, which stands for "unknown"."""

    def check(self, caller: Caller, request: Any) -> None:
        listed = getattr(request, "creations", getattr(request, "filters", [request]))
        if any(0 in _elements(each) for each in listed):
            raise Hangup("an ACL or its filter has an unknown element")
        super().check(caller, request)


def _elements(acl: Filter | create.AclCreation) -> tuple[int, int, int, int]:
    if isinstance(acl, create.AclCreation):
        return acl.resource_type, acl.resource_pattern_type, acl.operation, acl.permission_type
    return acl.resource_type_filter, acl.pattern_type_filter, acl.operation, acl.permission_type


def _need_authorizer(caller: Caller) -> None:
    if caller.broker.authorizer is None:
        raise KafkaError(ErrorCode.SECURITY_DISABLED, "No Authorizer is configured on the broker")


def _invalid(message: str) -> KafkaError:
    return KafkaError(ErrorCode.INVALID_REQUEST, message)


def _created(error: KafkaError) -> create.AclCreationResult:
    return create.AclCreationResult(error_code=error.code, error_message=error.message)


@handles(
    create.CREATE_ACLS,
    needs=_OnAcls(Operation.ALTER),
    refuse=lambda caller, request, error: create.CreateAclsResponse(
        results=[_created(error)] * len(request.creations)
    ),
)
async def create_acls(
    caller: Caller, request: create.CreateAclsRequest
) -> create.CreateAclsResponse:
    _need_authorizer(caller)
    for creation in request.creations:
        if _ANY in _elements(creation) or creation.resource_pattern_type == PatternType.MATCH:
            raise _invalid("Only a filter can have ANY or MATCH")  # As on Kafka, no ACL is created.
    # Kafka 3.9, the last to serve version 0, stores any host, even one that matches nobody.
    checks_host = caller.version > 0 and not caller.broker.settings.behaviour.stores_any_acl_host
    wanted: dict[Acl, None] = {}
    results = []
    for creation in request.creations:
        try:
            if (
                caller.broker.settings.behaviour.refuses_slash_in_acls
                and "/" in creation.resource_name
            ):
                raise _invalid("Kafka 2.8 cannot store an ACL whose resource has / in its name")
            wanted[_valid(creation, checks_host)] = None
            results.append(create.AclCreationResult())
        except KafkaError as error:
            results.append(_created(error))

    def decide(image: Image) -> Decision[None]:
        added = tuple(acl for acl in wanted if acl not in image.acls)
        if len(image.acls) + len(added) > MOST_ACLS:
            raise KafkaError(ErrorCode.POLICY_VIOLATION, f"There can be {MOST_ACLS} ACLs at most.")
        return Decision(None, [AclsChanged(added=added)] if added else ())

    await caller.broker.cluster.propose(decide)
    return create.CreateAclsResponse(results=results)


def _valid(creation: create.AclCreation, checks_host: bool = True) -> Acl:
    try:
        acl = msgspec.convert(msgspec.structs.astuple(creation), Acl)
    except msgspec.ValidationError:
        raise _invalid("The ACL has an unknown element") from None
    if acl.resource_type is ResourceType.CLUSTER and acl.name != CLUSTER_NAME:
        raise _invalid(f"The only valid name for the CLUSTER resource is {CLUSTER_NAME}")
    if not acl.name:
        raise _invalid("Invalid empty resource name")
    if checks_host and not acl.host:
        raise _invalid("Host pattern cannot be null or empty")
    if ":" not in acl.principal:
        raise _invalid("A principal has the form User:NAME")
    if checks_host and "/" in acl.host:
        try:
            ip_network(acl.host, strict=False)
        except ValueError:
            raise _invalid(f"Invalid CIDR notation {acl.host[:100]!r}") from None
    return acl


def _matching(acls: Iterable[Acl], wanted: Filter) -> list[Acl]:
    kind, pattern = wanted.resource_type_filter, wanted.pattern_type_filter
    return [
        acl
        for acl in acls
        if kind in (_ANY, acl.resource_type)
        and wanted.principal_filter in (None, acl.principal)
        and _names(acl, wanted.resource_name_filter, pattern)
        and wanted.host_filter in (None, acl.host)
        and wanted.operation in (Operation.ANY, acl.operation)
        and wanted.permission_type in (Permission.ANY, acl.permission)
    ]


def _names(acl: Acl, name: str | None, pattern: int) -> bool:
    if pattern != PatternType.MATCH:
        return pattern in (_ANY, acl.pattern_type) and name in (None, acl.name)
    if name is None:
        return True
    prefixed = acl.pattern_type is PatternType.PREFIXED
    return name.startswith(acl.name) if prefixed else acl.name in (name, WILDCARD)


@handles(describe.DESCRIBE_ACLS, needs=_OnAcls(Operation.DESCRIBE))
def describe_acls(
    caller: Caller, request: describe.DescribeAclsRequest
) -> describe.DescribeAclsResponse:
    _need_authorizer(caller)
    by_pattern: dict[tuple[int, str, int], list[describe.AclDescription]] = {}
    for acl in _matching(caller.broker.cluster.image.acls, request):
        by_pattern.setdefault((acl.resource_type, acl.name, acl.pattern_type), []).append(
            describe.AclDescription(
                principal=acl.principal,
                host=acl.host,
                operation=acl.operation,
                permission_type=acl.permission,
            )
        )
    return describe.DescribeAclsResponse(
        resources=[
            describe.DescribeAclsResource(
                resource_type=kind, resource_name=name, pattern_type=pattern, acls=acls
            )
            for (kind, name, pattern), acls in by_pattern.items()
        ]
    )


def is_known(wanted: Filter) -> bool:
    try:
        msgspec.convert(_elements(wanted), tuple[ResourceType, PatternType, Operation, Permission])
    except msgspec.ValidationError:
        return False
    return True


def _deleted(outcome: list[Acl] | KafkaError) -> delete.DeleteAclsFilterResult:
    if isinstance(outcome, KafkaError):
        return delete.DeleteAclsFilterResult(error_code=outcome.code, error_message=outcome.message)
    return delete.DeleteAclsFilterResult(
        error_message=None,
        matching_acls=[
            delete.DeleteAclsMatchingAcl(
                error_message=None,
                resource_type=acl.resource_type,
                resource_name=acl.name,
                pattern_type=acl.pattern_type,
                principal=acl.principal,
                host=acl.host,
                operation=acl.operation,
                permission_type=acl.permission,
            )
            for acl in outcome
        ],
    )


@handles(
    delete.DELETE_ACLS,
    needs=_OnAcls(Operation.ALTER),
    refuse=lambda caller, request, error: delete.DeleteAclsResponse(
        filter_results=[_deleted(error)] * len(request.filters)
    ),
)
async def delete_acls(
    caller: Caller, request: delete.DeleteAclsRequest
) -> delete.DeleteAclsResponse:
    _need_authorizer(caller)

    def decide(image: Image) -> Decision[list[list[Acl] | KafkaError]]:
        if len(request.filters) * len(image.acls) > _MOST_COMPARISONS:
            raise _invalid(f"Send at most {_MOST_COMPARISONS // len(image.acls)} filters at once")
        outcomes: list[list[Acl] | KafkaError] = []
        removed: dict[Acl, None] = {}
        for wanted in request.filters:
            if is_known(wanted):
                outcomes.append(found := _matching(image.acls, wanted))
                removed |= dict.fromkeys(found)
            else:
                outcomes.append(_invalid("The filter has an unknown element"))
        return Decision(outcomes, [AclsChanged(removed=tuple(removed))] if removed else ())

    outcomes = await caller.broker.cluster.propose(decide)
    return delete.DeleteAclsResponse(filter_results=list(map(_deleted, outcomes)))
