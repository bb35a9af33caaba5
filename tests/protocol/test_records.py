"""Building and reading batches, held against kafka-python's own implementation."""

import pytest
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from klamm.protocol.errors import ErrorCode, KafkaError
from klamm.protocol.headers import EncodedHeaders, last_header
from klamm.protocol.records import (
    LOG_APPEND_TIME,
    Codec,
    Record,
    build_batch,
    build_marker,
    crc_matches,
    first_record_at_or_after,
    iter_batches,
    iter_records,
    read_header,
    read_marker,
    seal,
    stamp,
)

pytestmark = pytest.mark.usefixtures("form")

RECORDS = [
    Record(b"key", b"value", (("tr\u00e4ce", b"1"), ("null", None), ("", b"")), 5_000, 0),
    Record(None, b"", (), 1_000, 1),
    Record(b"", None, (), 1 << 50, 2),
    Record(b"large", bytes(range(256)) * 1200, (), 7_000, 3),
]
# kafka-python needs a further library for snappy; test_compression.py covers it.
SHARED_CODECS = [Codec.NONE, Codec.GZIP, Codec.LZ4, Codec.ZSTD]


@pytest.mark.parametrize("codec", Codec)
def test_records_round_trip(codec):
    assert list(iter_records(build_batch(RECORDS, 0, codec=codec))) == RECORDS


@pytest.mark.parametrize("codec", SHARED_CODECS)
def test_another_implementation_reads_our_batch(codec):
    batch = DefaultRecordBatch(bytes(build_batch(RECORDS, 0, codec=codec)))
    assert batch.validate_crc()
    assert [
        Record(r.key, r.value, tuple(r.headers), r.timestamp, r.offset) for r in batch
    ] == RECORDS


@pytest.mark.parametrize("codec", SHARED_CODECS)
def test_we_read_another_implementations_batch(codec):
    builder = DefaultRecordBatchBuilder(2, codec, True, 9, 3, 17, 1 << 20)
    for r in RECORDS:
        builder.append(r.offset, r.timestamp, r.key, r.value, list(r.headers))
    batch = builder.build()
    header = read_header(batch)
    assert (header.producer_id, header.producer_epoch, header.last_sequence) == (9, 3, 20)
    assert (header.codec, header.is_transactional, header.size) == (codec, True, len(batch))
    assert list(iter_records(batch)) == RECORDS


@pytest.mark.parametrize("count", [32, 33, 10_000])
def test_many_headers_are_built_only_when_asked_for(count):
    headers = (*[("same", b"%d" % n) for n in range(count - 2)], ("sam\u00e9", None), ("", b""))
    records = [Record(b"k", None, headers, 1, 0), Record(None, b"after", (), 2, 1)]
    read = list(iter_records(build_batch(records, 0)))
    assert read == records
    found = read[0].headers
    assert isinstance(found, EncodedHeaders) == (count > 32)
    assert (len(found), found[-1], found[1:3]) == (count, headers[-1], headers[1:3])
    for name in ("same", "sam\u00e9", "", "sane", "sam"):
        assert last_header(found, name) == dict(headers).get(name)


def test_a_malformed_header_among_many_is_refused_when_it_is_read():
    batch = build_batch([Record(None, None, [("a", b"b")] * 40)], 0)
    batch[-2] = 100  # The length of the last value.
    [record] = iter_records(batch)
    for read in (list, lambda headers: last_header(headers, "a")):
        with pytest.raises(KafkaError, match="impossible length"):
            read(record.headers)


def test_stamping_moves_the_offsets_and_keeps_the_crc():
    batch = build_batch(RECORDS, 0)
    stamp(batch, 100, 7)
    assert crc_matches(batch)
    assert (read_header(batch).leader_epoch, read_header(batch).last_offset) == (7, 103)
    assert [record.offset for record in iter_records(batch)] == [100, 101, 102, 103]


def test_sequences_wrap():
    assert read_header(build_batch(RECORDS, 0, base_sequence=2**31 - 2)).last_sequence == 1


@pytest.mark.parametrize("codec", Codec)
def test_time_look_up_finds_the_first_record_in_offset_order(codec):
    batch = build_batch(RECORDS, 0, codec=codec)
    stamp(batch, 100, 0)
    assert first_record_at_or_after(batch, 1_000) == (100, 5_000)
    assert first_record_at_or_after(batch, 5_001) == (102, 1 << 50)
    assert first_record_at_or_after(batch, (1 << 50) + 1) is None


def test_append_time_stands_for_every_record():
    batch = build_batch(RECORDS, 0)
    header = read_header(batch)
    header.attributes |= LOG_APPEND_TIME
    header.max_timestamp = 6_000
    seal(batch, header)
    assert {record.timestamp for record in iter_records(batch)} == {6_000}
    assert first_record_at_or_after(batch, 5_500) == (0, 6_000)


@pytest.mark.parametrize("commit", [True, False])
def test_markers_round_trip(commit):
    marker = build_marker(9, 3, commit, 12, 1_000)
    assert read_header(marker).is_control
    assert read_marker(marker) == (commit, 12)


def test_a_data_batch_is_no_marker():
    with pytest.raises(KafkaError):
        read_marker(build_batch(RECORDS, 0))


def test_iter_batches_ignores_a_cut_tail_and_refuses_a_bad_length():
    batch = build_batch(RECORDS[:1], 0)
    assert [view for _, view in iter_batches(batch * 2 + batch[:-1])] == [batch, batch]
    batch[8:12] = (-12).to_bytes(4, signed=True)
    with pytest.raises(KafkaError) as refusal:
        list(iter_batches(batch))
    assert refusal.value.code == ErrorCode.CORRUPT_MESSAGE
