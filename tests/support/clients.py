"""The Python clients behind one interface, to write records and to read them back.

`write(bootstrap, targets, messages)` sends the messages to each target, and waits for the answers.
`read(bootstrap, targets, count)` returns the first `count` messages of each target.
"""

import asyncio
from collections import defaultdict
from typing import NamedTuple

import aiokafka
import confluent_kafka
import kafka

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")  # in the order of their ids
CREATE_TIME, LOG_APPEND_TIME = 0, 1
PATIENCE = 60


class Target(NamedTuple):
    topic: str
    partition: int
    codec: str = "none"


class Message(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]
    timestamp: int
    timestamp_type: int = CREATE_TIME
    offset: int = 0


def sample_messages(now):
    """Null and ordinary keys and values, with timestamps out of order and a repeated header."""
    # Clients skip compression that does not pay, so every record carries something that it shrinks.
    headers = [("trace", b"ab" * 200), ("empty", b""), ("trace", b"again")]
    pairs = [(b"key", b"value"), (None, b"no key"), (b"no value", None), (b"big", b"xyz" * 30_000)]
    pairs += [(b"key-%d" % number, b"value-%d" % number) for number in range(20)]
    return [
        Message(key, value, headers, now + offset * 7 % 10, offset=offset)
        for offset, (key, value) in enumerate(pairs)
    ]


def gather(targets, count, poll):
    """Calls `poll` for (topic, partition, message) triples until every target has `count`."""
    found = defaultdict(list)
    while any(len(found[target[:2]]) < count for target in targets):
        triples = poll()
        assert triples, f"nothing more came; counts so far: {[*map(len, found.values())]}"
        for topic, partition, message in triples:
            found[topic, partition].append(message)
    return {target: found[target[:2]] for target in targets}


def _arguments(target, message):
    """Those of `send` in kafka-python and aiokafka."""
    return {
        "topic": target.topic,
        "partition": target.partition,
        "key": message.key,
        "value": message.value,
        "headers": message.headers,
        "timestamp_ms": message.timestamp,
    }


def _triples(polled):
    return [
        (
            r.topic,
            r.partition,
            Message(r.key, r.value, [*r.headers], r.timestamp, r.timestamp_type, r.offset),
        )
        for records in polled.values()
        for r in records
    ]


def _compression(target):
    return None if target.codec == "none" else target.codec


def read_committed(broker, topic, partitions):
    """All the values of each partition."""
    settings = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
    settings |= {"bootstrap.servers": broker.bootstrap_servers, "fetch.wait.max.ms": 10}
    values, unfinished = [[] for _ in range(partitions)], set(range(partitions))
    start = confluent_kafka.OFFSET_BEGINNING
    with confluent_kafka.Consumer(settings) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(topic, each, start) for each in unfinished])
        while unfinished:
            message = consumer.poll(PATIENCE)
            if message.error():
                assert message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF
                unfinished.discard(message.partition())
            else:
                values[message.partition()].append(message.value())
    return values


class Confluent:
    def write(self, bootstrap, targets, messages):
        errors = []
        for target in targets:
            settings = {
                "bootstrap.servers": bootstrap,
                "compression.type": target.codec,
                "on_delivery": lambda error, _: errors.append(error),
            }
            with confluent_kafka.Producer(settings) as producer:
                # Else it may look the topic up only at its next scan, a second later.
                producer.list_topics(target.topic, timeout=PATIENCE)
                for message in messages:
                    arguments = _arguments(target, message)
                    producer.produce(timestamp=arguments.pop("timestamp_ms"), **arguments)
                producer.flush(PATIENCE)
        assert errors == [None] * len(targets) * len(messages)

    def read(self, bootstrap, targets, count):
        def poll():
            message = consumer.poll(PATIENCE)
            assert message is not None and message.error() is None, message and message.error()
            kind, timestamp = message.timestamp()
            fields = (message.key(), message.value(), message.headers() or [], timestamp)
            read = Message(*fields, kind - confluent_kafka.TIMESTAMP_CREATE_TIME, message.offset())
            return [(message.topic(), message.partition(), read)]

        settings = {"group.id": "unused", "enable.auto.commit": False, "check.crcs": True}
        settings |= {"bootstrap.servers": bootstrap, "fetch.wait.max.ms": 50}
        with confluent_kafka.Consumer(settings) as consumer:
            consumer.assign([confluent_kafka.TopicPartition(*each[:2], 0) for each in targets])
            return gather(targets, count, poll)


class KafkaPython:
    def write(self, bootstrap, targets, messages):
        for target in targets:
            producer = kafka.KafkaProducer(
                bootstrap_servers=bootstrap, compression_type=_compression(target)
            )
            try:
                for sent in [producer.send(**_arguments(target, each)) for each in messages]:
                    sent.get(PATIENCE)
            finally:
                producer.close()

    def read(self, bootstrap, targets, count):
        consumer = kafka.KafkaConsumer(bootstrap_servers=bootstrap, auto_offset_reset="earliest")
        try:
            consumer.assign([kafka.TopicPartition(*target[:2]) for target in targets])
            return gather(targets, count, lambda: _triples(consumer.poll(PATIENCE * 1000)))
        finally:
            consumer.close()


class Aiokafka:
    def write(self, bootstrap, targets, messages):
        async def write_to(target):
            async with aiokafka.AIOKafkaProducer(
                bootstrap_servers=bootstrap, compression_type=_compression(target)
            ) as producer:
                sent = [await producer.send(**_arguments(target, each)) for each in messages]
                await asyncio.gather(*sent)

        for target in targets:
            asyncio.run(write_to(target))

    def read(self, bootstrap, targets, count):
        async def start():
            consumer = aiokafka.AIOKafkaConsumer(
                bootstrap_servers=bootstrap, auto_offset_reset="earliest"
            )
            await consumer.start()
            consumer.assign([aiokafka.TopicPartition(*target[:2]) for target in targets])
            return consumer

        def poll():
            return _triples(runner.run(consumer.getmany(timeout_ms=PATIENCE * 1000)))

        with asyncio.Runner() as runner:
            consumer = runner.run(start())
            try:
                return gather(targets, count, poll)
            finally:
                runner.run(consumer.stop())


# The names avoid the word "kafka", which selects a broker in `pytest compat -k kafka`.
PYTHON_CLIENTS = {"confluent": Confluent(), "pure-python": KafkaPython(), "asyncio": Aiokafka()}
