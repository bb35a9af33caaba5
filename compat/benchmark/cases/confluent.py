"""confluent-kafka producing and consuming 100 B records, with its defaults."""

import time

from confluent_kafka import Consumer, Producer, TopicPartition
from harness.admin import admin_client, end_offsets

from ..clients import RECORD_SIZE, compare_client
from ..replay import payload

RECORDS = 300_000


def run(bench):
    compare_client(bench, "confluent-kafka", bench.scaled(RECORDS), produce, consume)


def produce(cluster, topic, records):
    value = payload(RECORD_SIZE)
    settings = {"bootstrap.servers": cluster.bootstrap, "queue.buffering.max.messages": records}
    with Producer(settings) as producer:
        producer.list_topics(topic, timeout=60)
        started = time.perf_counter()
        for _ in range(records):
            producer.produce(topic, value)
        assert producer.flush(120) == 0
        seconds = time.perf_counter() - started
    with admin_client(cluster) as admin:
        assert end_offsets(admin, topic) == [records]
    return seconds


def consume(cluster, topic, records):
    settings = {
        "bootstrap.servers": cluster.bootstrap,
        "group.id": topic,
        "enable.auto.commit": False,
        # By default a full queue stops fetching for a second, which would be all that is measured.
        "fetch.queue.backoff.ms": 1,
    }
    with Consumer(settings) as consumer:
        consumer.list_topics(topic, timeout=60)
        started = time.perf_counter()
        consumer.assign([TopicPartition(topic, 0, 0)])
        received = 0
        while received < records:
            messages = consumer.consume(min(1000, records - received), timeout=60)
            received += len(messages)
            assert messages[-1].offset() == received - 1
        return time.perf_counter() - started
