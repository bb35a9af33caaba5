"""Where admin calls and logins are easy to get wrong."""

import base64
import hashlib
import hmac
import secrets

from harness.requests import batch, try_to_create
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode as E
from support.security import PASSWORDS

from ..messages import apis
from ..pair import SASL
from ..steps import new_topic, only_like_kafka, versions
from . import case

TOPIC, DEFAULT_SOURCE = 2, 5
NO_AUTHORIZER = {"authorizer.class.name": None}


def create(twin, label, partitions=-1, factor=-1, **fields):
    topic = {"name": twin.name(label), "num_partitions": partitions, "replication_factor": factor}
    [result] = twin.ask(apis.CreateTopics, topics=[topic | fields], timeout_ms=60_000).topics
    return result


@case
def minus_one_asks_for_the_default_and_goes_with_an_assignment(twin):
    assert create(twin, "default").num_partitions == 1
    placed = {"assignments": [{"partition_index": 0, "broker_ids": [1]}]}
    assert create(twin, "a", 1, -1, **placed).error_code == E.INVALID_REQUEST
    assert create(twin, "b", -1, 1, **placed).error_code == E.INVALID_REQUEST
    assert create(twin, "c", **placed).error_code == E.NONE


@case
def a_dot_collides_with_an_underscore(twin):
    create(twin, "a.b")
    assert create(twin, "a_b").error_code == E.INVALID_TOPIC_EXCEPTION


@case
def an_unknown_config_is_refused(twin):
    for configs in ({"no.such.key": 1}, {"retention.ms": "soon"}):
        assert try_to_create(twin, twin.name("t"), configs=configs).error_code == E.INVALID_CONFIG


@case
def a_release_knows_only_its_own_topic_configs(twin):
    for key, value in {
        "message.format.version": "2.8",
        "message.timestamp.difference.max.ms": 1000,
        "message.timestamp.after.max.ms": 1000,
        "compression.gzip.level": 3,
        "remote.copy.lag.ms": 0,
        "segment.bytes": 1000,
    }.items():
        try_to_create(twin, twin.name(key), configs={key: value})


@case
def partitions_are_only_added(twin):
    name = new_topic(twin, 2).name
    for count in (1, 2, 3):
        topics = [{"name": name, "count": count, "assignments": None}]
        [result] = twin.ask(apis.CreatePartitions, topics=topics, timeout_ms=60_000).results
        assert result.error_code == (E.NONE if count == 3 else E.INVALID_PARTITIONS)


@case
def a_topics_defaults_are_listed_with_their_source(twin):
    name = new_topic(twin, configs={"cleanup.policy": "compact"}).name
    asked = [{"resource_type": TOPIC, "resource_name": name, "configuration_keys": None}]
    for version in versions(twin, apis.DescribeConfigs, since=1):
        reply = twin.ask(apis.DescribeConfigs, version, resources=asked, include_synonyms=True)
        found = {each.name: (each.value, each.config_source) for each in reply.results[0].configs}
        assert found["cleanup.policy"] == ("compact", 1)
        assert found["retention.ms"] == ("604800000", DEFAULT_SOURCE)


@case(settings=NO_AUTHORIZER)
def without_an_authorizer_acl_calls_say_so(twin):
    acl = {"resource_type": TOPIC, "resource_name": "t", "resource_pattern_type": 3}
    acl |= {"principal": "User:bob", "host": "*", "operation": 3, "permission_type": 3}
    every = {"resource_type_filter": 1, "pattern_type_filter": 1}
    every |= {"operation": 1, "permission_type": 1}
    assert twin.ask(apis.DescribeAcls, **every).error_code == E.SECURITY_DISABLED
    assert twin.ask(apis.CreateAcls, creations=[acl]).results[0].error_code == E.SECURITY_DISABLED
    [deleted] = twin.ask(apis.DeleteAcls, filters=[every]).filter_results
    assert deleted.error_code == E.SECURITY_DISABLED


@case
def records_are_deleted_up_to_the_high_watermark_unless_only_compacted(twin):
    def cut(topic):
        topics = [{"name": topic.name, "partitions": [{"partition_index": 0, "offset": -1}]}]
        reply = twin.ask(apis.DeleteRecords, topics=topics, timeout_ms=30_000)
        return reply.topics[0].partitions[0]

    topic = new_topic(twin)
    topic.append(batch(b"a", b"b"))
    assert cut(topic).low_watermark == 2
    compacted = new_topic(twin, configs={"cleanup.policy": "compact"}, label="compacted")
    assert cut(compacted).error_code == E.POLICY_VIOLATION


@case
def a_refused_deletion_by_id_names_a_topic_that_the_caller_may_describe(twin):
    seen, hidden = (new_topic(twin, label=label) for label in ("seen", "hidden"))
    acl = {"resource_type": TOPIC, "resource_name": seen.name, "resource_pattern_type": 3}
    acl |= {"principal": "User:alice", "host": "*", "operation": 8, "permission_type": 3}
    twin.ask(apis.CreateAcls, creations=[acl])
    guest = twin.logged_in("alice")
    for topic, name in ((seen, seen.name), (hidden, None)):
        asked = [{"topic_id": topic.id}]
        [result] = guest.ask(apis.DeleteTopics, topics=asked, timeout_ms=60_000).responses
        assert (result.name, result.error_code) == (name, E.TOPIC_AUTHORIZATION_FAILED)


@case
def a_topic_given_by_both_name_and_id_is_kept_since_kraft(twin):
    for ids in (1, 2):
        topic = new_topic(twin, label=f"ids-{ids}")
        asked = [{"topic_id": topic.id}] * ids + [{"name": topic.name}]
        results = twin.ask(apis.DeleteTopics, topics=asked, timeout_ms=60_000).responses
        if not twin.pair.zookeeper:
            assert [each.error_code for each in results] == [E.INVALID_REQUEST] * ids
            [kept] = twin.ask(apis.Metadata, topics=[{"name": topic.name}]).topics
            assert kept.topic_id == topic.id


@case
def only_api_versions_may_precede_the_handshake(twin):
    door = twin.another(listener=SASL)
    assert door.ask(apis.ApiVersions, 0).api_keys
    assert door.ask(apis.Metadata, topics=[]) is None
    assert door.ask(apis.SaslAuthenticate, auth_bytes=b"x") is None


@case
def refused_logins_are_explained(twin):
    door = twin.another(listener=SASL)
    assert "PLAIN" in door.ask(apis.SaslHandshake, 1, mechanism="NONE").mechanisms
    door = twin.another(listener=SASL)
    door.ask(apis.SaslHandshake, 1, mechanism="PLAIN")
    refusal = door.ask(apis.SaslAuthenticate, auth_bytes=b"\0bob\0wrong")
    assert refusal.error_code == E.SASL_AUTHENTICATION_FAILED
    assert twin.ask(apis.SaslHandshake, 1, mechanism="PLAIN").error_code == E.ILLEGAL_SASL_STATE


@case
def the_first_handshake_is_followed_by_bare_tokens(twin):
    def log_in(node):
        with Wire(node, listener=SASL) as wire:
            wire.call(apis.SaslHandshake, apis.SaslHandshake.request(mechanism="PLAIN"), 0)
            wire.send_frame(f"\0bob\0{PASSWORDS['bob']}".encode())
            return bytes(wire.receive_frame()), _is_served(wire)

    assert twin.on_each(log_in) == (b"", True)


@case
def scram_follows_the_first_handshake_too(twin):
    assert _log_in_by_scram(twin, "")


@case
def a_doubled_scram_nonce_is_refused_since_kafka_4(twin):
    only_like_kafka(twin)
    assert _log_in_by_scram(twin, "nonce") == (twin.pair.release != "4.4")


def _log_in_by_scram(twin, nonce_prefix):
    user, salt = twin.name("user"), secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", b"password", salt, 4096)
    credential = {"mechanism": 1, "iterations": 4096, "salt": salt, "salted_password": salted}
    twin.ask(apis.AlterUserScramCredentials, upsertions=[{"name": user} | credential])

    def log_in(node):
        with Wire(node, listener=SASL) as wire:
            wire.call(apis.SaslHandshake, apis.SaslHandshake.request(mechanism="SCRAM-SHA-256"), 0)
            first = f"n={user},r=nonce"
            wire.send_frame(f"n,,{first}".encode())
            challenge = bytes(wire.receive_frame()).decode()
            final = f"c=biws,r={nonce_prefix}{challenge.split(',')[0][2:]}"
            key = hmac.digest(salted, b"Client Key", "sha256")
            said = f"{first},{challenge},{final}".encode()
            signature = hmac.digest(hashlib.sha256(key).digest(), said, "sha256")
            proof = base64.b64encode(bytes(a ^ b for a, b in zip(key, signature, strict=True)))
            wire.send_frame(final.encode() + b",p=" + proof)
            if wire.closes_without_reply():
                return False
            return wire.receive_frame()[:2] == b"v=" and _is_served(wire)

    return twin.on_each(log_in)


def _is_served(wire):
    return bool(wire.call(apis.Metadata, apis.Metadata.request(topics=[]), 1).brokers)
