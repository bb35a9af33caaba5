"""Kills a broker again and again under an idempotent producer of librdkafka."""

import threading
from random import Random

import pytest
from confluent_kafka import Producer
from harness.admin import create_topic
from harness.segments import stored_headers
from harness.waiting import wait_until
from support.clients import Confluent, Target

KILLS = 50
PADDING = b" " * 200


@pytest.mark.only("klamm")
def test_fifty_kills_lose_and_duplicate_nothing(start_cluster):
    broker = start_cluster(1, {"replica.high.watermark.checkpoint.interval.ms": 20})
    topic = create_topic(broker, configs={"internal.segment.bytes": 50_000})
    acknowledged, stopping, random = [], threading.Event(), Random(0)
    settings = {
        "bootstrap.servers": broker.bootstrap,
        "enable.idempotence": True,
        "batch.num.messages": 10,
        "linger.ms": 0,
        "reconnect.backoff.ms": 10,
        "reconnect.backoff.max.ms": 20,
        "retry.backoff.ms": 10,
        "retry.backoff.max.ms": 20,
        "log_level": 0,
        "on_delivery": lambda error, message: acknowledged.append(error or message.value()),
    }
    sent = []

    def keep_sending():
        with Producer(settings) as producer:
            while not stopping.is_set():
                # Enough to keep five requests in flight whenever the kill comes.
                while len(sent) - len(acknowledged) < 100:
                    sent.append(b"%d" % len(sent) + PADDING)
                    producer.produce(topic, sent[-1])
                producer.poll(0.01)
            producer.flush(120)

    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        for _ in range(KILLS):
            enough = len(acknowledged) + random.randint(101, 1000)
            wait_until(lambda n=enough: len(acknowledged) >= n, "more records", interval=0.001)
            broker.restart(kill=True)
    finally:
        stopping.set()
        sender.join()

    assert acknowledged == sent
    [messages] = Confluent().read(broker.bootstrap, [Target(topic, 0)], len(sent)).values()
    assert [message.value for message in messages] == sent
    headers = stored_headers(broker.node(), topic)
    assert headers[-1].last_offset == len(sent) - 1
    assert len({(each.producer_id, each.producer_epoch) for each in headers}) == 1
    assert len({each.leader_epoch for each in headers}) >= KILLS
