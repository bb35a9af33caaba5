"""What Produce accepts, what it changes in a batch, and what it refuses without storing."""

import secrets

import pytest
from harness.names import unique
from harness.requests import Topic, batch, describe, each_version, now, records, values
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import (
    HEADER_SIZE,
    Codec,
    Record,
    build_batch,
    crc_matches,
    read_header,
    seal,
)

HOUR = 3_600_000


def versions(**bounds):
    return each_version(PRODUCE, **{"since": 3} | bounds)


def altered(data, **fields):
    """The batch with other header fields, and a CRC that is right."""
    header = read_header(data)
    for name, value in fields.items():
        setattr(header, name, value)
    seal(data, header)
    return data


def with_body(body, **fields):
    return altered(batch(b"a")[:HEADER_SIZE] + body, **fields)


@pytest.mark.parametrize("acks", [1, -1])
def test_accepted_batches_get_consecutive_offsets(log, acks):
    for number, version in enumerate(versions()):
        result = log.produce(batch(b"a", b"b"), version, acks=acks)
        assert (result.error_code, result.base_offset) == (ErrorCode.NONE, 2 * number)
        assert (result.log_append_time_ms, result.record_errors) == (-1, [])
        assert result.log_start_offset == (0 if version >= 5 else -1)


def test_acks_0_gets_no_response(wire, log):
    for count, version in enumerate(versions(), 1):
        wire.send(PRODUCE, log.produce_request({0: batch(b"a")}, acks=0), version)
        # Each call checks that the next frame answers it.
        wait_until(lambda count=count: log.end() == count, interval=0.005)


def test_an_error_under_acks_0_closes_the_connection(broker, log):
    for version in versions():
        for batches in ({1: batch(b"no such partition")}, {0: altered(batch(b"a"), count=2)}):
            with Wire(broker.node()) as wire:
                wire.send(PRODUCE, log.produce_request(batches, acks=0), version)
                assert wire.closes_without_reply()


def test_other_acks_are_refused(log):
    for version in versions():
        assert (
            log.produce(batch(b"a"), version, acks=2).error_code == ErrorCode.INVALID_REQUIRED_ACKS
        )
    assert log.end() == 0


@pytest.mark.only("kafka")
def test_kafka_advertises_the_versions_of_old_record_formats_and_does_not_serve_them(broker, log):
    for version in versions(since=0, until=2):
        with Wire(broker.node()) as wire:
            wire.send(PRODUCE, log.produce_request({0: batch(b"a")}), version)
            assert wire.closes_without_reply()
    assert log.end() == 0


def test_produce_creates_nothing(wire, log):
    absent = Topic(wire, unique("absent"), secrets.token_bytes(16))
    for version in versions():
        code = ErrorCode.UNKNOWN_TOPIC_ID if version >= 13 else ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        result = absent.produce(batch(b"a"), version)
        assert (result.error_code, result.base_offset) == (code, -1)
        for partition in (1, -1):
            result = log.produce(batch(b"a"), version, partition=partition)
            assert result.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert describe(wire, absent.name).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


INVALID, CORRUPT = ErrorCode.INVALID_RECORD, ErrorCode.CORRUPT_MESSAGE
RECORD = bytes(batch(b"a")[HEADER_SIZE:])
BAD_BATCHES = {
    "no batch": (lambda: b"", INVALID),
    "two batches": (lambda: batch(b"a") + batch(b"b"), INVALID),
    "cut short": (lambda: batch(b"abc")[:-1], INVALID),
    "magic 1": (lambda: altered(batch(b"a"), magic=1), INVALID),
    "wrong CRC": (lambda: batch(b"a").replace(b"\x02a\0", b"\x02b\0"), CORRUPT),
    "base offset": (lambda: altered(batch(b"a"), base_offset=5), INVALID),
    "count and delta disagree": (lambda: altered(batch(b"a"), last_offset_delta=1), INVALID),
    "no records": (lambda: with_body(b"", count=0, last_offset_delta=-1), INVALID),
    "fewer records": (lambda: with_body(RECORD, count=2, last_offset_delta=1), INVALID),
    "more records": (lambda: with_body(RECORD * 2), INVALID),
    "record too long": (lambda: with_body(b"\x7e" + RECORD[1:]), INVALID),
    "control batch": (lambda: batch(b"a", control=True), INVALID),
    "negative sequence": (lambda: batch(b"a", producer_id=1, producer_epoch=0), INVALID),
    "too large": (lambda: batch(bytes(1 << 20)), ErrorCode.MESSAGE_TOO_LARGE),
    "future": (
        lambda: build_batch([Record(None, b"a")], now() + 2 * HOUR),
        ErrorCode.INVALID_TIMESTAMP,
    ),
}


@pytest.mark.parametrize("name", BAD_BATCHES)
def test_a_bad_batch_is_refused_and_stores_nothing(log, name):
    make, code = BAD_BATCHES[name]
    for version in versions():
        result = log.produce(make(), version)
        assert (result.error_code, result.base_offset) == (code, -1)
    assert log.append(batch(b"good")) == 0


def test_a_bad_batch_does_not_hurt_the_rest_of_its_request(wire):
    topic = Topic.create(wire, partitions=3)
    request = topic.produce_request({0: batch(b"a"), 1: batch(b"a") * 2, 2: batch(b"c")})
    for version in versions():
        [answer] = wire.call(PRODUCE, request, version).responses
        codes = {each.index: each.error_code for each in answer.partition_responses}
        assert codes == {0: ErrorCode.NONE, 1: INVALID, 2: ErrorCode.NONE}
    assert [topic.end(partition) for partition in range(3)] == [11, 0, 11]


def test_zstd_needs_v7(log):
    for version in versions():
        code = ErrorCode.NONE if version >= 7 else ErrorCode.UNSUPPORTED_COMPRESSION_TYPE
        assert log.produce(batch(b"a", codec=Codec.ZSTD), version).error_code == code


def test_the_size_limit_counts_the_batch_as_sent(wire):
    exact = batch(bytes(1000))
    topic = Topic.create(wire, configs={"max.message.bytes": len(exact)})
    for version in versions():
        topic.append(exact, version)
        topic.append(batch(bytes(100_000), codec=Codec.GZIP), version)
        assert topic.produce(batch(bytes(1001)), version).error_code == ErrorCode.MESSAGE_TOO_LARGE


@pytest.mark.parametrize("codec", Codec)
def test_a_compacted_topic_needs_keys(wire, codec):
    topic = Topic.create(wire, configs={"cleanup.policy": "compact"})
    data = build_batch([Record(b"key", b"a"), Record(None, b"b")], now(), codec=codec)
    for version in versions(since=7):
        result = topic.produce(data, version)
        assert result.error_code == INVALID
        assert [each.batch_index for each in result.record_errors] == ([1] if version >= 8 else [])
    assert topic.end() == 0


@pytest.mark.parametrize("codec", Codec)
def test_the_broker_sets_the_max_timestamp_and_the_leader_epoch(log, codec):
    sent = [
        Record(b"", None, [("null", None)], timestamp=1000 + delta, offset=offset)
        for offset, delta in enumerate((5, 9, 0))
    ]
    log.append(altered(build_batch(sent, 0, codec=codec), max_timestamp=-1, leader_epoch=7))
    fetched = log.fetch(0)
    header = read_header(fetched.records)
    assert (header.max_timestamp, header.leader_epoch, header.codec) == (1009, 0, codec)
    assert crc_matches(fetched.records)
    assert [(r.key, r.value, [*r.headers], r.timestamp) for r in records(fetched)] == [
        (r.key, r.value, r.headers, r.timestamp) for r in sent
    ]


def test_append_time_changes_only_the_header(wire):
    topic = Topic.create(wire, configs={"message.timestamp.type": "LogAppendTime"})
    data = build_batch([Record(None, b"a", timestamp=1000)], 0)
    for version in versions():
        before = now()
        result = topic.produce(data, version)
        assert before <= result.log_append_time_ms <= now()
        stored = topic.fetch(result.base_offset).records
        header = read_header(stored)
        assert (header.attributes, header.base_timestamp) == (0x08, 1000)
        assert header.max_timestamp == result.log_append_time_ms
        assert crc_matches(stored) and stored[HEADER_SIZE:] == data[HEADER_SIZE:]


def test_old_missing_and_slightly_early_timestamps_pass(log):
    for timestamp in (0, -1, now() + HOUR // 2):
        offset = log.append(build_batch([Record(None, b"a")], timestamp))
        assert [record.timestamp for record in records(log.fetch(offset))] == [timestamp]


@pytest.mark.parametrize("name", ["uncompressed", "gzip", "snappy", "lz4", "zstd"])
def test_a_topic_with_its_own_codec_recompresses(wire, name):
    topic = Topic.create(wire, configs={"compression.type": name})
    for codec in Codec:
        fetched = topic.fetch(topic.append(batch(b"a", b"b", codec=codec)))
        assert read_header(fetched.records).codec == getattr(Codec, name.upper(), Codec.NONE)
        assert values(fetched) == [b"a", b"b"]


def test_min_insync_replicas_counts_no_more_than_the_replicas(wire):
    topic = Topic.create(wire, configs={"min.insync.replicas": 2})
    assert topic.append(batch(b"a"), acks=-1) == 0


def test_clients_cannot_write_to_an_internal_topic(wire, group):
    wire.call(FIND_COORDINATOR, FindCoordinatorRequest(key=group), 2)
    offsets = Topic.find(wire, "__consumer_offsets")
    assert describe(wire, offsets.name).is_internal
    for version in versions():
        result = offsets.produce(build_batch([Record(b"k", b"v")], now()), version)
        assert result.error_code == ErrorCode.INVALID_TOPIC_EXCEPTION
