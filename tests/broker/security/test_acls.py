"""Kafka's ACL model, and its admin calls."""

import pytest
from klamm.broker.api.security.acls import _valid
from klamm.broker.config import Settings
from klamm.broker.metadata.encoding import decode_snapshot, encode_snapshot
from klamm.broker.metadata.image import Image
from klamm.broker.metadata.table import TableSet
from klamm.broker.security.authorizer import AclAuthorizer
from klamm.protocol.acl import Operation, PatternType, ResourceType
from klamm.protocol.errors import ErrorCode, KafkaError
from klamm.protocol.messages.create_acls import CREATE_ACLS, CreateAclsRequest
from klamm.protocol.messages.delete_acls import DELETE_ACLS, DeleteAclsFilter, DeleteAclsRequest
from klamm.protocol.messages.describe_acls import DESCRIBE_ACLS, DescribeAclsRequest
from klamm.protocol.messages.init_producer_id import INIT_PRODUCER_ID, InitProducerIdRequest
from support.security import ACLS_ON, acl, as_user, protected
from support.simulated import simulated

GUARDED = protected("SASL_PLAINTEXT") | ACLS_ON
EVERYTHING = {
    "resource_type_filter": 1,
    "resource_name_filter": None,
    "pattern_type_filter": 1,
    "principal_filter": None,
    "host_filter": None,
    "operation": 1,
    "permission_type": 1,
}


def allows(acls, operation, name, settings=None, user="alice", host="10.0.0.1"):
    image = Image(acls=TableSet.of(map(_valid, acls)))
    authorizer = AclAuthorizer(Settings(ACLS_ON | (settings or {})), image)
    return authorizer.allows(f"User:{user}", host, Operation[operation], ResourceType.TOPIC, name)


@pytest.mark.parametrize(
    ("acls", "operation", "allowed"),
    [
        ([], "READ", False),
        ([acl("alice", "READ", "orders")], "READ", True),
        ([acl("alice", "READ", "orders")], "WRITE", False),
        ([acl("alice", "READ", "order")], "READ", False),
        ([acl("alice", "READ", "orders", ResourceType.GROUP)], "READ", False),
        ([acl("bob", "READ", "orders")], "READ", False),
        ([acl("*", "ALL", "*")], "ALTER", True),
        ([acl("alice", "READ", "ord", prefix=True)], "READ", True),
        ([acl("alice", "READ", "orders", prefix=True)], "READ", True),
        ([acl("alice", "READ", "orders2", prefix=True)], "READ", False),
        ([acl("alice", "READ", "*", prefix=True)], "READ", False),
        ([acl("alice", "READ", "orders", host="10.0.0.2")], "READ", False),
        ([acl("alice", "READ", "orders", host="10.0.0.0/24")], "READ", True),
        ([acl("alice", "WRITE", "orders")], "DESCRIBE", True),
        ([acl("alice", "WRITE", "orders")], "DESCRIBE_CONFIGS", False),
        ([acl("alice", "ALTER_CONFIGS", "orders")], "DESCRIBE_CONFIGS", True),
        (
            [acl("alice", "ALL", "orders"), acl("*", "READ", "o", deny=True, prefix=True)],
            "READ",
            False,
        ),
        ([acl("alice", "ALL", "orders"), acl("alice", "READ", "*", deny=True)], "DESCRIBE", True),
        ([acl("alice", "READ", "orders"), acl("alice", "ALL", "*", deny=True)], "DESCRIBE", False),
    ],
)
def test_a_verdict(acls, operation, allowed):
    assert allows(acls, operation, "orders") is allowed


def test_super_users_defaults_and_spellings_of_an_address():
    assert allows([acl("*", "ALL", "*", deny=True)], "READ", "t", user="admin")
    is_open = {"allow.everyone.if.no.acl.found": "true"}
    others = [acl("bob", "WRITE", "t")]
    assert [allows(others, "READ", name, is_open) for name in "tu"] == [False, True]
    assert allows([acl("alice", "READ", "t", host="0:0:0:0:0:0:0:1")], "READ", "t", host="::1")


@pytest.mark.parametrize(
    ("acls", "allowed"),
    [
        ([acl("alice", "READ", "*")], False),
        ([acl("alice", "WRITE", "ab")], True),
        ([acl("alice", "WRITE", "ab"), acl("alice", "WRITE", "a", deny=True, prefix=True)], False),
        ([acl("alice", "WRITE", "ab", prefix=True), acl("alice", "WRITE", "ab", deny=True)], True),
        ([acl("alice", "WRITE", "*"), acl("alice", "WRITE", "a", deny=True, prefix=True)], True),
        ([acl("alice", "WRITE", "ab"), acl("*", "ALL", "*", deny=True)], False),
    ],
)
def test_a_right_on_any_topic(acls, allowed):
    assert allows(acls, "WRITE", None) is allowed


@simulated(brokers=2, settings=GUARDED)
async def test_a_change_holds_at_once_for_open_connections_on_every_broker(cluster):
    async def idempotence():
        await cluster.until(lambda: cluster.brokers[2].image.index == cluster.image.index)
        request = InitProducerIdRequest(transactional_id=None)
        return (await alice.request(INIT_PRODUCER_ID, request)).error_code

    cluster.properties = as_user("admin")
    alice = await cluster.brokers[2].connect(properties=as_user("alice"))
    assert await idempotence() is ErrorCode.CLUSTER_AUTHORIZATION_FAILED
    await cluster.request(
        CREATE_ACLS, CreateAclsRequest(creations=[acl("alice", "WRITE", "t")] * 2)
    )
    assert await idempotence() is ErrorCode.NONE
    assert len(decode_snapshot(encode_snapshot(cluster.image)).acls) == 1
    await cluster.request(DELETE_ACLS, DeleteAclsRequest(filters=[DeleteAclsFilter(**EVERYTHING)]))
    assert await idempotence() is ErrorCode.CLUSTER_AUTHORIZATION_FAILED


@simulated(settings=GUARDED)
async def test_acls_survive_a_restart_and_filters_find_them(cluster):
    async def found(**wanted):
        response = await cluster.request(DESCRIBE_ACLS, DescribeAclsRequest(**EVERYTHING | wanted))
        return [each.resource_name for each in response.resources]

    cluster.properties = as_user("admin")
    await cluster.create_topic("orders")
    acls = [
        acl("bob", "READ", "*"),
        acl("alice", "WRITE", "ord", prefix=True),
        acl("bob", "ALL", "x"),
    ]
    created = await cluster.request(
        CREATE_ACLS, CreateAclsRequest(creations=[*acls, acl("bob", "READ", "")])
    )
    assert [each.error_code for each in created.results] == [0, 0, 0, ErrorCode.INVALID_REQUEST]
    await cluster.brokers[1].restart()

    assert await found(principal_filter="User:bob") == ["*", "x"]
    assert await found(resource_name_filter="orders") == []
    matching = await found(resource_name_filter="orders", pattern_type_filter=PatternType.MATCH)
    assert matching == ["*", "ord"]
    cluster.properties = as_user("alice")
    assert await cluster.produce("orders", b"x") == 0
    with pytest.raises(KafkaError) as denial:
        await cluster.consume("orders")
    assert denial.value.code is ErrorCode.TOPIC_AUTHORIZATION_FAILED


@simulated()
async def test_without_an_authorizer_the_calls_say_so(cluster):
    response = await cluster.request(DESCRIBE_ACLS, DescribeAclsRequest(**EVERYTHING))
    assert response.error_code is ErrorCode.SECURITY_DISABLED
