"""Topics on which the broker checks schema ids."""

import uuid

import pytest
from klamm import LocalCluster
from support.embedded import Clients
from support.registry import TEXT, Registry, record

VALUES = {"confluent.value.schema.validation": True}
REFUSED = ["INVALID_RECORD"]


def framed(id, size=1):
    return b"\0" + id.to_bytes(4) + bytes(size)


@pytest.fixture
def producer(cluster):
    with Clients(cluster) as clients:
        yield clients.producer()


def test_only_an_id_of_the_topics_subject_gets_in(cluster, registry, producer):
    cluster.create_topic("orders", configs=VALUES)
    own = registry.post("/subjects/orders-value/versions", record(id=TEXT))
    other = registry.post("/subjects/refunds-value/versions", record("Refund"))
    good = [framed(own["id"]), framed(own["id"], 900_000), None]
    for value in good:
        assert producer.send("orders", value, key="any") == [None]
    for value in (framed(other["id"]), framed(other["id"], 900_000), framed(0), b"{}", b"", b"\0"):
        assert producer.send("orders", value) == REFUSED
    for schema, errors in ((own, [None]), (other, REFUSED)):
        header = {"__value_schema_id": b"\1" + uuid.UUID(schema["guid"]).bytes}
        assert producer.send("orders", b"bare", headers=header) == errors
    assert [each.value for each in cluster.records("orders")] == [*good, b"bare"]
    registry.delete("/subjects/orders-value")
    assert producer.send("orders", good[0]) == REFUSED
    assert producer.send("unchecked", b"{}") == [None]


def test_keys_are_checked_apart_from_values(cluster, registry, producer):
    cluster.create_topic("orders", configs={"confluent.key.schema.validation": True})
    id = registry.register("orders-key", '"string"')
    assert producer.send("orders", b"{}", key=framed(id)) == [None]
    assert producer.send("orders", framed(id), key=b"plain") == REFUSED


def test_a_check_does_not_take_the_topic_from_another_registry(cluster, producer):
    cluster.create_topic("orders", configs=VALUES)
    cluster.create_topic("_schemas", configs={"cleanup.policy": "compact"})
    assert producer.send("orders", framed(1)) == REFUSED
    assert producer.send("_schemas", "theirs", key="k") == [None]


def test_a_serializer_that_outlives_a_reset_still_gets_in(cluster, registry, producer):
    id = registry.register("orders-value", record(id=TEXT))
    cluster.reset()
    cluster.create_topic("orders", configs=VALUES)
    assert producer.send("orders", framed(id)) == [None]


def test_every_broker_checks_and_keeps_the_order():
    with LocalCluster(3) as cluster, Clients(cluster) as clients:
        registry = Registry(cluster.schema_registry_url)
        cluster.create_topic("orders", 3, configs=VALUES)
        producer = clients.producer(batch_num_messages=2, compression_type="lz4")
        for partition in range(3):
            id = registry.register("orders-value", record(id=TEXT | {"doc": str(partition)}))
            values = [framed(id, size) for size in range(20)]
            assert producer.send("orders", *values, partition=partition) == [None] * 20
            assert producer.send("orders", framed(99), partition=partition) == REFUSED
            assert [each.value for each in cluster.records("orders", partition)] == values
