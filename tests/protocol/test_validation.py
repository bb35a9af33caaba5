import random
import tracemalloc

import pytest
from klamm.broker.config import Settings
from klamm.protocol import walk
from klamm.protocol.compression import MAX_EXPANDED_BYTES, compress
from klamm.protocol.errors import ErrorCode, KafkaError
from klamm.protocol.records import (
    CONTROL,
    DELETE_HORIZON,
    HEADER_SIZE,
    LOG_APPEND_TIME,
    Codec,
    Record,
    assemble,
    build_batch,
    crc_matches,
    iter_records,
    read_header,
    seal,
)
from msgspec.structs import replace
from support.forms import interpreted

NOW = 1_800_000_000_000
HOUR = 3_600_000
RECORDS = [
    Record(b"a", b"one", (("h", b"v"), ("null", None)), NOW - 5, 0),
    Record(b"b", None, (), NOW + 5, 1),
    Record(b"c", b"x" * 200, (), NOW, 2),
]
GOOD = bytes(build_batch(RECORDS, NOW))
SETTINGS = Settings.parse({})


def rules_of(settings):
    return SETTINGS.topic({key.replace("_", "."): str(value) for key, value in settings.items()})


@pytest.fixture
def validate(form):
    def run(batch, version=9, **settings):
        rules = rules_of(settings)
        result, header = form.validate(memoryview(bytearray(batch)), rules, NOW, version)
        assert crc_matches(result)
        assert header == read_header(result)
        assert header.size == len(result)
        return result

    return run


@pytest.fixture
def refusal(validate):
    def run(batch, **settings):
        with pytest.raises(KafkaError) as caught:
            validate(batch, **settings)
        return caught.value

    return run


def with_header(batch=GOOD, **fields):
    batch = bytearray(batch)
    seal(batch, replace(read_header(batch), **fields))
    return batch


def with_body(body, count=1, codec=Codec.NONE):
    header = replace(read_header(GOOD), count=count, last_offset_delta=count - 1, attributes=codec)
    return assemble(header, body)


@pytest.mark.parametrize("codec", Codec)
def test_a_good_batch_passes_unchanged(validate, codec):
    batch = build_batch([*RECORDS, Record(None, b"y" * 400_000), *RECORDS], NOW, codec=codec)
    assert validate(batch) == batch


BAD = {
    "nothing": (b"", "INVALID_RECORD"),
    "cut short": (GOOD[:-1], "INVALID_RECORD"),
    "two batches": (GOOD * 2, "INVALID_RECORD"),
    "tiny length": (GOOD[:8] + (13).to_bytes(4) + GOOD[12:], "CORRUPT_MESSAGE"),
    "length inside the header": (GOOD[:8] + (30).to_bytes(4) + GOOD[12:42], "CORRUPT_MESSAGE"),
    "old magic": (with_header(magic=1), "INVALID_RECORD"),
    "unknown magic": (with_header(magic=3), "CORRUPT_MESSAGE"),
    "bad crc": (GOOD[:-1] + b"\1", "CORRUPT_MESSAGE"),
    "base offset": (with_header(base_offset=1), "INVALID_RECORD"),
    "count against offsets": (with_header(last_offset_delta=3), "INVALID_RECORD"),
    "no records": (with_body(b"", count=0), "INVALID_RECORD"),
    "fewer than counted": (with_header(count=4, last_offset_delta=3), "INVALID_RECORD"),
    "more than counted": (with_header(count=2, last_offset_delta=1), "INVALID_RECORD"),
    "control": (with_header(attributes=CONTROL), "INVALID_RECORD"),
    "no sequence": (with_header(producer_id=4), "INVALID_RECORD"),
    "unknown codec": (with_header(attributes=6), "UNKNOWN_SERVER_ERROR"),
    "not compressed": (with_header(attributes=Codec.GZIP), "UNKNOWN_SERVER_ERROR"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_batch_gets_kafkas_code(refusal, fault):
    batch, code = BAD[fault]
    assert refusal(batch).code.name == code


@pytest.mark.parametrize("codec", [Codec.NONE, Codec.LZ4])
@pytest.mark.parametrize(
    "record",
    [
        "0a 00 00 00 01 01 00",  # length too short
        "0e 00 00 00 01 01 00",  # length too long
        "0c 00 00 00 03 01 00",  # key length -2
        "0c 00 00 00 01 7e 00",  # value runs past the record
        "0c 00 00 00 01 01 01",  # header count -1
        "0c 00 00 00 01 01 feffffff0f",  # 2**31 - 1 headers
        "10 00 00 00 01 01 02 01 01",  # null header key
        "16 00 00 808080808000 01 01 00",  # six-byte varint
        "14 00 00 8080808010 01 01 00",  # varint of 33 bits
        "1e 00 80808080808080808002 00 01 01 00",  # varlong of 65 bits
        "feffffff0f 00 00 00 01 f0ffffff07",  # a gigabyte declared
    ],
)
def test_a_malformed_record_under_a_good_crc_is_refused(refusal, record, codec):
    assert refusal(with_body(bytes.fromhex(record), codec=codec)).code == ErrorCode.INVALID_RECORD


def test_a_cut_second_batch_is_dropped(validate):
    assert validate(GOOD + GOOD[:30]) == GOOD


def test_zstd_needs_version_7(validate, refusal):
    batch = build_batch(RECORDS, NOW, codec=Codec.ZSTD)
    assert validate(batch, version=7) == batch
    assert refusal(batch, version=6).code == ErrorCode.UNSUPPORTED_COMPRESSION_TYPE


def test_the_size_limit_holds_as_sent_and_as_stored(validate, refusal):
    assert validate(GOOD, max_message_bytes=len(GOOD)) == GOOD
    assert refusal(GOOD, max_message_bytes=len(GOOD) - 1).code == ErrorCode.MESSAGE_TOO_LARGE
    small = build_batch(RECORDS, NOW, codec=Codec.GZIP)
    error = refusal(small, max_message_bytes=len(small), compression_type="uncompressed")
    assert error.code == ErrorCode.MESSAGE_TOO_LARGE


def test_the_decompressed_limit_is_on_each_record_of_a_compressed_batch(validate, refusal):
    batch = build_batch(RECORDS, NOW, codec=Codec.GZIP)
    assert validate(batch, max_decompressed_message_bytes=220) == batch
    assert refusal(batch, max_decompressed_message_bytes=200).code == ErrorCode.INVALID_RECORD
    assert validate(GOOD, max_decompressed_message_bytes=200) == GOOD


def test_fields_that_the_broker_owns_are_overwritten(validate):
    assert validate(with_header(max_timestamp=-1)) == GOOD
    assert validate(with_header(attributes=DELETE_HORIZON)) == GOOD
    assert validate(with_header(attributes=LOG_APPEND_TIME)) == GOOD


def test_append_time(validate, refusal):
    future = build_batch([Record(b"k", b"v")], NOW + 9 * HOUR)
    stored = validate(future, message_timestamp_type="LogAppendTime")
    assert [record.timestamp for record in iter_records(stored)] == [NOW]
    error = refusal(stored, message_timestamp_type="LogAppendTime")
    assert error.code == ErrorCode.INVALID_TIMESTAMP


def test_timestamps_out_of_range_are_named(refusal):
    times = [NOW + HOUR, NOW + HOUR + 1, -1, NOW - 10, NOW - 11]
    batch = build_batch([Record(b"k", b"v", timestamp=time) for time in times], -1)
    error = refusal(batch, message_timestamp_before_max_ms=10)
    assert error.code == ErrorCode.INVALID_TIMESTAMP
    assert [index for index, _ in error.record_errors] == [1, 4]


def test_a_compacted_topic_needs_keys(refusal):
    batch = build_batch([Record(b"", b"v"), Record(None, b"v")], NOW)
    error = refusal(batch, cleanup_policy="compact,delete")
    assert error.code == ErrorCode.INVALID_RECORD
    assert [index for index, _ in error.record_errors] == [1]


@pytest.mark.parametrize("source", Codec)
@pytest.mark.parametrize("target", Codec)
def test_a_topics_codec_wins(validate, source, target):
    batch = build_batch(RECORDS, NOW, codec=source, producer_id=4, base_sequence=8)
    stored = validate(batch, compression_type=target.name.lower() if target else "uncompressed")
    header = read_header(stored)
    assert (header.codec, header.producer_id, header.base_sequence) == (target, 4, 8)
    assert list(iter_records(stored)) == RECORDS


@pytest.mark.parametrize("codec", [Codec.NONE, Codec.SNAPPY])
def test_wrong_offset_deltas_are_mended(validate, codec):
    batch = with_body(GOOD[HEADER_SIZE:] * 30, count=90, codec=codec)
    assert list(iter_records(validate(batch))) == [
        replace(record, offset=offset) for offset, record in enumerate(RECORDS * 30)
    ]


def test_expansion_is_limited_and_streamed(validate, refusal):
    megabyte = build_batch([Record(None, bytes((1 << 20) - 16))], NOW)[HEADER_SIZE:]

    def batch_of(count):
        # Only the first record is numbered rightly, so the last one, cut short, stops a rewrite.
        pieces = [megabyte] * (count - 1) + [megabyte[:-1]]
        body = b"".join(compress(Codec.ZSTD, pieces, level=1))
        return with_header(with_body(body, count), attributes=Codec.ZSTD)

    limit = MAX_EXPANDED_BYTES >> 20
    within, beyond = batch_of(limit), batch_of(limit + 1)
    tracemalloc.start()
    try:
        assert "ends before" in refusal(within).message
        assert refusal(beyond).code == ErrorCode.MESSAGE_TOO_LARGE
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def stays_on_the_loop(form, batch, allowance=None, **settings):
    given = memoryview(bytearray(batch))
    try:
        form.validate(given, rules_of(settings), NOW, 9, allowance or form.Allowance())
    except form.TooHeavy:
        assert given == batch
        return False
    return True


def test_a_batch_is_heavy_by_its_size_by_what_it_holds_or_by_its_new_codec(form):
    noise = [Record(None, random.Random(1).randbytes(500_000))]
    assert stays_on_the_loop(form, build_batch(noise, NOW))
    assert not stays_on_the_loop(form, build_batch(noise, NOW, codec=Codec.GZIP))
    assert not stays_on_the_loop(form, build_batch(noise, NOW), compression_type="gzip")
    assert stays_on_the_loop(form, GOOD, compression_type="gzip")
    zeros = [Record(None, bytes(8 << 20))]
    for codec in Codec.GZIP, Codec.LZ4, Codec.ZSTD:
        assert not stays_on_the_loop(form, build_batch(zeros, NOW, codec=codec))


def test_the_batches_of_a_request_share_an_allowance_that_usual_ones_never_use_up(form):
    def served(value):
        batch, allowance = (
            build_batch([Record(None, value)], NOW, codec=Codec.ZSTD),
            form.Allowance(),
        )
        return sum(stays_on_the_loop(form, batch, allowance) for _ in range(20))

    assert served(random.Random(1).randbytes(30_000) * 10) == 20
    assert served(bytes(300_000)) == 3


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        data[at : at + rng.randrange(3)] = rng.choice([b"", b"\xff" * 9, rng.randbytes(1)])
    return data


@pytest.mark.parametrize("codec", Codec)
def test_a_mutated_batch_is_refused_or_readable(form, codec):
    rng = random.Random(codec)
    good, rules = build_batch(RECORDS, NOW, codec=codec), SETTINGS.topic({})
    accepted = 0
    for _ in range(1_000):
        batch = mutated(good, rng)
        seal(batch, read_header(batch))
        try:
            stored, header = form.validate(memoryview(batch), rules, NOW, 9)
        except KafkaError:
            continue
        accepted += 1
        assert [record.offset for record in iter_records(stored)] == list(range(header.count))
    assert 0 < accepted < 1_000


def test_both_forms_agree_however_the_records_are_cut_up():
    def outcome(module, pieces, base_timestamp):
        records = module.Walk(b"", iter(pieces), len(RECORDS), base_timestamp)
        try:
            return records.check(True, 0, NOW), records.max_timestamp, records.numbered_in_order
        except KafkaError as error:
            return error.message

    rng = random.Random(1)
    for _ in range(3_000):
        body, step = mutated(GOOD[HEADER_SIZE:], rng), rng.randint(1, 40)
        base = rng.choice([NOW, 2**63 - 1, -(2**63)])
        pieces = [body[start : start + step] for start in range(0, len(body), step)]
        expected = outcome(walk, [body], base)
        assert outcome(walk, pieces, base) == expected
        assert outcome(interpreted(walk), pieces, base) == expected


def test_like_kafka_2_8_no_topic_takes_a_producers_append_time(form):
    batch = bytearray(GOOD)
    header = read_header(batch)
    seal(batch, replace(header, attributes=header.attributes | LOG_APPEND_TIME))
    rules = Settings.parse({"like.kafka": "2.8"}).topic({})
    with pytest.raises(KafkaError) as refused:
        form.validate(memoryview(batch), rules, NOW, 9)
    assert refused.value.code == ErrorCode.INVALID_TIMESTAMP
    assert [index for index, _ in refused.value.record_errors] == [0, 1, 2]
