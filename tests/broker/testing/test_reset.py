"""Clients that outlive a reset."""

import asyncio
import time

import pytest
from aiokafka import AIOKafkaConsumer
from confluent_kafka import Consumer, TopicPartition
from support.embedded import PATIENCE, PROTOCOLS, values

pytestmark = [
    pytest.mark.kafka_cluster(topics={"orders": 2}),
    pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning"),
]


@pytest.mark.parametrize("kept", [[], ["billing"]])
@pytest.mark.kafka_cluster(brokers=3)
def test_aiokafka_stops_after_a_reset(kafka_cluster, kept):
    async def main():
        kafka_cluster.produce("orders", "a")
        consumer = AIOKafkaConsumer(
            "orders",
            bootstrap_servers=kafka_cluster.bootstrap_servers,
            group_id="billing",
            auto_offset_reset="earliest",
        )
        await consumer.start()
        assert (await consumer.getone()).value == b"a"
        coordinator = kafka_cluster.coordinator("billing")
        kafka_cluster.reset(keep_groups=kept)
        assert kafka_cluster.groups() == kept
        await asyncio.wait_for(consumer.stop(), PATIENCE)
        assert kafka_cluster.coordinator("billing") == coordinator

    asyncio.run(main())
    assert "NOT_COORDINATOR" not in kafka_cluster.report()


@pytest.mark.parametrize("protocol", [*PROTOCOLS, "share"])
@pytest.mark.kafka_cluster(brokers=3)
def test_a_kept_member_gets_each_record_once(kafka_cluster, clients, protocol):
    if protocol == "share":
        member = clients.share_member("orders")
    else:
        member = clients.member("orders", protocol=protocol)
    members = kafka_cluster.wait_for_group("billing", 1).members
    for turn in range(3):
        kafka_cluster.produce("other", "gone")
        [record] = kafka_cluster.produce("orders", str(turn), partition=0)
        assert record.offset == turn
        assert kafka_cluster.records("orders") == [record]
        kafka_cluster.wait_for_no_lag("billing")
        kafka_cluster.reset(keep_groups=["billing", "not yet there"])
        assert kafka_cluster.topics() == {"orders": 2}
        assert kafka_cluster.group("billing").members == members
    assert member.values == [b"0", b"1", b"2"]
    assert "still connected" not in kafka_cluster.report()


@pytest.mark.parametrize("policy", ["latest", "error"])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_kept_member_that_was_behind_skips_to_the_new_records(kafka_cluster, policy, restarts):
    kafka_cluster.produce("orders", "unread", "unread", partition=0)
    settings = {"group.id": "billing", "auto.offset.reset": policy, "reconnect.backoff.ms": 10}
    with Consumer(kafka_cluster.client_settings() | settings) as consumer:
        consumer.commit(offsets=[TopicPartition("orders", 0, 0)], asynchronous=False)
        kafka_cluster.reset(keep_groups=["billing"])
        assert kafka_cluster.group("billing").offsets == {("orders", 0): 2, ("orders", 1): 0}
        if restarts:
            kafka_cluster.faults.kill_broker()
            kafka_cluster.faults.start_broker()
        kafka_cluster.produce("orders", "new", partition=0)
        consumer.assign([TopicPartition("orders", 0, 1)])  # Where it was before the reset.
        message = consumer.poll(PATIENCE)
        assert (message.offset(), message.value()) == (2, b"new")


def test_an_open_transaction_does_not_hold_back_the_next_records(kafka_cluster, clients):
    member = clients.member("orders", isolation_level="read_committed")
    kafka_cluster.wait_for_group("billing", 1)
    producer = clients.producer(transactional_id="left open")
    producer.init_transactions()
    producer.begin_transaction()
    assert producer.send("orders", "old", partition=0) == [None]
    kafka_cluster.reset(keep_groups="billing")
    kafka_cluster.produce("orders", "new", partition=0)
    member.wait(lambda: member.values)
    assert member.values == values(kafka_cluster.records("orders")) == [b"new"]


def test_other_groups_of_a_kept_topic_go(kafka_cluster, clients):
    clients.member("orders")
    others = [clients.member("orders", "audit"), clients.share_member("orders", "workers")]
    for group in ("billing", "audit", "workers"):
        kafka_cluster.wait_for_group(group, 1)
    for each in others:
        each.close()
    kafka_cluster.reset(keep_groups=["billing"])
    assert kafka_cluster.groups() == ["billing"]


@pytest.mark.parametrize("protocol", [*PROTOCOLS, "share"])
def test_the_report_names_a_deleted_group_until_its_member_closes(kafka_cluster, clients, protocol):
    assert clients.producer().send("orders", "keeps a connection open") == [None]
    if protocol == "share":
        member = clients.share_member("orders")
    else:
        member = clients.member("orders", protocol=protocol)
    kafka_cluster.wait_for_group("billing", 1)
    for _ in range(2):
        kafka_cluster.reset()
        if protocol == "share":
            member.wait(lambda: "group deleted" in member.events)
        report = kafka_cluster.report()
        assert "a member of 'billing' is still connected" in report
        assert "kafka_keep_groups" in report
    member.close()
    deadline = time.monotonic() + PATIENCE
    while "still connected" in kafka_cluster.report():
        assert time.monotonic() < deadline
        time.sleep(0.01)
