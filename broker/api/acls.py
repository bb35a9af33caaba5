"""CreateAcls, DescribeAcls and DeleteAcls."""

from ipaddress import ip_network

import msgspec

from ...protocol.acl import CLUSTER_NAME, WILDCARD, Operation, PatternType, Permission, ResourceType
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages import create_acls as create
from ...protocol.messages import delete_acls as delete
from ...protocol.messages import describe_acls as describe
from ..metadata.image import Image
from ..metadata.records import AclsChanged, Decision
from ..metadata.security import Acl
from .access import OnCluster
from .call import Call
from .registry import handles

MOST_ACLS = 100_000
# Each filter is held against every ACL.
_MOST_COMPARISONS = 2_000_000
_ANY = 1  # in each of the four enumerations

Filter = describe.DescribeAclsRequest | delete.DeleteAclsFilter


def _need_authorizer(call: Call) -> None:
    if call.broker.authorizer is None:
        raise KafkaError(ErrorCode.SECURITY_DISABLED, "No Authorizer is configured on the broker")


def _invalid(message: str) -> KafkaError:
    return KafkaError(ErrorCode.INVALID_REQUEST, message)


def _created(error: KafkaError) -> create.AclCreationResult:
    return create.AclCreationResult(error_code=error.code, error_message=error.message)


@handles(
    create.CREATE_ACLS,
    needs=OnCluster(Operation.ALTER),
    refuse=lambda call, request, error: create.CreateAclsResponse(
        results=[_created(error)] * len(request.creations)
    ),
)
async def create_acls(call: Call, request: create.CreateAclsRequest) -> create.CreateAclsResponse:
    _need_authorizer(call)
    wanted: dict[Acl, None] = {}
    results = []
    for creation in request.creations:
        try:
            wanted[_valid(creation)] = None
            results.append(create.AclCreationResult())
        except KafkaError as error:
            results.append(_created(error))

    def decide(image: Image) -> Decision[None]:
        present = set(image.acls)
        added = tuple(acl for acl in wanted if acl not in present)
        if len(present) + len(added) > MOST_ACLS:
            raise KafkaError(ErrorCode.POLICY_VIOLATION, f"There can be {MOST_ACLS} ACLs at most.")
        return Decision(None, [AclsChanged(added=added)] if added else ())

    await call.broker.cluster.propose(decide)
    return create.CreateAclsResponse(results=results)


def _valid(creation: create.AclCreation) -> Acl:
    try:
        acl = msgspec.convert(msgspec.structs.astuple(creation), Acl)
    except msgspec.ValidationError:
        raise _invalid("The ACL has an unknown element") from None
    if min(acl.resource_type, acl.operation, acl.permission) <= _ANY:
        raise _invalid("An ACL needs a definite resource type, operation and permission")
    if acl.pattern_type not in (PatternType.LITERAL, PatternType.PREFIXED):
        raise _invalid(f"Invalid patternType {acl.pattern_type.name}")
    if acl.resource_type is ResourceType.CLUSTER and acl.name != CLUSTER_NAME:
        raise _invalid(f"The only valid name for the CLUSTER resource is {CLUSTER_NAME}")
    if not acl.name or not acl.host:
        raise _invalid("Invalid empty resource name or host")
    if ":" not in acl.principal:
        raise _invalid("A principal has the form User:NAME")
    if "/" in acl.host:
        try:
            ip_network(acl.host, strict=False)
        except ValueError:
            raise _invalid(f"Invalid CIDR notation {acl.host[:100]!r}") from None
    return acl


def _matching(acls: tuple[Acl, ...], wanted: Filter) -> list[Acl]:
    kind, pattern = wanted.resource_type_filter, wanted.pattern_type_filter
    if min(kind, pattern, wanted.operation, wanted.permission_type) < _ANY:
        raise _invalid("The filter has an unknown element")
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


@handles(describe.DESCRIBE_ACLS, needs=OnCluster(Operation.DESCRIBE))
def describe_acls(
    call: Call, request: describe.DescribeAclsRequest
) -> describe.DescribeAclsResponse:
    _need_authorizer(call)
    by_pattern: dict[tuple[int, str, int], list[describe.AclDescription]] = {}
    for acl in _matching(call.broker.cluster.image.acls, request):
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


def _deleted(outcome: list[Acl] | KafkaError) -> delete.DeleteAclsFilterResult:
    if isinstance(outcome, KafkaError):
        return delete.DeleteAclsFilterResult(error_code=outcome.code, error_message=outcome.message)
    return delete.DeleteAclsFilterResult(
        matching_acls=[
            delete.DeleteAclsMatchingAcl(
                resource_type=acl.resource_type,
                resource_name=acl.name,
                pattern_type=acl.pattern_type,
                principal=acl.principal,
                host=acl.host,
                operation=acl.operation,
                permission_type=acl.permission,
            )
            for acl in outcome
        ]
    )


@handles(
    delete.DELETE_ACLS,
    needs=OnCluster(Operation.ALTER),
    refuse=lambda call, request, error: delete.DeleteAclsResponse(
        filter_results=[_deleted(error)] * len(request.filters)
    ),
)
async def delete_acls(call: Call, request: delete.DeleteAclsRequest) -> delete.DeleteAclsResponse:
    _need_authorizer(call)

    def decide(image: Image) -> Decision[list[list[Acl] | KafkaError]]:
        if len(request.filters) * len(image.acls) > _MOST_COMPARISONS:
            raise _invalid(f"Send at most {_MOST_COMPARISONS // len(image.acls)} filters at once")
        outcomes: list[list[Acl] | KafkaError] = []
        removed: dict[Acl, None] = {}
        for wanted in request.filters:
            try:
                outcomes.append(found := _matching(image.acls, wanted))
                removed |= dict.fromkeys(found)
            except KafkaError as error:
                outcomes.append(error)
        return Decision(outcomes, [AclsChanged(removed=tuple(removed))] if removed else ())

    outcomes = await call.broker.cluster.propose(decide)
    return delete.DeleteAclsResponse(filter_results=list(map(_deleted, outcomes)))
