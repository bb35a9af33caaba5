"""ACLs, quotas and SCRAM users. Each is about a name of the sequence's own."""

from klamm.protocol.acl import Operation, PatternType, Permission, ResourceType

from ..messages import apis
from .player import move

GUEST = "alice"
_KINDS = (ResourceType.TOPIC, ResourceType.GROUP, ResourceType.TRANSACTIONAL_ID)
_OPERATIONS = [Operation(code) for code in (8, 2, 3, 3, 4, 4, 5, 6, 7, 10, 11)]


def _acl(p) -> dict:
    whole = (PatternType.PREFIXED, p.name(""))
    pattern, name = p.pick(whole, whole, (PatternType.LITERAL, p.topic().name))
    return {
        "resource_type": p.pick(*_KINDS),
        "resource_name": name,
        "resource_pattern_type": pattern,
        "principal": f"User:{GUEST}",
        "host": p.pick("*", "127.0.0.1"),
        "operation": p.pick(*_OPERATIONS),
        "permission_type": p.pick(*[Permission.ALLOW] * 5, Permission.DENY),
    }


def _filter(p) -> dict:
    acl = _acl(p)
    return {
        "resource_type_filter": p.pick(ResourceType.ANY, acl["resource_type"]),
        "resource_name_filter": acl["resource_name"],
        "pattern_type_filter": p.pick(
            PatternType.ANY, PatternType.MATCH, acl["resource_pattern_type"]
        ),
        "principal_filter": p.pick(None, acl["principal"]),
        "host_filter": p.pick(None, None, acl["host"]),
        "operation": p.pick(Operation.ANY, Operation.ANY, acl["operation"]),
        "permission_type": p.pick(Permission.ANY, acl["permission_type"]),
    }


def admit_guest(p) -> None:
    p.guest = p.twin.logged_in(GUEST)
    p.twin.ask(apis.CreateAcls, creations=[_acl(p) for _ in range(p.pick(1, 3, 8))])


@move(apis.CreateAcls, 3)
def grant(p):
    p.send(apis.CreateAcls, creations=[_acl(p) for _ in range(p.pick(1, 3))])


@move(apis.DescribeAcls, 2)
def describe_acls(p):
    p.send(apis.DescribeAcls, **_filter(p))


@move(apis.DeleteAcls)
def revoke(p):
    filters = [_filter(p) for _ in range(p.pick(1, 2))]
    p.send(apis.DeleteAcls, keep=["resource_name_filter"], filters=filters)


def _entity(p) -> list[tuple[str, str]]:
    return [(kind, p.name(p.pick("x", "y"))) for kind in p.some(["user", "client-id"])]


@move(apis.AlterClientQuotas, 2)
def set_quotas(p):
    def entry():
        keys = p.some(["producer_byte_rate", "consumer_byte_rate", "request_percentage"])
        return {
            "entity": [{"entity_type": kind, "entity_name": name} for kind, name in _entity(p)],
            "ops": [
                {"key": k, "value": 1024.0, "remove": p.pick(False, False, True)} for k in keys
            ],
        }

    # A quota without a name would be everybody's.
    p.send(
        apis.AlterClientQuotas, keep=["entity_name"], entries=[entry() for _ in range(p.pick(1, 2))]
    )


@move(apis.DescribeClientQuotas)
def describe_quotas(p):
    components = [
        {"entity_type": kind} | p.pick({"match": name}, {"match_type": 2, "match": None})
        for kind, name in _entity(p)
    ]
    p.send(apis.DescribeClientQuotas, components=components, strict=p.pick(False, True))


@move(apis.AlterUserScramCredentials, 2)
def set_users(p):
    def user():
        return {"name": p.name(p.pick("x", "y")), "mechanism": p.pick(1, 2)}

    secret = {
        "iterations": p.rarely(4096, 4095, 16385),
        "salt": b"salt",
        "salted_password": b"p" * 32,
    }
    p.send(
        apis.AlterUserScramCredentials,
        upsertions=[user() | secret for _ in range(p.pick(1, 0, 2))],
        deletions=[user() for _ in range(p.pick(0, 1))],
    )


@move(apis.DescribeUserScramCredentials)
def describe_users(p):
    p.send(apis.DescribeUserScramCredentials, users=[{"name": p.name(n)} for n in p.some("xy")])
