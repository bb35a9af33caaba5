"""Clients of a log that is read in the background wait for it, and others do not."""

import pytest
import trio
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import list_offsets
from klamm.protocol.messages.fetch import FETCH
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch
from klamm.storage import steps
from support.simulated import FETCH_BY_NAME, fetch_request, produce_request, simulated

VALUES = [bytes([number]) * 300_000 for number in range(8)]


@pytest.fixture(autouse=True)
def little_is_slow(monkeypatch):
    monkeypatch.setattr(steps, "SLOW_BYTES", 20_000)


async def write(cluster):
    request = produce_request("t", build_batch([Record(None, b"more")], cluster.now()))
    [result] = (await cluster.request(PRODUCE, request, 12)).responses[0].partition_responses
    assert (result.error_code, result.base_offset) == (ErrorCode.NONE, len(VALUES))


async def read(cluster):
    request = fetch_request("t", 0, min_bytes=1, max_wait_ms=500_000)
    [result] = (await cluster.request(FETCH, request, FETCH_BY_NAME)).responses[0].partitions
    assert result.error_code == ErrorCode.NONE and VALUES[0] in bytes(result.records)


async def look_up(cluster):
    wanted = [list_offsets.ListOffsetsPartition(partition_index=0, timestamp=0)]
    topics = [list_offsets.ListOffsetsTopic(name="t", partitions=wanted)]
    request = list_offsets.ListOffsetsRequest(replica_id=-1, topics=topics)
    [result] = (await cluster.request(list_offsets.LIST_OFFSETS, request)).topics[0].partitions
    assert (result.error_code, result.offset) == (ErrorCode.NONE, 0)


@pytest.mark.parametrize("ask", [write, read, look_up])
@simulated()
async def test_a_request_waits_for_lost_indexes_and_is_then_answered(cluster, ask):
    broker = cluster.brokers[1]
    await cluster.create_topic("t", configs={"segment.bytes": str(1 << 20)})
    await cluster.create_topic("other")
    for value in VALUES:
        await cluster.produce("t", value)
    await broker.stop()
    for name in broker.disk.list_directory("/data/t-0"):
        if name.endswith(".index"):
            broker.disk.remove(f"/data/t-0/{name}")
    await broker.start()
    broker.node.host.workers.latency = 1, 1

    with trio.fail_after(100):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(ask, cluster)
            await cluster.until(lambda: broker.replica("t").log.is_busy)
            await cluster.request(FETCH, fetch_request("other", 0), FETCH_BY_NAME)
            assert broker.replica("t").log.is_busy
