"""Where Produce, sequences and compression are easy to get wrong."""

import gzip
import struct
import zlib

import cramjam
import lz4.frame
import zstandard
from harness.requests import Topic, batch, describe, new_producer_id, now, records, values
from klamm.protocol.compression import Codec
from klamm.protocol.errors import ErrorCode as E
from klamm.protocol.records import CONTROL, Record, build_batch, read_header

from ..messages import apis
from ..steps import altered, await_each, new_topic, versions
from . import case

HOUR = 3_600_000


@case
def acks_0_gets_no_reply_and_an_error_closes_the_connection(twin):
    topic = new_topic(twin)
    twin.call(apis.Produce, topic.produce_request({0: batch(b"quiet")}, acks=0))
    twin.call(apis.Produce, topic.produce_request({7: batch(b"lost")}, acks=0))
    assert values(topic.fetch(0)) == [b"quiet"]


@case
def produce_creates_no_topic(twin):
    missing = Topic(twin, twin.name("missing"), b"an unknown topic")
    for version in versions(twin, apis.Produce, since=3):
        expected = E.UNKNOWN_TOPIC_ID if version >= 13 else E.UNKNOWN_TOPIC_OR_PARTITION
        assert missing.produce(batch(b"x"), version).error_code == expected
    assert describe(twin, missing.name).error_code


@case
def a_partition_takes_exactly_one_batch_of_the_present_format(twin):
    topic, good = new_topic(twin), bytes(batch(b"x"))
    for data in (b"", good * 2, good[:-1], altered(good, magic=1)):
        assert topic.produce(data).error_code == E.INVALID_RECORD
    assert topic.end() == 0


@case
def zstd_needs_version_7(twin):
    topic, data = new_topic(twin), batch(b"x", codec=Codec.ZSTD)
    assert topic.produce(data, 6).error_code == E.UNSUPPORTED_COMPRESSION_TYPE
    topic.append(data, 7)


@case
def a_wrong_checksum_is_corrupt(twin):
    assert new_topic(twin).produce(batch(b"x")[:-1] + b"\1").error_code == E.CORRUPT_MESSAGE


@case
def the_size_limit_counts_the_batch_as_sent(twin):
    topic = new_topic(twin)
    spare = 1_048_588 - (len(batch(bytes(1_000_000))) - 1_000_000)
    topic.append(batch(bytes(spare)))
    assert topic.produce(batch(bytes(spare + 1))).error_code == E.MESSAGE_TOO_LARGE
    topic.append(batch(bytes(2 * spare), codec=Codec.GZIP))


@case
def a_header_that_only_a_broker_may_write_is_invalid(twin):
    topic, good = new_topic(twin), batch(b"a", b"b")
    for fields in (
        {"base_offset": 1},
        {"last_offset_delta": 2},
        {"count": 3},
        {"attributes": CONTROL},
        {"producer_id": 1 << 41, "producer_epoch": 0},
    ):
        assert topic.produce(altered(good, **fields)).error_code == E.INVALID_RECORD


@case
def a_compacted_topic_needs_keys(twin):
    topic = new_topic(twin, configs={"cleanup.policy": "compact"})
    for codec in (Codec.NONE, Codec.LZ4):
        data = build_batch([Record(b"k", b"a"), Record(None, b"b")], now(), codec=codec)
        assert topic.produce(data).error_code == E.INVALID_RECORD


@case
def the_broker_works_out_the_max_timestamp(twin):
    topic = new_topic(twin)
    written = [Record(None, b"x", timestamp=each) for each in (2000, 3000, 1000)]
    for codec in Codec:
        offset = topic.append(altered(build_batch(written, 0, codec=codec), max_timestamp=-1))
        assert read_header(topic.fetch(offset).records).max_timestamp == 3000


@case
def append_time_changes_only_the_header(twin):
    topic = new_topic(twin, configs={"message.timestamp.type": "LogAppendTime"})
    for codec in (Codec.NONE, Codec.GZIP):
        offset = topic.append(build_batch([Record(None, b"x")] * 2, 1000, codec=codec))
        assert read_header(topic.fetch(offset).records).base_timestamp == 1000


@case
def a_time_far_ahead_is_refused_since_kafka_4_and_a_missing_one_passes(twin):
    topic = new_topic(twin)
    refused = topic.produce(build_batch([Record(None, b"x")], now() + 2 * HOUR)).error_code
    assert refused == (E.INVALID_TIMESTAMP if twin.pair.release == "4.4" else E.NONE)
    topic.append(build_batch([Record(None, b"x")], now() + HOUR // 2))
    topic.append(build_batch([Record(None, b"x")], -1))
    topic.fetch(0)


def _writer(twin):
    topic, producer = new_topic(twin), new_producer_id(twin)

    def write(sequence, epoch=0, count=1):
        options = {"producer_id": producer, "producer_epoch": epoch, "base_sequence": sequence}
        return topic.produce(batch(*[b"x"] * count, **options))

    return write


@case
def a_retry_of_the_last_five_batches_gets_its_first_offset(twin):
    write = _writer(twin)
    for sequence in range(7):
        write(sequence)
    assert [write(sequence).base_offset for sequence in range(7)] == [-1, -1, 2, 3, 4, 5, 6]
    assert write(5, count=2).error_code == E.OUT_OF_ORDER_SEQUENCE_NUMBER


@case
def sequences_have_no_gaps_and_restart_with_each_epoch(twin):
    write = _writer(twin)
    assert not write(0).error_code
    assert write(2).error_code == write(1, epoch=1).error_code == E.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert not write(0, epoch=1).error_code
    assert write(1).error_code == E.INVALID_PRODUCER_EPOCH


@case
def an_unknown_producer_starts_anywhere_and_sequences_wrap(twin):
    topic, producer = new_topic(twin), new_producer_id(twin)
    topic.produce(batch(b"x", producer_id=new_producer_id(twin), producer_epoch=0, base_sequence=5))
    topic.append(batch(b"so that the log is not new"))
    for sequence in (2**31 - 2, 2**31 - 1, 0):
        topic.append(batch(b"x", producer_id=producer, producer_epoch=0, base_sequence=sequence))


@case
def min_insync_replicas_above_the_replicas(twin):
    topic = new_topic(twin, configs={"min.insync.replicas": 2})
    topic.produce(batch(b"all"))
    topic.append(batch(b"one"), acks=1)
    topic.fetch(0)


@case
def clients_cannot_write_to_an_internal_topic(twin):
    offsets = Topic(twin, "__consumer_offsets", describe(twin, "__consumer_offsets").topic_id)
    assert offsets.produce(batch(b"x")).error_code == E.INVALID_TOPIC_EXCEPTION


def _framed(twin, codec, *packers):
    """Produces one batch in each framing, and reads them back."""
    topic, plain = new_topic(twin), batch(*[b"%d" % n * 9000 for n in range(20)])
    codes = [
        topic.produce(altered(plain, bytes(pack(bytes(plain[61:]))), attributes=codec)).error_code
        for pack in packers
    ]
    assert len(records(topic.fetch(0))) == 20 * codes.count(E.NONE)
    return [code == E.NONE for code in codes]


@case
def snappy_comes_raw_or_in_javas_frames(twin):
    def xerial(data):
        blocks = (cramjam.snappy.compress_raw(half) for half in (data[:999], data[999:]))
        framed = b"".join(struct.pack(">i", len(each)) + bytes(each) for each in blocks)
        return b"\x82SNAPPY\0" + struct.pack(">ii", 1, 1) + framed

    assert _framed(twin, Codec.SNAPPY, cramjam.snappy.compress_raw, xerial) == [True, True]


@case
def lz4_blocks_must_be_independent(twin):
    packers = (lambda data, on=on: lz4.frame.compress(data, block_linked=on) for on in (0, 1))
    assert _framed(twin, Codec.LZ4, *packers) == [True, False]


@case
def zstd_needs_no_content_size(twin):
    assert _framed(twin, Codec.ZSTD, zstandard.ZstdCompressor(write_content_size=False).compress)[0]


@case
def gzip_has_its_own_wrapper(twin):
    assert _framed(twin, Codec.GZIP, gzip.compress, zlib.compress) == [True, False]


@case
def a_topic_recompresses_into_what_java_reads(twin):
    for name in ("snappy", "lz4"):
        topic = new_topic(twin, configs={"compression.type": name}, label=name)
        topic.append(batch(*[b"%d" % n * 9000 for n in range(20)]))

        def is_framed(aside, topic=topic, name=name):
            request = Topic(aside.wire, topic.name).fetch_request({0: 0})
            body = aside.wire.call(apis.Fetch, request, 12).responses[0].partitions[0].records[61:]
            if name == "snappy":
                return body[:8] == b"\x82SNAPPY\0"
            return not lz4.frame.get_frame_info(bytes(body))["block_linked"]

        await_each(twin, is_framed, "Java's framing")
        topic.fetch(0)
