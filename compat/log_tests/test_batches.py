"""What a broker makes of a produced batch: its refusals, and a topic's compression.type."""

import pytest
from confluent_kafka import Consumer, TopicPartition
from harness.admin import create_topic
from harness.batches import now_ms, send_batch, store_batch, stored_batches, stored_records
from klamm.protocol.errors import ErrorCode
from klamm.protocol.records import CONTROL, Codec, Record, build_batch, read_header, seal
from msgspec.structs import replace

RECORDS = [Record(b"a", b"one" * 50_000, (("h", b"v"),)), Record(b"b", None)]


def with_header(batch, **fields):
    batch = bytearray(batch)
    seal(batch, replace(read_header(batch), **fields))
    return batch


def test_bad_batches_are_refused_and_store_nothing(broker, wire):
    topic = create_topic(broker, configs={"cleanup.policy": "compact"})
    good = build_batch(RECORDS, now_ms())
    refusals = {
        ErrorCode.INVALID_RECORD: [
            good[:-1],
            good * 2,
            with_header(good, magic=1),
            with_header(good, base_offset=1),
            with_header(good, last_offset_delta=2),
            with_header(good, count=3, last_offset_delta=2),
            with_header(good, count=1, last_offset_delta=0),
            with_header(good, attributes=CONTROL),
            with_header(good, producer_id=4, producer_epoch=0),
            build_batch([Record(None, b"no key")], now_ms()),
        ],
        ErrorCode.CORRUPT_MESSAGE: [good[:-1] + b"\1", with_header(good, magic=3)],
        ErrorCode.MESSAGE_TOO_LARGE: [build_batch(RECORDS * 8, now_ms())],
        ErrorCode.INVALID_TIMESTAMP: [build_batch(RECORDS, now_ms() + 7_200_000)],
    }
    for code, batches in refusals.items():
        assert [send_batch(wire, topic, each).error_code for each in batches] == [code] * len(
            batches
        )
    assert stored_records(wire, topic) == []


@pytest.mark.parametrize("name", ["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"])
def test_a_topics_compression_type(broker, wire, group, name):
    topic = create_topic(broker, configs={"compression.type": name})
    for codec in Codec:
        store_batch(wire, topic, build_batch(RECORDS, now_ms(), codec=codec))
    target = Codec.__members__.get(name.upper(), Codec.NONE)
    expected = list(Codec) if name == "producer" else [target] * len(Codec)
    assert [header.codec for header, _ in stored_batches(wire, topic)] == expected

    with Consumer({"bootstrap.servers": broker.bootstrap, "group.id": group}) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        messages = consumer.consume(len(RECORDS) * len(Codec), timeout=60)
    assert [message.value() for message in messages] == [r.value for r in RECORDS] * len(Codec)
