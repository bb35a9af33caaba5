import itertools

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from harness.admin import create_topic
from harness.batches import now_ms, store_batch, stored_batches, stored_records
from harness.names import unique
from harness.waiting import wait_until
from klamm.protocol.records import Codec, Record, build_batch

EAGER = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
TICK = b"tick"


def compact_until(wire, topic, condition):
    """Keeps closing the active segment, which no cleaner touches."""

    def tick():
        store_batch(wire, topic, build_batch([Record(TICK, b"")], now_ms()))
        return condition()

    return wait_until(tick, "compaction", interval=0.1)


def contents(wire, topic):
    return [(r.offset, r.key, r.value) for r in stored_records(wire, topic) if r.key != TICK]


def consumed(broker, topic):
    settings = {"group.id": unique("group"), "enable.partition.eof": True, "check.crcs": True}
    with Consumer({"bootstrap.servers": broker.bootstrap, **settings}) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        messages = []
        while not (message := consumer.poll(60)).error():
            messages.append((message.offset(), message.key(), message.value()))
        assert message.error().code() == KafkaError._PARTITION_EOF
    return [message for message in messages if message[1] != TICK]


def test_the_latest_record_of_each_key_stays_in_every_codec(broker, wire):
    topic = create_topic(broker, configs=EAGER)
    started, expected = now_ms(), []
    for codec in Codec:
        key = codec.name.encode()
        records = [Record(key, b"old"), Record(key, b"new", (("h", b"v"),)), Record(b"k", b"old")]
        offset = store_batch(wire, topic, build_batch(records, started, codec=codec))
        expected.append((offset + 1, key, b"new"))
    expected.append(
        (store_batch(wire, topic, build_batch([Record(b"k", b"")], started)), b"k", b"")
    )

    compact_until(wire, topic, lambda: contents(wire, topic) == expected)

    assert consumed(broker, topic) == expected
    for codec, (header, (record,)) in zip(Codec, stored_batches(wire, topic), strict=False):
        assert (header.codec, header.base_offset, header.last_offset_delta) == (codec, 3 * codec, 2)
        assert (record.timestamp, record.headers) == (started, (("h", b"v"),))


@pytest.mark.parametrize("retention", [0, 3_600_000])
def test_a_tombstone_stays_until_its_horizon(broker, wire, retention):
    topic = create_topic(broker, configs=EAGER | {"delete.retention.ms": retention})
    started = now_ms()
    store_batch(wire, topic, build_batch([Record(b"k", b"v"), Record(b"k", None)], started))
    left = [(1, b"k", None)] if retention else []

    compact_until(wire, topic, lambda: contents(wire, topic) == left)

    assert consumed(broker, topic) == left
    if retention:
        header, (tombstone,) = stored_batches(wire, topic)[0]
        assert started <= header.delete_horizon - retention <= now_ms()
        assert tombstone.timestamp == started


def test_aborted_records_go_and_supersede_nothing(broker, wire):
    topic = create_topic(broker, configs=EAGER)
    settings = {"bootstrap.servers": broker.bootstrap, "transactional.id": unique("writer")}
    with Producer(settings) as producer:
        producer.init_transactions(60)
        for value, commit in [(b"first", True), (b"second", True), (b"aborted", False)]:
            producer.begin_transaction()
            producer.produce(topic, value, b"k")
            producer.flush(60)
            (producer.commit_transaction if commit else producer.abort_transaction)(60)

    compact_until(
        wire, topic, lambda: [value for *_, value in contents(wire, topic)] == [b"second"]
    )

    assert consumed(broker, topic) == contents(wire, topic)


def test_a_live_producers_last_batch_stays_empty(broker, wire):
    topic = create_topic(broker, configs=EAGER)
    with Producer({"bootstrap.servers": broker.bootstrap, "enable.idempotence": True}) as producer:
        for number in range(2):
            producer.produce(topic, b"%d" % number, b"k")
            producer.flush(60)
        store_batch(wire, topic, build_batch([Record(b"k", b"other")], now_ms()))

        compact_until(wire, topic, lambda: contents(wire, topic) == [(2, b"k", b"other")])

        headers = (header for header, _ in stored_batches(wire, topic))
        (own,) = itertools.filterfalse(lambda header: header.producer_id < 0, headers)
        assert (own.base_offset, own.base_sequence, own.count) == (1, 1, 0)
    assert consumed(broker, topic) == [(2, b"k", b"other")]
