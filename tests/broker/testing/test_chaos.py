"""Faults by partition, group and count, those that move things, and chaos, which chooses them."""

import socket

import pytest
from klamm import ErrorCode, LocalCluster
from klamm.protocol.messages import fetch, offset_commit, offset_fetch, produce
from klamm.protocol.records import Record, build_batch
from support.embedded import PROTOCOLS, Clients, values

pytestmark = pytest.mark.kafka_cluster(topics=["orders:3"])


def ask(cluster, api, version, request, broker=1):
    """The reply, or None if the connection closes."""
    host, port = cluster.bootstrap_servers.split(",")[broker - 1].split(":")
    with socket.create_connection((host, port)) as connection, connection.makefile("rb") as file:
        connection.sendall(api.encode_request(version, 0, "test", request))
        size = int.from_bytes(file.read(4))
        return api.decode_response(version, memoryview(file.read(size)))[1] if size else None


def write(cluster, *partitions, acks=-1, broker=1, **more):
    batch = bytes(build_batch([Record(None, b"a", [], -1)], 1))
    data = [produce.PartitionProduceData(index=index, records=batch) for index in partitions]
    topic = produce.TopicProduceData(name="orders", partition_data=data)
    request = produce.ProduceRequest(acks=acks, timeout_ms=30_000, topic_data=[topic], **more)
    if (reply := ask(cluster, produce.PRODUCE, 9, request, broker)) is None:
        return None
    [topic] = reply.responses
    return {each.index: each.error_code.name for each in topic.partition_responses}


def read(cluster):
    partitions = [fetch.FetchPartition(partition=n, partition_max_bytes=999) for n in range(3)]
    request = fetch.FetchRequest(topics=[fetch.FetchTopic(topic="orders", partitions=partitions)])
    [topic] = ask(cluster, fetch.FETCH, 12, request).responses
    return [(each.partition_index, each.error_code.name) for each in topic.partitions]


def commit(cluster, group):
    partition = offset_commit.OffsetCommitRequestPartition(partition_index=0, committed_offset=0)
    topic = offset_commit.OffsetCommitRequestTopic(name="orders", partitions=[partition])
    request = offset_commit.OffsetCommitRequest(group_id=group, topics=[topic])
    return ask(cluster, offset_commit.OFFSET_COMMIT, 8, request).topics[0].partitions[0].error_code


def test_a_fault_meets_one_partition_after_some_requests(kafka_cluster):
    error = "NOT_ENOUGH_REPLICAS"
    fault = kafka_cluster.faults.error("Produce", error, partition=1, after=1, times=1)
    assert write(kafka_cluster, 0) == {0: "NONE"}
    assert write(kafka_cluster, 1) == {1: "NONE"}
    assert write(kafka_cluster, 0, 1, 2) == {0: "NONE", 1: error, 2: "NONE"}
    assert write(kafka_cluster, 1) == {1: "NONE"}
    assert [each.partition for each in kafka_cluster.records("orders")] == [0, 0, 1, 1, 2]
    assert fault.hits == 1


def test_a_fetch_is_partly_refused_or_reordered(kafka_cluster):
    with kafka_cluster.faults.error("Fetch", "OFFSET_OUT_OF_RANGE", topic="orders", partition=0):
        assert read(kafka_cluster) == [(1, "NONE"), (2, "NONE"), (0, "OFFSET_OUT_OF_RANGE")]
    with kafka_cluster.faults.reorder_partitions():
        assert [index for index, _ in read(kafka_cluster)] == [2, 1, 0]


def test_a_fault_meets_one_group(kafka_cluster):
    kafka_cluster.set_offsets("audit", "orders", "start")
    denied = ErrorCode.GROUP_AUTHORIZATION_FAILED
    kafka_cluster.faults.error(["OffsetCommit", "OffsetFetch"], denied, group="billing")
    assert [commit(kafka_cluster, group) for group in ("audit", "billing")] == [0, denied]
    both = [
        offset_fetch.OffsetFetchRequestGroup(group_id=id, topics=None)
        for id in ("billing", "audit")
    ]
    reply = ask(
        kafka_cluster, offset_fetch.OFFSET_FETCH, 8, offset_fetch.OffsetFetchRequest(groups=both)
    )
    assert {it.group_id: it.error_code for it in reply.groups} == {"audit": 0, "billing": denied}


@pytest.mark.kafka_cluster(brokers=2)
def test_a_request_moves_its_leader(kafka_cluster):
    old = kafka_cluster.leader("orders")
    kafka_cluster.faults.move_leader_at("Produce", after=1, times=1)
    assert write(kafka_cluster, 0, acks=1, broker=old) == {0: "NONE"}
    assert write(kafka_cluster, 0, broker=old) == {0: "NOT_LEADER_OR_FOLLOWER"}
    assert kafka_cluster.leader("orders") == 3 - old
    assert values(kafka_cluster.records("orders")) == [b"a"]


@pytest.mark.kafka_cluster(brokers=2)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_request_moves_its_coordinator_or_rebalances_its_group(kafka_cluster, clients, protocol):
    cluster, old = kafka_cluster, kafka_cluster.coordinator("billing")
    heartbeats = ["Heartbeat", "ConsumerGroupHeartbeat"]
    member = clients.member("orders", protocol=protocol)
    member.wait(lambda: member.events == ["assign"])
    cluster.faults.rebalance_at(heartbeats, group="billing", times=1)
    member.wait(lambda: member.events == ["assign", "revoke", "assign"])
    cluster.wait_for_hits(cluster.faults.move_coordinator_at(heartbeats, times=1))
    assert cluster.coordinator("billing") == 3 - old


def test_the_reported_calls_do_the_same_again(kafka_cluster):
    def outcomes():
        return [write(kafka_cluster, 0, 1 + turn % 2) for turn in range(16)]

    kafka_cluster.faults.chaos(1)
    first, report = outcomes(), kafka_cluster.report()
    assert None in first and "NOT_LEADER_OR_FOLLOWER" in str(first)
    kafka_cluster.reset()
    assert outcomes() == first
    kafka_cluster.faults.chaos(None)
    for call in report.partition("Chaos with seed 1")[2].splitlines()[1:]:
        eval(call, {"cluster": kafka_cluster})
    assert outcomes() == first


def test_chaos_loses_no_reply_in_a_transaction(kafka_cluster):
    for more, loses in (({}, True), ({"transactional_id": "billing"}, False)):
        kafka_cluster.faults.chaos(3)
        assert (None in [write(kafka_cluster, 0, **more) for _ in range(8)]) == loses


@pytest.mark.parametrize("seed", range(3))
def test_chaos_loses_no_record_that_a_client_could_not_save(seed):
    with LocalCluster(topics=["orders"], chaos=seed) as cluster, Clients(cluster) as clients:
        sent = [b"%d" % n for n in range(12)]
        clients.producer(acks=0, batch_num_messages=1).send("orders", *sent)
        assert values(cluster.wait_for_records("orders", len(sent))) == sent
        cluster.reset()
        clients.producer(enable_idempotence=True, batch_num_messages=1).send("orders", *sent)
        assert values(cluster.records("orders")) == sent
