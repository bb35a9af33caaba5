"""Describing topics and records, setting offsets, and looking for records."""

import asyncio
import gzip
import json
import pickle
import threading
from datetime import UTC, datetime

import pytest
from aiokafka import AIOKafkaProducer
from klamm import KafkaError, LocalCluster
from support.embedded import values

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
COMPACT = {"cleanup.policy": "compact"}


def is_compacted(cluster, topic):
    try:
        cluster.produce(topic, "a record without a key")
    except KafkaError:
        return True
    return False


@pytest.mark.kafka_cluster(
    topics={
        "plain": 2,
        "flat": COMPACT,
        "seedlike": {"partitions": 3, "config": COMPACT},
        "nested": {"replicas": 1, "configs": COMPACT},
    }
)
def test_topics_take_settings_which_a_reset_restores(kafka_cluster):
    cluster = kafka_cluster
    for _ in range(2):
        assert cluster.topics() == {"flat": 1, "nested": 1, "plain": 2, "seedlike": 3}
        assert [is_compacted(cluster, name) for name in cluster.topics()] == [1, 1, 0, 1]
        cluster.alter_topic("plain", partitions=4, configs=COMPACT)
        cluster.alter_topic("flat", configs={"cleanup.policy": None})
        assert cluster.topics()["plain"] == 4
        assert [is_compacted(cluster, name) for name in cluster.topics()] == [0, 1, 1, 1]
        cluster.reset()


@pytest.mark.kafka_cluster(topics=["orders:2"])
def test_mistakes_are_named_and_change_nothing(kafka_cluster):
    c = kafka_cluster
    for mistake, message in [
        (lambda: LocalCluster(topics={"a": {"partition": 3}}), "not 'partition'"),
        (lambda: LocalCluster(topics={"a": {"partitions": "3"}}), "partitions must be int"),
        (lambda: LocalCluster(topics={"a": {"config": ["x"]}}), "config must be Mapping"),
        (lambda: LocalCluster(topics=[{"a": 1}]), "topic must be str"),
        (lambda: LocalCluster(topics={"a": {"retention.mz": 1}}).start(), "retention.mz"),
        (lambda: c.alter_topic("order", 3), "no topic 'order'"),
        (lambda: c.alter_topic("orders", 1, COMPACT), "cannot lose"),
        (lambda: c.alter_topic("orders", 3, {"retention.ms": "soon"}), "retention.ms"),
        (lambda: c.set_offsets("billing", "orders", {0: 0, 2: 0}), "no partition 2"),
        (lambda: c.set_offsets("billing", "orders", "first"), "is not one of"),
        (lambda: c.assert_no_records("order"), "no topic 'order'"),
        (lambda: c.faults.kill_broker(None), "None is no broker"),
        (lambda: c.faults.delay("Produce", 1, group="billing"), "names no group"),
        (lambda: c.faults.delay("Produce", 1, after=-1), "at least 0"),
        (lambda: c.faults.reorder_partitions("Produce"), "Fetch or ShareFetch"),
    ]:
        with pytest.raises(Exception, match=message):
            mistake()
    assert (c.topics(), c.groups(), is_compacted(c, "orders")) == ({"orders": 2}, [], False)


@pytest.mark.kafka_cluster(topics=["orders:2"])
def test_offsets_are_set_while_a_group_has_no_members(kafka_cluster, clients):
    cluster = kafka_cluster
    cluster.produce("orders", "a", "b", partition=0, timestamp=1000)
    cluster.produce("orders", "c", partition=0, timestamp=NOON)
    for to, offsets in [
        ("end", {0: 3, 1: 0}),
        ("start", {0: 0, 1: 0}),
        (NOON, {0: 2, 1: 0}),
        (99, {0: 3, 1: 0}),
        ({0: 1}, {0: 1}),
    ]:
        assert cluster.set_offsets("billing", "orders", to) == offsets
    member = clients.member("orders")
    member.wait(lambda: member.values == [b"b", b"c"])
    with pytest.raises(ValueError, match="has members"):
        cluster.set_offsets("billing", "orders", "start")


def test_dicts_times_and_headers(kafka_cluster):
    headers = [("via", "a"), ("via", "b"), ("empty", None)]
    order = {"at": NOON, "item": "thé"}
    kafka_cluster.produce("orders", order, key={"id": 1}, headers=headers, timestamp=NOON)
    record = kafka_cluster.wait_for_record("orders", key={"id": 1})
    assert record.json() == {"at": "2024-05-01T12:00:00Z", "item": "thé"}
    assert record.timestamp == 1_714_564_800_000
    assert record.headers == [("via", b"a"), ("via", b"b"), ("empty", None)]
    assert (record.headers["via"], record.headers[0]) == (b"b", ("via", b"a"))
    assert "empty" in record.headers and ("via", b"a") in record.headers
    assert record.headers.get("absent") is None
    with pytest.raises(KeyError):
        record.headers["absent"]


def test_other_bytes_than_json_are_described(kafka_cluster):
    for value, look in [
        (b"\0\0\0\0\x07\x02a", "schema 7"),
        (b"\0\0\0\x2a", "binary data"),
        (b"\x08\x96\x01", "binary data"),
        (gzip.compress(b"{}"), "gzip"),
        (pickle.dumps({"a": 1}), "a pickle"),
        (str({"a": 1}), "a Python dict"),
        ("tea", "text: b'tea'"),
        ("", "nothing"),
    ]:
        [record] = kafka_cluster.produce("orders", value)
        with pytest.raises(ValueError, match=f"orders-0 at {record.offset} is not JSON.*{look}"):
            record.json()
    with pytest.raises(json.JSONDecodeError):
        kafka_cluster.produce("orders", '{"a": ')[0].json()


def test_a_record_is_awaited_by_key_and_by_predicate(kafka_cluster):
    cluster, seen = kafka_cluster, []
    cluster.produce("orders", "1", "2", key="tea")

    def is_third(record):
        seen.append(record.value)
        if record.value == b"2":
            cluster.produce("orders", "0", key="cake")
            cluster.produce("orders", "3", key="tea")
        return record.json() == 3

    assert cluster.wait_for_record("orders", key="tea", where=is_third).offset == 3
    assert seen == [b"1", b"2", b"3"]
    with pytest.raises(TimeoutError, match="with the key b'pie': it has 4 other") as error:
        cluster.wait_for_record("orders", key="pie", timeout=0.01)
    assert "Latest records" in error.value.__notes__[0]
    with pytest.raises(ZeroDivisionError):
        cluster.wait_for_record("orders", where=lambda record: 1 / 0)


def test_nothing_arrives_or_the_record_is_shown(kafka_cluster):
    cluster = kafka_cluster
    cluster.produce("orders", "first", key="tea")
    cluster.assert_no_records("orders", key="cake", seconds=0.01)
    cluster.assert_no_records("orders", beyond=1, seconds=0.01)
    with pytest.raises(AssertionError, match="value b'first'"):
        cluster.assert_no_records("orders", seconds=0)
    threading.Timer(0.01, cluster.produce, ["orders", "late"]).start()
    with pytest.raises(AssertionError, match=r"(?s)at most 1 record.*b'late'"):
        cluster.assert_no_records("orders", beyond=1, seconds=60)

    def stuck(record):
        raise TimeoutError("the predicate's own")

    with pytest.raises(TimeoutError, match="predicate's own"):
        cluster.assert_no_records("orders", where=stuck)


@pytest.mark.parametrize("secure", [False, True])
def test_aiokafka_connects_with_its_settings(secure):
    async def main(cluster):
        async with AIOKafkaProducer(**cluster.client_settings("aiokafka")) as producer:
            await producer.send("orders", b"first", key=b"tea")
            await cluster.aio.wait_for_record("orders", key="tea")
            await cluster.aio.assert_no_records("orders", beyond=1, seconds=0)

    with LocalCluster(secure=secure, topics=["orders"]) as cluster:
        asyncio.run(main(cluster))
        assert values(cluster.records("orders")) == [b"first"]
