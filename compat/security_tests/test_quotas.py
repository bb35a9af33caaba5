"""Quotas on request time, on changes to topics and on new connections."""

import socket

import pytest
from harness.names import LOOPBACK, unique
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import alter_client_quotas as alter
from klamm.protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest
from klamm.protocol.messages.create_partitions import (
    CREATE_PARTITIONS,
    CreatePartitionsRequest,
    CreatePartitionsTopic,
)
from klamm.protocol.messages.create_topics import CREATE_TOPICS, CreatableTopic, CreateTopicsRequest
from klamm.protocol.messages.delete_topics import (
    DELETE_TOPICS,
    DeleteTopicsRequest,
    DeleteTopicState,
)
from klamm.protocol.messages.metadata import METADATA, MetadataRequest

THROTTLED = ErrorCode.THROTTLING_QUOTA_EXCEEDED


def limit(wire, entity, key, rate):
    entry = alter.EntryData(
        entity=[alter.EntityData(entity_type=k, entity_name=name) for k, name in entity.items()],
        ops=[alter.OpData(key=key, value=rate or 0, remove=rate is None)],
    )
    request = alter.AlterClientQuotasRequest(entries=[entry])
    return wire.call(alter.ALTER_CLIENT_QUOTAS, request).entries[0].error_code


@pytest.mark.parametrize(
    ("entity", "key", "rate"),
    [
        ({"ip": "127.0.0.9"}, "request_percentage", 1),
        ({"ip": "127.0.0.9"}, "connection_creation_rate", 1.5),
        ({"ip": "127.0.0.9"}, "connection_creation_rate", 2**31),
        ({"ip": "127.0.0.9", "user": "a"}, "connection_creation_rate", 1),
        ({"ip": "[::x]"}, "connection_creation_rate", 1),
        ({"user": "a"}, "connection_creation_rate", 1),
        ({"user": "a"}, "controller_mutation_rate", 0),
        ({"user": ""}, "request_percentage", 1),
    ],
)
def test_a_quota_that_makes_no_sense_is_refused(wire, entity, key, rate):
    assert limit(wire, entity, key, rate) is ErrorCode.INVALID_REQUEST


def test_a_client_past_its_request_time_waits_for_one_window_at_most(broker, wire):
    with Wire(broker.node(), unique("client")) as greedy:
        assert not limit(wire, {"client-id": greedy.client_id}, "request_percentage", 1e-6)
        wait_until(lambda: greedy.call(METADATA, MetadataRequest()).throttle_time_ms == 1000)
        assert wire.call(METADATA, MetadataRequest()).throttle_time_ms == 0
        limit(wire, {"client-id": greedy.client_id}, "request_percentage", None)


def test_changes_to_topics_past_their_rate_are_refused_and_old_versions_only_wait(broker, wire):
    def call(api, request, version=None):
        with Wire(broker.node(), client_id) as fresh:  # A throttled connection is not read from.
            return fresh.call(api, request, version)

    def create(*names, version=None):
        topics = [CreatableTopic(name=n, num_partitions=2, replication_factor=1) for n in names]
        return call(CREATE_TOPICS, CreateTopicsRequest(topics=topics), version)

    client_id, first, second = unique("client"), unique("topic"), unique("topic")
    assert not limit(wire, {"client-id": client_id}, "controller_mutation_rate", 0.001)
    made = create(first)
    assert (made.topics[0].error_code, made.throttle_time_ms) == (0, 0)
    refused = create(second, first)
    assert {each.name: each.error_code for each in refused.topics} == {
        second: THROTTLED,
        first: ErrorCode.TOPIC_ALREADY_EXISTS,
    }
    assert 1_800_000 < refused.throttle_time_ms <= 1_989_000
    more = CreatePartitionsRequest(
        topics=[CreatePartitionsTopic(name=first, count=3, assignments=None)], timeout_ms=30_000
    )
    assert call(CREATE_PARTITIONS, more).results[0].error_code is THROTTLED
    deletion = DeleteTopicsRequest(topic_names=[first], timeout_ms=30_000)
    assert call(DELETE_TOPICS, deletion, 5).responses[0].error_code is THROTTLED
    by_id = DeleteTopicState(topic_id=made.topics[0].topic_id)
    for state in (by_id, DeleteTopicState(name=first)):
        request = DeleteTopicsRequest(topics=[state], timeout_ms=30_000)
        [held] = call(DELETE_TOPICS, request, 6).responses
        assert (held.error_code, held.name, held.topic_id) == (THROTTLED, first, by_id.topic_id)
    deleted = call(DELETE_TOPICS, deletion, 4)
    assert not deleted.responses[0].error_code
    assert 3_800_000 < deleted.throttle_time_ms <= 3_989_000
    limit(wire, {"client-id": client_id}, "controller_mutation_rate", None)


def test_an_address_past_its_connection_rate_is_closed_unanswered(broker, wire):
    def is_served(address):
        request = API_VERSIONS.encode_request(0, 1, "compat", ApiVersionsRequest())
        with socket.create_connection((LOOPBACK, broker.node().port), 60, (address, 0)) as new:
            try:
                new.sendall(request)
                return bool(new.recv(1))
            except ConnectionError:
                return False

    assert not limit(wire, {"ip": "127.0.0.9"}, "connection_creation_rate", 1)
    wait_until(lambda: not all(is_served("127.0.0.9") for _ in range(30)))
    assert all(is_served("127.0.0.8") for _ in range(30))
    limit(wire, {"ip": "127.0.0.9"}, "connection_creation_rate", None)
