"""The report says what it does not know of a group, and lists refusals that had no reply."""

import time

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient


def test_lag_that_is_uncommitted_deleted_or_unknown(kafka_cluster):
    kafka_cluster.create_topic("orders", partitions=2, replicas=1)
    for index in range(2):
        kafka_cluster.produce("orders", *"abc", partition=index)
    kafka_cluster.set_offsets("billing", "orders", {0: 1})
    admin = AdminClient(kafka_cluster.client_settings())
    [deleting] = admin.delete_records([TopicPartition("orders", 0, 3)]).values()
    deleting.result()
    assert kafka_cluster.group("billing").lag == {("orders", 0): 0, ("orders", 1): 3}
    assert "all 3 record(s) of partitions with no committed" in kafka_cluster.report()
    assert "2 record(s) past the committed offsets were deleted" in kafka_cluster.report()


@pytest.mark.kafka_cluster(brokers=3)
def test_a_topic_with_no_leader_is_not_caught_up(kafka_cluster):
    for name in ("orders", "audit"):
        kafka_cluster.create_topic(name, partitions=1, replicas=1 if name == "orders" else 3)
    kafka_cluster.produce("orders", "a")
    for name in ("orders", "audit"):
        kafka_cluster.set_offsets("billing", name, "start")
    kafka_cluster.faults.stop_broker(kafka_cluster.leader("orders"))
    assert kafka_cluster.wait_for_group("billing", 0).unknown == [("orders", 0)]
    assert "has no known lag. The lag is unknown in 1 partition(s)" in kafka_cluster.report()
    with pytest.raises(TimeoutError, match="orders-0 has no leader"):
        kafka_cluster.wait_for_no_lag("billing", timeout=0)


def test_a_record_refused_under_acks_0(kafka_cluster):
    kafka_cluster.create_topic("orders", configs={"max.message.bytes": 1000})
    producer = Producer(kafka_cluster.client_settings() | {"acks": 0, "log_level": 0})
    producer.produce("orders", b"x" * 2000)
    producer.flush(60)
    deadline = time.monotonic() + 60
    while "MESSAGE_TOO_LARGE for Produce of 'orders-0'" not in kafka_cluster.report():
        assert time.monotonic() < deadline
        producer.poll(0.02)
