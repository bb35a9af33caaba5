"""Logins, denials and the admin calls, request by request and through Kafka's tools."""

import javaproperties
import pytest
from harness import java
from harness.names import LOOPBACK, unique
from harness.processes import run
from harness.requests import Topic
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.broker.api.registry import handler_of, served_versions
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.metadata import METADATA, MetadataRequest
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.messages.sasl_authenticate import SASL_AUTHENTICATE, SaslAuthenticateRequest
from klamm.protocol.messages.sasl_handshake import SASL_HANDSHAKE, SaslHandshakeRequest
from klamm.protocol.records import Record, build_batch
from support.probes import error_codes, probe
from support.security import PASSWORDS, WITH_PASSWORDS, as_user


@pytest.fixture
def door(guarded):
    with Wire(guarded.node(), unique("client"), "SASL_PLAINTEXT") as wire:
        yield wire


def shake(wire, mechanism="PLAIN", version=1):
    return wire.call(SASL_HANDSHAKE, SaslHandshakeRequest(mechanism=mechanism), version)


def show(wire, token):
    return wire.call(SASL_AUTHENTICATE, SaslAuthenticateRequest(auth_bytes=token.encode()))


def log_in(wire, user):
    shake(wire)
    assert not show(wire, f"\0{user}\0{PASSWORDS[user]}").error_code


def test_a_request_before_the_login_closes_the_connection(door):
    door.send(METADATA, MetadataRequest(), 1)
    assert door.closes_without_reply()


def test_an_unknown_mechanism_is_answered_with_the_known_ones(door):
    refusal = shake(door, "GSSAPI")
    assert refusal.error_code is ErrorCode.UNSUPPORTED_SASL_MECHANISM
    assert sorted(refusal.mechanisms) == sorted(WITH_PASSWORDS)
    assert door.closes_without_reply()


@pytest.mark.parametrize(
    ("mechanism", "token", "message"),
    [
        ("PLAIN", "\0bob\0wrong", "Authentication failed: Invalid username or password"),
        ("PLAIN", "\0nobody\0", "Authentication failed: password not specified"),
        ("PLAIN", f"admin\0bob\0{PASSWORDS['bob']}", "authorization id that is different"),
        ("SCRAM-SHA-256", "hello", "invalid credentials with SASL mechanism SCRAM-SHA-256"),
    ],
)
def test_a_failed_login_is_explained_and_ends_the_connection(door, mechanism, token, message):
    shake(door, mechanism)
    refusal = show(door, token)
    assert refusal.error_code is ErrorCode.SASL_AUTHENTICATION_FAILED
    assert message in refusal.error_message
    assert door.closes_without_reply()


def test_handshake_version_0_is_followed_by_bare_tokens(door):
    shake(door, version=0)
    door.send_frame(f"\0bob\0{PASSWORDS['bob']}".encode())
    assert not door.receive_frame()
    assert door.call(METADATA, MetadataRequest(topics=None)).topics == []


def test_a_plaintext_listener_takes_no_login(guarded):
    with Wire(guarded.node()) as wire:
        assert shake(wire).error_code is show(wire, "x").error_code is ErrorCode.ILLEGAL_SASL_STATE


# By the kind of resource that Kafka names when it denies an API. The rest name the cluster.
_DENIED = {
    "": "ApiVersions DescribeCluster ListGroups ListTransactions",
    "TOPIC": "Produce Fetch ListOffsets Metadata CreateTopics DeleteTopics DeleteRecords"
    " OffsetForLeaderEpoch DescribeConfigs AlterConfigs IncrementalAlterConfigs CreatePartitions"
    " DescribeProducers DescribeTopicPartitions",
    "GROUP": "OffsetCommit OffsetFetch FindCoordinator JoinGroup Heartbeat LeaveGroup SyncGroup"
    " DescribeGroups DeleteGroups OffsetDelete ConsumerGroupHeartbeat ConsumerGroupDescribe"
    " ShareGroupHeartbeat ShareGroupDescribe ShareFetch ShareAcknowledge DescribeShareGroupOffsets"
    " AlterShareGroupOffsets DeleteShareGroupOffsets StreamsGroupHeartbeat StreamsGroupDescribe",
    "TRANSACTIONAL_ID": "InitProducerId AddOffsetsToTxn EndTxn TxnOffsetCommit"
    " DescribeTransactions",
}


def test_each_api_denies_a_user_without_rights_with_kafkas_code(guarded, door):
    with Wire(guarded.node()) as wire:
        topic = Topic.find(wire, "private")
    log_in(door, "bob")
    found, expected = {}, {}
    for key, versions in served_versions().items():
        api = handler_of(key).api
        if api not in (SASL_HANDSHAKE, SASL_AUTHENTICATE) and api.name != "ApiVersions":
            request = probe(api, versions[-1], "private", topic.id)
            if api is PRODUCE:
                request = topic.produce_request({0: bytes(build_batch([Record(None, b"x")], 0))})
            found[api.name] = {code.name for code in error_codes(door.call(api, request))}
            kind = next((k for k in _DENIED if api.name in _DENIED[k].split()), "CLUSTER")
            expected[api.name] = {f"{kind}_AUTHORIZATION_FAILED"} if kind else set()
    # With no secret to sign tokens, only making one for another owner asks for a right first.
    for verb in ("Renew", "Expire", "Describe"):
        expected[f"{verb}DelegationToken"] = {"DELEGATION_TOKEN_AUTH_DISABLED"}
    expected["CreateDelegationToken"] = {"DELEGATION_TOKEN_AUTHORIZATION_FAILED"}
    assert found == expected


@pytest.fixture
def tool(guarded, tmp_path):
    """Runs one of Kafka's tools as the super user."""
    path = tmp_path / "admin.properties"
    path.write_text(javaproperties.dumps(as_user("admin")))
    address = f"{LOOPBACK}:{guarded.node().ports['SASL_PLAINTEXT']}"
    return lambda name, *arguments: (
        run(
            *java.tool(name), "--bootstrap-server", address, "--command-config", path, *arguments
        ).stdout
    )


def test_kafkas_acls_tool_grants_lists_and_revokes(tool, door):
    def sees():
        return [each.name for each in door.call(METADATA, MetadataRequest(topics=None)).topics]

    log_in(door, "bob")
    right = ("--allow-principal", "User:bob", "--operation", "Read", "--topic", "priv")
    tool("acls", "--add", *right, "--resource-pattern-type", "prefixed")
    wait_until(lambda: sees() == ["private"])
    listed = tool("acls", "--list", "--topic", "private", "--resource-pattern-type", "match")
    assert "principal=User:bob, host=*, operation=READ, permissionType=ALLOW" in listed
    tool("acls", "--remove", "--force", *right, "--resource-pattern-type", "prefixed")
    wait_until(lambda: not sees())


def test_kafkas_configs_tool_makes_users_and_quotas_that_throttle(guarded, tool, door):
    def throttle_time():
        batch = bytes(build_batch([Record(None, bytes(200_000))], 0))
        return door.call(PRODUCE, topic.produce_request({0: batch})).throttle_time_ms

    carol = ("--entity-type", "users", "--entity-name", "carol")
    client = ("--entity-type", "clients", "--entity-name", door.client_id)
    tool("configs", "--alter", *carol, "--add-config", "SCRAM-SHA-256=[iterations=8192,password=a]")
    tool("configs", "--alter", *client, "--add-config", "producer_byte_rate=1000")
    assert "SCRAM-SHA-256=iterations=8192" in tool("configs", "--describe", *carol)
    assert "producer_byte_rate=1000.0" in tool("configs", "--describe", *client)

    log_in(door, "admin")
    topic = Topic.create(door)
    assert 180_000 < throttle_time() < 200_000


def test_a_login_that_does_not_run_out_is_not_renewed_and_stays(door):
    log_in(door, "bob")
    assert shake(door).error_code is show(door, "x").error_code is ErrorCode.ILLEGAL_SASL_STATE
    assert door.call(METADATA, MetadataRequest(topics=None)).topics == []
