"""Metadata, DescribeCluster, and the topics that come and go under them."""

import secrets

import pytest
from harness.names import LOOPBACK, unique
from harness.requests import Topic, batch, describe, each_version, try_to_create, values
from harness.waiting import wait_until
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.create_topics import CREATE_TOPICS
from klamm.protocol.messages.describe_cluster import DESCRIBE_CLUSTER, DescribeClusterRequest
from klamm.protocol.messages.metadata import METADATA, MetadataRequest, MetadataRequestTopic
from klamm.protocol.types import NO_UUID

NOT_ASKED = -(2**31)


def by_id(topic_id):
    return MetadataRequest(topics=[MetadataRequestTopic(name=None, topic_id=topic_id)])


def test_brokers_and_partitions(broker, wire):
    topic = Topic.create(wire, partitions=2)
    request = MetadataRequest(topics=[MetadataRequestTopic(name=topic.name)])
    for version in each_version(METADATA):
        response = wire.call(METADATA, request, version)
        [node] = response.brokers
        assert (node.node_id, node.host, node.port) == (1, LOOPBACK, broker.node().port)
        assert response.controller_id == (1 if version >= 1 else -1)
        assert bool(response.cluster_id) == (version >= 2)
        [found] = response.topics
        assert (found.error_code, found.name, found.is_internal) == (0, topic.name, False)
        assert found.topic_id == (topic.id if version >= 10 else NO_UUID)
        assert found.topic_authorized_operations == NOT_ASKED
        assert response.cluster_authorized_operations == NOT_ASKED
        assert sorted(partition.partition_index for partition in found.partitions) == [0, 1]
        for each in found.partitions:
            assert (each.error_code, each.leader_id, each.offline_replicas) == (0, 1, [])
            assert each.replica_nodes == each.isr_nodes == [1]
            assert each.leader_epoch == (0 if version >= 7 else -1)


def test_all_topics_is_the_empty_list_in_v0_and_null_later(wire, log):
    def names(topics, version):
        return [
            each.name
            for each in wire.call(METADATA, MetadataRequest(topics=topics), version).topics
        ]

    assert log.name in names([], 0)
    for version in each_version(METADATA, since=1):
        assert log.name in names(None, version)
        assert names([], version) == []


def test_a_topic_named_twice_is_answered_once(wire, log):
    request = MetadataRequest(topics=[MetadataRequestTopic(name=log.name)] * 2)
    assert [topic.name for topic in wire.call(METADATA, request).topics] == [log.name]


def test_asking_for_a_topic_creates_it(broker, wire):
    for version in each_version(METADATA):
        name = unique("auto")
        # Below v4 the flag is not sent, and counts as set.
        first = describe(wire, name, version, create=version >= 4)
        if broker.is_klamm:
            assert (first.error_code, first.partitions[0].leader_id) == (ErrorCode.NONE, 1)
        else:
            assert first.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        Topic.find(wire, name)
        assert len(describe(wire, name, version).partitions) == 1


def test_a_client_can_ask_without_creating(wire):
    name = unique("absent")
    for version in each_version(METADATA, since=4):
        assert describe(wire, name, version).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert try_to_create(wire, name).error_code == ErrorCode.NONE


@pytest.mark.parametrize("name", ["", ".", "..", "a b", "a/b", "é", "x" * 250], ids=lambda n: n[:4])
def test_bad_topic_names(wire, name):
    for version in each_version(METADATA):
        for create in (True, False):
            code = describe(wire, name, version, create).error_code
            assert code == ErrorCode.INVALID_TOPIC_EXCEPTION
    assert try_to_create(wire, name).error_code == ErrorCode.INVALID_TOPIC_EXCEPTION


def test_the_longest_name_can_be_used_and_deleted(wire):
    topic = Topic.create(wire, name=unique("long").ljust(249, "x"))
    topic.append(batch(b"a"))
    assert values(topic.fetch(0)) == [b"a"]
    assert topic.delete() == ErrorCode.NONE


def test_looking_up_by_id(wire, log):
    unknown = secrets.token_bytes(16)
    for version in each_version(METADATA, since=12):
        [found] = wire.call(METADATA, by_id(log.id), version).topics
        assert (found.error_code, found.name, found.topic_id) == (ErrorCode.NONE, log.name, log.id)
        [lost] = wire.call(METADATA, by_id(unknown), version).topics
        assert (lost.error_code, lost.name) == (ErrorCode.UNKNOWN_TOPIC_ID, None)
        assert lost.topic_id == unknown
    for version in each_version(METADATA, since=10, until=11):
        [refused] = wire.call(METADATA, by_id(log.id), version).topics
        assert refused.error_code == ErrorCode.INVALID_REQUEST


def test_authorized_operations_come_when_asked_for(wire, log):
    request = MetadataRequest(
        topics=[MetadataRequestTopic(name=log.name)],
        include_cluster_authorized_operations=True,
        include_topic_authorized_operations=True,
    )
    for version in each_version(METADATA, since=8):
        response = wire.call(METADATA, request, version)
        assert response.topics[0].topic_authorized_operations == 0b1101_1111_1000
        expected = 0b1_1111_1010_0000 if version <= 10 else NOT_ASKED
        assert response.cluster_authorized_operations == expected


def test_a_topic_made_again_has_a_new_id_and_no_records(wire, log):
    log.append(batch(b"old"))
    assert log.delete() == ErrorCode.NONE
    wait_until(lambda: describe(wire, log.name).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
    again = Topic.create(wire, name=log.name)
    assert again.id != log.id
    assert again.append(batch(b"new")) == 0
    assert log.fetch(0).error_code == ErrorCode.UNKNOWN_TOPIC_ID
    assert log.produce(batch(b"stray")).error_code == ErrorCode.UNKNOWN_TOPIC_ID
    assert values(again.fetch(0)) == [b"new"]


def test_a_bad_config_refuses_that_topic_and_keeps_the_connection(wire):
    for version in each_version(CREATE_TOPICS, since=2):
        name = unique("topic")
        refused = try_to_create(wire, name, configs={"compression.type": "foo"}, version=version)
        assert refused.error_code == ErrorCode.INVALID_CONFIG
        assert try_to_create(wire, name, version=version).error_code == ErrorCode.NONE


def test_describe_cluster_agrees_with_metadata(broker, wire):
    cluster_id = wire.call(METADATA, MetadataRequest()).cluster_id
    for version in each_version(DESCRIBE_CLUSTER):
        response = wire.call(DESCRIBE_CLUSTER, DescribeClusterRequest(), version)
        assert (response.error_code, response.cluster_id) == (ErrorCode.NONE, cluster_id)
        assert (response.controller_id, response.cluster_authorized_operations) == (1, NOT_ASKED)
        [node] = response.brokers
        assert (node.broker_id, node.host, node.port) == (1, LOOPBACK, broker.node().port)
