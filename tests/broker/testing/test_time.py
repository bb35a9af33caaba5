"""Letting time pass."""

import time
from datetime import timedelta

import confluent_kafka
import pytest
from klamm import LocalCluster
from support.embedded import PATIENCE, PROTOCOLS, values

DAY = timedelta(days=1)


@pytest.mark.parametrize("brokers", [1, 3])
def test_each_record_ages_from_when_it_was_written(brokers):
    with LocalCluster(brokers) as cluster:
        cluster.produce("orders", "first")
        cluster.advance_time(4 * DAY)
        cluster.produce("orders", "second")
        cluster.faults.restart_broker(cluster.leader("orders"))
        cluster.advance_time(2 * DAY)
        assert values(cluster.records("orders")) == [b"first", b"second"]
        cluster.advance_time(DAY)
        assert values(cluster.records("orders")) == [b"second"]
        cluster.advance_time(100 * DAY)
        [later] = cluster.produce("orders", "later")
        cluster.advance_time(1)
        assert cluster.records("orders") == [later]
        assert abs(later.timestamp / 1000 - time.time()) < 3600


@pytest.mark.parametrize("brokers", [1, 3])
def test_compaction_keeps_its_lag_and_then_drops_tombstones(brokers):
    with LocalCluster(brokers) as cluster:
        configs = {"cleanup.policy": "compact", "min.compaction.lag.ms": 3_600_000}
        cluster.create_topic("prices", configs=configs)
        cluster.produce("prices", "1", "2", key="kept")
        cluster.produce("prices", "3", None, key="deleted")
        cluster.advance_time(60)
        assert len(cluster.records("prices")) == 4
        cluster.advance_time(3600)
        assert values(cluster.records("prices")) == [b"2", None]
        cluster.advance_time(DAY)
        assert values(cluster.records("prices")) == [b"2"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.kafka_cluster(topics=["orders"])
def test_sessions_and_offsets_expire_only_if_named(kafka_cluster, clients, protocol):
    kafka_cluster.produce("orders", "a")
    member = clients.member("orders", protocol=protocol)
    before = kafka_cluster.wait_for_no_lag("billing")
    kafka_cluster.advance_time(DAY, "transactions")
    assert kafka_cluster.group("billing") == before

    kafka_cluster.advance_time(60, "groups")
    member.wait(lambda: member.events == ["assign", "lost", "assign"])
    member.close()
    kafka_cluster.wait_for_group("billing", 0)
    kafka_cluster.advance_time(8 * DAY, "groups")
    assert kafka_cluster.groups() == []


def test_a_transaction_times_out_only_if_named(kafka_cluster, clients):
    producer = clients.producer(transactional_id="writer", transaction_timeout_ms=600_000)
    producer.init_transactions(PATIENCE)
    producer.begin_transaction()
    assert producer.send("orders", "open") == [None]
    kafka_cluster.produce("orders", "behind")
    kafka_cluster.advance_time(600, "groups")
    assert kafka_cluster.records("orders") == []
    kafka_cluster.advance_time(600, "transactions")
    assert values(kafka_cluster.records("orders")) == [b"behind"]
    with pytest.raises(confluent_kafka.KafkaException):
        producer.commit_transaction(PATIENCE)


@pytest.mark.kafka_cluster(topics=["wide:500"])
def test_many_offsets_have_all_expired_when_time_has_advanced(kafka_cluster):
    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": kafka_cluster.bootstrap_servers, "group.id": "billing"}
    )
    offsets = [confluent_kafka.TopicPartition("wide", index, 0) for index in range(500)]
    consumer.commit(offsets=offsets, asynchronous=False)
    consumer.close()
    assert len(kafka_cluster.group("billing").offsets) == 500
    kafka_cluster.advance_time(8 * DAY, "groups")
    assert kafka_cluster.groups() == []
