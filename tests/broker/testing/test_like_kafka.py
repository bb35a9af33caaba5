"""A cluster that is like a release of Kafka refuses what that one refuses, and still works."""

import pytest
from confluent_kafka import Consumer, Producer
from klamm import LocalCluster
from klamm.broker.config import ConfigError, Settings
from klamm.broker.config.releases import RELEASES


@pytest.mark.parametrize("release", RELEASES)
def test_no_release_weakens_durability_or_opens_the_listener(release):
    settings = Settings({"like.kafka": release})
    assert settings.log_flush_before_ack
    assert [each.host for each in settings.client_listeners] == ["127.0.0.1"]


def test_a_release_gives_only_defaults():
    assert Settings({"like.kafka": "3.9"}).group_min_session_timeout_ms == 6000
    given = {"like.kafka": "3.9", "group.min.session.timeout.ms": "5"}
    assert Settings(given).group_min_session_timeout_ms == 5


def test_an_unknown_release_is_refused():
    with pytest.raises(ConfigError, match=r"2\.8"):
        LocalCluster(like_kafka="3.1")


@pytest.mark.kafka_cluster(
    brokers=3,
    topics={"orders": 3},
    like_kafka="2.8",
    settings={"group.initial.rebalance.delay.ms": 0},
)
def test_brokers_replicate_a_transaction_in_versions_that_clients_cannot_use(kafka_cluster):
    address = {"bootstrap.servers": kafka_cluster.bootstrap_servers}
    producer = Producer(address | {"transactional.id": "till"})
    producer.init_transactions(60)
    producer.begin_transaction()
    for partition in range(3):
        producer.produce("orders", b"%d" % partition, partition=partition)
    producer.commit_transaction(60)
    consumer = Consumer(address | {"group.id": "audit", "auto.offset.reset": "earliest"})
    consumer.subscribe(["orders"])
    read = consumer.consume(3, timeout=60)
    consumer.close()
    assert sorted(each.value() for each in read) == [b"0", b"1", b"2"]
    assert "COORDINATOR_NOT_AVAILABLE" in kafka_cluster.report()
