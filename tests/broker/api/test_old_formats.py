"""Clients of record formats 0 and 1, where Klamm goes beyond what the differential test shows."""

import subprocess
import sys
import tracemalloc
from random import Random

import pytest
import trio
from klamm.broker.api.fetch import old_formats
from klamm.broker.host import Pool
from klamm.protocol import message_sets, walk
from klamm.protocol.errors import ErrorCode
from klamm.protocol.message_sets import Message, read_messages, to_messages, unwrap, wrap
from klamm.protocol.messages.fetch import FETCH, FetchPartition
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Codec, Record, build_batch, build_marker, read_header, stamp
from support.forms import FORMS, interpreted
from support.simulated import fetch_request, produce_request, simulated
from support.transaction_requests import Session
from support.work import Work

CODECS = (Codec.NONE, Codec.GZIP, Codec.SNAPPY, Codec.LZ4)


async def read(cluster, request, version=0):
    response = await cluster.request(FETCH, request, version)
    return {
        each.partition_index: [(m.offset, m.value) for m in read_messages(each.records)]
        for topic in response.responses
        for each in topic.partitions
    }


def append_marker(cluster):
    marker = memoryview(build_marker(7, 0, True, 0, cluster.now()))
    cluster.brokers[1].replica("t").append(marker, read_header(marker), cluster.now(), False)


@pytest.mark.parametrize("version", range(4))
@simulated()
async def test_a_fetch_goes_on_past_markers(cluster, version):
    await cluster.create_topic("t", partitions=2)
    for _ in range(3):
        append_marker(cluster)
    await cluster.produce("t", b"behind")
    await cluster.produce("t", b"beside", index=1)
    assert await read(cluster, fetch_request("t", 0, 0, 100), version) == {0: [(3, b"behind")]}
    both = fetch_request("t", 0, 0, 100)
    both.topics[0].partitions.append(FetchPartition(partition=1, partition_max_bytes=100))
    assert await read(cluster, both, version) == {0: [(3, b"behind")], 1: [(0, b"beside")]}


@simulated()
async def test_a_marker_at_the_end_does_not_cut_the_wait_short(cluster):
    await cluster.create_topic("t")
    append_marker(cluster)
    await trio.sleep(1)
    began = trio.current_time()
    assert await read(cluster, fetch_request("t", 0, max_wait_ms=5000, min_bytes=1)) == {0: []}
    assert trio.current_time() - began == pytest.approx(5, abs=0.1)


async def read_to_the_end(cluster, version, limit):
    """As a consumer does: each fetch begins after the last message. Also returns the last error."""
    found, offset = [], 0
    while True:
        response = await cluster.request(FETCH, fetch_request("t", offset, 0, limit), version)
        [data] = response.responses[0].partitions
        if not data.records:
            return found, data.error_code
        for outer in read_messages(data.records):
            messages = list(unwrap(outer)) if outer.codec else [outer]
            base = outer.offset - messages[-1].offset
            found += [(base + m.offset, m.value) for m in messages if base + m.offset >= offset]
        assert found[-1][0] >= offset
        offset = found[-1][0] + 1


@pytest.mark.parametrize("version", [0, 3])
@simulated()
async def test_an_old_consumer_reads_every_transaction(cluster, version):
    await cluster.create_topic("t")
    session = Session("till", 2, cluster.now)

    async def send(ask):
        return session.take(await cluster.request(*ask))

    await cluster.create_topic("__transaction_state")
    await trio.sleep(1)
    await send(session.init())
    for value, committed in ((b"committed", True), (b"aborted", False), (b"open", None)):
        await send(session.produce("t", value))
        if committed is not None:
            await send(session.end(committed))
        await trio.sleep(1)
    for limit in (1, 1 << 20):
        expected = [(0, b"committed"), (2, b"aborted"), (4, b"open")]
        assert await read_to_the_end(cluster, version, limit) == (expected, ErrorCode.NONE)


@pytest.mark.parametrize("codec", [Codec.NONE, Codec.LZ4])
@simulated()
async def test_an_old_consumer_reads_what_compaction_leaves(cluster, codec):
    compacted = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}
    await cluster.create_topic("t", configs=compacted | {"internal.segment.bytes": "1000"})
    random = Random(1)
    for number in range(40):  # A producer's last batch stays even when it is empty.
        records = [Record(b"%d" % random.randrange(30), random.randbytes(9)) for _ in range(4)]
        producer = {"producer_id": number, "producer_epoch": 0, "base_sequence": 0}
        batch = build_batch(records, cluster.now(), codec=codec, **producer)
        await cluster.request(PRODUCE, produce_request("t", batch), 12)
    await cluster.brokers[1].services.replicas.maintain()
    left = [(record.offset, record.value) for record in await cluster.consume("t")]
    assert len(left) < 80
    for version in (0, 3):
        for limit in (1, 200, 1 << 20):
            assert await read_to_the_end(cluster, version, limit) == (left, ErrorCode.NONE)


@simulated()
async def test_an_old_consumer_gets_all_that_comes_before_zstd_and_then_the_cause(cluster):
    await cluster.create_topic("t")
    for codec in (*CODECS, Codec.ZSTD, Codec.NONE):
        batch = build_batch([Record(None, b"x")], cluster.now(), codec=codec)
        await cluster.request(PRODUCE, produce_request("t", batch), 12)
    before = [(offset, b"x") for offset in range(len(CODECS))]
    for version in (0, 3):
        found = await read_to_the_end(cluster, version, 1 << 20)
        assert found == (before, ErrorCode.UNSUPPORTED_COMPRESSION_TYPE)


@simulated()
async def test_a_large_batch_comes_whole_and_leaves_nothing_pinned(cluster):
    await cluster.create_topic("t")
    large = bytes(100_000)
    for _ in range(2):
        await cluster.produce("t", large)
    assert await read(cluster, fetch_request("t", 0, 0, 1000)) == {0: [(0, large)]}
    assert not cluster.brokers[1].replica("t").log.readers.pinned


@simulated()
async def test_what_cannot_be_stored_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(message_sets, "MAX_WRAPPED_BYTES", 1000)
    await cluster.create_topic("t")
    large = Message(0, 0, 0, -1, None, bytes(1000))
    for data, code in (
        (wrap(iter([large]), Codec.GZIP, -1).encode(), ErrorCode.MESSAGE_TOO_LARGE),
        (large.encode()[:-1], ErrorCode.INVALID_RECORD),
        (b"", ErrorCode.INVALID_RECORD),
    ):
        response = await cluster.request(PRODUCE, produce_request("t", data), 0)
        assert response.responses[0].partition_responses[0].error_code == code
    assert cluster.brokers[1].replica("t").log.end_offset == 0


@simulated()
async def test_a_set_that_is_too_large_is_refused_without_reading_all_of_it(cluster):
    await cluster.create_topic("t", configs={"max.message.bytes": "1000"})
    small = Message(0, 0, 0, -1, None, b"x")
    noise = small._replace(value=Random(0).randbytes(2000))
    compressed = wrap(iter([noise, *[small] * 50_000]), Codec.GZIP, -1)
    for data in (small.encode() * 50_000, compressed.encode()):
        with Work() as work:
            response = await cluster.request(PRODUCE, produce_request("t", data), 0)
        [result] = response.responses[0].partition_responses
        assert result.error_code == ErrorCode.MESSAGE_TOO_LARGE
        assert work.lines < 200_000


@pytest.mark.parametrize("magic", [0, 1])
@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("form", FORMS)
def test_records_come_whole_wherever_the_pieces_are_cut(form, codec, magic, monkeypatch):
    for name in ("Walk", "whole_records") if form == "interpreted" else ():
        monkeypatch.setattr(message_sets, name, getattr(interpreted(walk), name))
    random = Random(codec)
    fields = [None, *(random.randbytes(size) for size in (0, 1, 60, 63, 64, 65, 128, 9000))]
    records = [
        Record(random.choice(fields), random.choice(fields), [("h", b"x")] * (n % 3), 1000 - n)
        for n in range(100)
    ]
    expected = [
        (n, each.key, each.value, each.timestamp if magic else -1) for n, each in enumerate(records)
    ]
    for size in (7, 64, 1000):
        monkeypatch.setattr(message_sets, "_PIECE_BYTES", size)
        found = list(read_messages(to_messages(build_batch(records, 0, codec=codec), magic, 0, 0)))
        found = unwrap(*found) if codec else found
        assert [(m.offset, m.key, m.value, m.timestamp) for m in found] == expected


@pytest.mark.parametrize(
    ("record", "count", "most"),
    [
        (Record(None, bytes(100_000)), 200, 2 << 20),
        (Record(None, bytes(10 << 20)), 1, 13 << 20),
        (Record(None, b"", [("", None)] * 50_000), 1, 1 << 20),
    ],
    ids=["many records", "one record", "many headers"],
)
def test_a_batch_that_expands_a_lot_is_held_a_record_at_a_time(record, count, most):
    batch = build_batch([record] * count, 0, codec=Codec.GZIP)
    tracemalloc.start()
    try:
        converted = to_messages(batch, 1, 0, 0)
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()
    assert [m.value for m in unwrap(*read_messages(converted))] == [record.value] * count


def test_a_reply_ends_soon_after_batches_that_expand_a_lot():
    batches = [build_batch([Record(None, bytes(3 << 20))], 0, codec=Codec.LZ4) for _ in range(5)]
    for offset, batch in enumerate(batches):
        stamp(batch, offset, 0)
    converted = to_messages(b"".join(batches), 1, 0, 1 << 20)
    assert [m.offset for m in read_messages(converted)] == [0, 1]


@simulated()
async def test_a_large_fetch_is_cut_down_and_starves_no_partition(cluster, monkeypatch):
    monkeypatch.setattr(old_formats, "_MOST_BYTES", 200_000)
    monkeypatch.setattr(old_formats, "_MOST_BYTES_OF_ONE", 100_000)
    await cluster.create_topic("t", partitions=6)
    value = bytes(30_000)
    for index in [*range(6)] * 4:
        await cluster.produce("t", value, index=index)
    request, served = fetch_request("t", 0), set()
    request.topics[0].partitions = [
        FetchPartition(partition=index, partition_max_bytes=50 << 20) for index in range(6)
    ]
    for _ in range(12):
        found = await read(cluster, request)
        assert list(found) == [*range(6)]
        assert sorted(found.values()) == [[]] * 3 + [[(n, value) for n in range(3)]] * 3
        served |= {index for index in found if found[index]}
    assert len(served) == 6
    assert not any(cluster.brokers[1].replica("t", index).log.readers.pinned for index in served)


@simulated()
async def test_converting_takes_no_thread_from_newer_clients(cluster, monkeypatch):
    await cluster.create_topic("t")
    workers, pools = cluster.brokers[1].node.host.workers, []
    run = workers.run
    monkeypatch.setattr(workers, "run", lambda pool, work: pools.append(pool) or run(pool, work))
    wrapped = wrap(iter([Message(0, 0, 0, -1, None, b"x")]), Codec.GZIP, -1)
    await cluster.request(PRODUCE, produce_request("t", wrapped.encode()), 0)
    assert len((await read(cluster, fetch_request("t", 0)))[0]) == 1
    assert pools.count(Pool.CONVERT) == 2 and Pool.CPU not in pools


def test_the_handlers_of_newer_clients_import_nothing_for_older_ones():
    program = """
import sys
from klamm.broker.api.registry import handler_of, served_versions
for key in served_versions():
    handler_of(key)
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "klamm.broker.api.fetch.handler" in loaded
    only_for_old = ("message_sets", "old_formats", "zookeeper_offsets", "zookeeper_groups")
    assert [name for name in loaded if name.endswith(only_for_old)] == []
