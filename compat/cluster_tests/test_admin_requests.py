"""The answers to topic and cluster admin requests, refusals above all."""

import pytest
from harness.admin import create_topic
from harness.names import unique
from harness.waiting import wait_until
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import alter_partition_reassignments as alter
from klamm.protocol.messages import create_partitions as grow
from klamm.protocol.messages import create_topics as create
from klamm.protocol.messages import delete_topics as delete
from klamm.protocol.messages import describe_topic_partitions as describe
from klamm.protocol.messages import elect_leaders as elect
from klamm.protocol.messages.describe_cluster import DESCRIBE_CLUSTER, DescribeClusterRequest
from klamm.protocol.messages.unregister_broker import UNREGISTER_BROKER, UnregisterBrokerRequest


def new_topic(name=None, partitions=-1, factor=-1, assignments=(), configs=()):
    return create.CreatableTopic(
        name=unique() if name is None else name,
        num_partitions=partitions,
        replication_factor=factor,
        assignments=[
            create.CreatableReplicaAssignment(partition_index=index, broker_ids=ids)
            for index, ids in assignments
        ],
        configs=[create.CreatableTopicConfig(name=key, value=value) for key, value in configs],
    )


def create_topics(wire, *topics, **fields):
    request = create.CreateTopicsRequest(topics=list(topics), **fields)
    return wire.call(create.CREATE_TOPICS, request).topics


def described(wire, *names, **fields):
    topics = [describe.TopicRequest(name=name) for name in names]
    request = describe.DescribeTopicPartitionsRequest(topics=topics, **fields)
    return wire.call(describe.DESCRIBE_TOPIC_PARTITIONS, request)


def names(results):
    return [result.error_code.name for result in results]


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        *(
            ({"name": bad}, "INVALID_TOPIC_EXCEPTION")
            for bad in ("", "..", "a/b", "a\n", "x" * 250)
        ),
        ({"name": "__cluster_metadata"}, "INVALID_REQUEST"),
        ({"partitions": 0}, "INVALID_PARTITIONS"),
        ({"partitions": -2}, "INVALID_PARTITIONS"),
        ({"partitions": 2**31 - 1}, "POLICY_VIOLATION"),
        ({"factor": 0}, "INVALID_REPLICATION_FACTOR"),
        ({"factor": 2}, "INVALID_REPLICATION_FACTOR"),
        ({"partitions": 1, "assignments": [(0, [1])]}, "INVALID_REQUEST"),
        ({"assignments": [(1, [1])]}, "INVALID_REPLICA_ASSIGNMENT"),
        ({"assignments": [(0, [1]), (0, [1])]}, "INVALID_REPLICA_ASSIGNMENT"),
        *(({"assignments": [(0, ids)]}, "INVALID_REPLICA_ASSIGNMENT") for ids in ([], [9], [1, 1])),
        ({"configs": [("compression.type", "foo")]}, "INVALID_CONFIG"),
        ({"configs": [("no.such.key", "1")]}, "INVALID_CONFIG"),
        ({"configs": [("retention.ms", None)]}, "INVALID_CONFIG"),
    ],
)
def test_a_bad_topic_is_refused(wire, fields, error):
    assert names(create_topics(wire, new_topic(**fields))) == [error]


def test_names_are_unique(wire):
    name = unique("a.b")
    assert names(create_topics(wire, new_topic(name), new_topic(name))) == ["INVALID_REQUEST"]
    assert names(create_topics(wire, new_topic(name), validate_only=True)) == ["NONE"]
    again = new_topic(name), new_topic(name), new_topic(name.replace(".", "_"))
    errors = [names(create_topics(wire, topic))[0] for topic in again]
    assert errors == ["NONE", "TOPIC_ALREADY_EXISTS", "INVALID_TOPIC_EXCEPTION"]


def test_the_answer_describes_the_new_topic(wire):
    [made] = create_topics(wire, new_topic(partitions=3, configs=[("retention.ms", "5000")]))
    assert (made.num_partitions, made.replication_factor, made.error_message) == (3, 1, None)
    configs = {each.name: (each.value, each.config_source) for each in made.configs}
    assert (configs["retention.ms"], configs["cleanup.policy"]) == (("5000", 1), ("delete", 5))
    wait_until(lambda: described(wire, made.name).topics[0].topic_id == made.topic_id)


def test_partitions_are_only_added(wire, topic):
    def grown(name, count, assignments=None, **fields):
        replicas = assignments and [
            grow.CreatePartitionsAssignment(broker_ids=ids) for ids in assignments
        ]
        wanted = grow.CreatePartitionsTopic(name=name, count=count, assignments=replicas)
        request = grow.CreatePartitionsRequest(topics=[wanted], timeout_ms=30_000, **fields)
        return names(wire.call(grow.CREATE_PARTITIONS, request).results)[0]

    assert grown(unique(), 2) == "UNKNOWN_TOPIC_OR_PARTITION"
    assert grown(topic, 1) == grown(topic, 0) == "INVALID_PARTITIONS"
    assert grown(topic, 3, [[1]]) == grown(topic, 2, [[9]]) == "INVALID_REPLICA_ASSIGNMENT"
    assert (
        grown(topic, 5, validate_only=True) == grown(topic, 2, [[1]]) == grown(topic, 3) == "NONE"
    )
    wait_until(lambda: len(described(wire, topic).topics[0].partitions) == 3)


def test_topics_are_deleted_by_name_or_by_id(wire):
    def deleted(*topics):
        states = [delete.DeleteTopicState(**fields) for fields in topics]
        request = delete.DeleteTopicsRequest(topics=states, timeout_ms=30_000)
        return names(wire.call(delete.DELETE_TOPICS, request).responses)

    one, other = create_topics(wire, new_topic(), new_topic())
    by_name, by_id = {"name": one.name}, {"topic_id": other.topic_id}
    for malformed in ([{}], [by_name | by_id], [by_name, by_name], [by_id, by_id]):
        assert deleted(*malformed) == ["INVALID_REQUEST"]
    assert deleted(by_name, by_id) == ["NONE", "NONE"]
    assert deleted(by_name) + deleted(by_id) == ["UNKNOWN_TOPIC_OR_PARTITION", "UNKNOWN_TOPIC_ID"]


def test_partitions_are_described_a_page_at_a_time(broker, wire):
    first, second = (create_topic(broker, 3, name=unique(prefix)) for prefix in "ab")
    for limit, expected in [(2, ["a0 a1", "a2 b0", "b1 b2"]), (3, ["a0 a1 a2", "b0 b1 b2"])]:
        pages, cursor = [], None
        while cursor or not pages:
            page = described(wire, second, first, response_partition_limit=limit, cursor=cursor)
            seen = (f"{t.name[0]}{p.partition_index}" for t in page.topics for p in t.partitions)
            pages.append(" ".join(seen))
            cursor = page.next_cursor
        assert pages == expected
    assert names(described(wire, "a/b", "missing").topics) == [
        "INVALID_TOPIC_EXCEPTION",
        "UNKNOWN_TOPIC_OR_PARTITION",
    ]
    stray = describe.Cursor(topic_name="other")
    assert names(described(wire, first, cursor=stray).topics) == ["INVALID_REQUEST"]


@pytest.mark.parametrize("election_type", [0, 1])
def test_an_election_that_is_not_needed_is_refused(wire, topic, election_type):
    asked = [elect.TopicPartitions(topic=topic, partitions=[0, 1])]
    request = elect.ElectLeadersRequest(election_type=election_type, topic_partitions=asked)
    [result] = wire.call(elect.ELECT_LEADERS, request).replica_election_results
    assert names(result.partition_result) == ["ELECTION_NOT_NEEDED", "UNKNOWN_TOPIC_OR_PARTITION"]


@pytest.mark.parametrize(
    ("index", "replicas", "error"),
    [
        (0, [1], "NONE"),
        (1, [1], "UNKNOWN_TOPIC_OR_PARTITION"),
        (0, None, "NO_REASSIGNMENT_IN_PROGRESS"),
        (0, [], "INVALID_REPLICA_ASSIGNMENT"),
        (0, [9], "INVALID_REPLICA_ASSIGNMENT"),
    ],
)
def test_a_reassignment_is_checked(wire, topic, index, replicas, error):
    partition = alter.ReassignablePartition(partition_index=index, replicas=replicas)
    request = alter.AlterPartitionReassignmentsRequest(
        topics=[alter.ReassignableTopic(name=topic, partitions=[partition])]
    )
    [result] = wire.call(alter.ALTER_PARTITION_REASSIGNMENTS, request).responses
    assert names(result.partitions) == [error]


def test_the_cluster_is_described(broker, wire):
    found = wire.call(DESCRIBE_CLUSTER, DescribeClusterRequest())
    assert [f"{each.host}:{each.port}" for each in found.brokers] == [broker.bootstrap]
    assert (found.controller_id, len(found.cluster_id)) == (1, 22)
    others = (wire.call(DESCRIBE_CLUSTER, DescribeClusterRequest(endpoint_type=n)) for n in (2, 9))
    assert names(others) == ["MISMATCHED_ENDPOINT_TYPE", "UNSUPPORTED_ENDPOINT_TYPE"]
    unknown = wire.call(UNREGISTER_BROKER, UnregisterBrokerRequest(broker_id=9))
    assert unknown.error_code == ErrorCode.BROKER_ID_NOT_REGISTERED
