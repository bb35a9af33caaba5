"""What a broker makes of a produced batch: its refusals, and a topic's compression.type."""

import pytest
from harness.reading import consume_all, stored_batches
from harness.requests import Topic, now
from klamm.protocol.errors import ErrorCode
from klamm.protocol.records import CONTROL, Codec, Record, build_batch, read_header, seal
from msgspec.structs import replace

RECORDS = [Record(b"a", b"one" * 50_000, (("h", b"v"),)), Record(b"b", None)]


def with_header(batch, **fields):
    batch = bytearray(batch)
    seal(batch, replace(read_header(batch), **fields))
    return batch


def test_bad_batches_are_refused_and_store_nothing(wire):
    topic = Topic.create(wire, configs={"cleanup.policy": "compact"})
    good = build_batch(RECORDS, now())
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
            build_batch([Record(None, b"no key")], now()),
        ],
        ErrorCode.CORRUPT_MESSAGE: [good[:-1] + b"\1", with_header(good, magic=3)],
        ErrorCode.UNKNOWN_SERVER_ERROR: [with_header(good, attributes=n) for n in range(1, 8)],
        ErrorCode.MESSAGE_TOO_LARGE: [build_batch(RECORDS * 8, now())],
        ErrorCode.INVALID_TIMESTAMP: [build_batch(RECORDS, now() + 7_200_000)],
    }
    for code, batches in refusals.items():
        assert [topic.produce(each).error_code for each in batches] == [code] * len(batches)
    assert topic.end() == 0


@pytest.mark.parametrize("name", ["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"])
def test_a_topics_compression_type(broker, wire, name):
    topic = Topic.create(wire, configs={"compression.type": name})
    for codec in Codec:
        topic.append(build_batch(RECORDS, now(), codec=codec))
    target = Codec.__members__.get(name.upper(), Codec.NONE)
    expected = list(Codec) if name == "producer" else [target] * len(Codec)
    assert [header.codec for header, _ in stored_batches(topic)] == expected
    assert [each[2] for each in consume_all(broker, topic.name)] == [
        r.value for r in RECORDS
    ] * len(Codec)
