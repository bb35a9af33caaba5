"""The client writes, and the witness reads."""

import re

from ..scene import eventually, expect, expect_records, numbered, record, refusal, values
from .registry import scenario


def varied(scene) -> list[dict]:
    an_hour_ago = record("")["timestamp"] - 3_600_000
    headers = [] if "headers" in scene.lacks else [("trace", "abc"), ("größe", "1")]
    return [
        record("plain"),
        record("no key", key=None),
        record(None, key="tombstone"),
        record("grüße, 世界", key="ключ"),
        record("with headers", headers=headers),
        record("late", timestamp=an_hour_ago),
        record("large " * 50_000),
        *numbered("small", 50),
    ]


@scenario("keys, headers, times")
def contents(scene):
    topic = scene.topic(partitions=3)
    producer = scene.client.producer(topic)
    for partition in range(3):
        sent = varied(scene)[partition:]
        offsets = producer.send(partition=partition, records=sent)
        expect(offsets, list(range(len(sent))), "acknowledged offsets")
        expect_records(scene.contents(topic, partition), sent)


@scenario("acks 0 and 1")
def fewer_acknowledgements(scene):
    topic, sent = scene.topic(), []
    for acks in (1, 0):
        batch = numbered(f"acks-{acks}", 20)
        scene.client.producer(topic, acks=acks).send(partition=0, records=batch)
        sent += batch
        eventually(lambda: values(scene.contents(topic)), values(sent), "the records")


@scenario("idempotent", "idempotence")
def idempotent(scene):
    topic, sent = scene.topic(), []
    producers = [scene.client.producer(topic, idempotent=True) for _ in range(2)]
    for turn in range(6):
        # Enough for several requests in flight.
        batch = numbered(f"{turn}{'x' * 500}", 100)
        offsets = producers[turn % 2].send(partition=0, records=batch)
        expect(offsets, list(range(len(sent), len(sent) + 100)), "acknowledged offsets")
        sent += batch
    expect_records(scene.contents(topic), sent)


@scenario("too large")
def too_large(scene):
    topic = scene.topic(configs={"max.message.bytes": "2000"})
    producer = scene.client.producer(topic)
    error = refusal(lambda: producer.send(partition=0, records=[record("x" * 5000)]), "5000 bytes")
    assert re.search("too.?large|larger than", error, re.IGNORECASE), error
    producer.send(partition=0, records=[record("fits")])
    expect(values(scene.contents(topic)), ["fits"], "the records")
