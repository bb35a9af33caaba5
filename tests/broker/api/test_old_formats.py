"""Clients of record formats 0 and 1, where Klamm goes beyond what the differential test shows."""

import pytest
import trio
from klamm.protocol import message_sets
from klamm.protocol.errors import ErrorCode
from klamm.protocol.message_sets import Message, read_messages, wrap
from klamm.protocol.messages.fetch import FETCH, FetchPartition
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Codec, build_marker, read_header
from support.simulated import fetch_request, produce_request, simulated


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
