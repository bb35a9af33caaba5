import itertools

import pytest
from confluent_kafka import Producer
from harness.names import unique
from harness.reading import consume_all, stored_batches
from harness.requests import Topic, now
from harness.waiting import wait_until
from klamm.protocol.records import Codec, Record, build_batch

EAGER = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
TICK = b"tick"


def compact_until(topic, condition):
    """Keeps closing the active segment, which no cleaner touches."""

    def tick():
        topic.append(build_batch([Record(TICK, b"")], now()))
        return condition()

    return wait_until(tick, "compaction", interval=0.1)


def contents(topic):
    data = (records for header, records in stored_batches(topic) if not header.is_control)
    return [(r.offset, r.key, r.value) for r in itertools.chain(*data) if r.key != TICK]


def consumed(broker, topic):
    return [each[:3] for each in consume_all(broker, topic.name) if each[1] != TICK]


def test_the_latest_record_of_each_key_stays_in_every_codec(broker, wire):
    topic = Topic.create(wire, configs=EAGER)
    started, expected = now(), []
    for codec in Codec:
        key = codec.name.encode()
        records = [Record(key, b"old"), Record(key, b"new", (("h", b"v"),)), Record(b"k", b"old")]
        offset = topic.append(build_batch(records, started, codec=codec))
        expected.append((offset + 1, key, b"new"))
    expected.append((topic.append(build_batch([Record(b"k", b"")], started)), b"k", b""))

    compact_until(topic, lambda: contents(topic) == expected)

    assert consumed(broker, topic) == expected
    for codec, (header, (record,)) in zip(Codec, stored_batches(topic), strict=False):
        assert (header.codec, header.base_offset, header.last_offset_delta) == (codec, 3 * codec, 2)
        assert (record.timestamp, record.headers) == (started, (("h", b"v"),))


@pytest.mark.parametrize("retention", [0, 3_600_000])
def test_a_tombstone_stays_until_its_horizon(broker, wire, retention):
    topic = Topic.create(wire, configs=EAGER | {"delete.retention.ms": retention})
    started = now()
    topic.append(build_batch([Record(b"k", b"v"), Record(b"k", None)], started))
    left = [(1, b"k", None)] if retention else []

    compact_until(topic, lambda: contents(topic) == left)

    assert consumed(broker, topic) == left
    if retention:
        header, (tombstone,) = stored_batches(topic)[0]
        assert started <= header.delete_horizon - retention <= now()
        assert tombstone.timestamp == started


def test_aborted_records_go_and_supersede_nothing(broker, wire):
    topic = Topic.create(wire, configs=EAGER)
    settings = {"bootstrap.servers": broker.bootstrap, "transactional.id": unique("writer")}
    with Producer(settings) as producer:
        producer.init_transactions(60)
        for value, commit in [(b"first", True), (b"second", True), (b"aborted", False)]:
            producer.begin_transaction()
            producer.produce(topic.name, value, b"k")
            producer.flush(60)
            (producer.commit_transaction if commit else producer.abort_transaction)(60)

    compact_until(topic, lambda: [value for *_, value in contents(topic)] == [b"second"])

    assert consumed(broker, topic) == contents(topic)


def test_a_live_producers_last_batch_stays_empty(broker, wire):
    topic = Topic.create(wire, configs=EAGER)
    with Producer({"bootstrap.servers": broker.bootstrap, "enable.idempotence": True}) as producer:
        for number in range(2):
            producer.produce(topic.name, b"%d" % number, b"k")
            producer.flush(60)
        topic.append(build_batch([Record(b"k", b"other")], now()))

        compact_until(topic, lambda: contents(topic) == [(2, b"k", b"other")])

        headers = (header for header, _ in stored_batches(topic))
        (own,) = itertools.filterfalse(lambda header: header.producer_id < 0, headers)
        assert (own.base_offset, own.base_sequence, own.count) == (1, 1, 0)
    assert consumed(broker, topic) == [(2, b"k", b"other")]
