"""Limits on connections, and on the memory that they hold."""

import gc
import mmap
import struct
import weakref

import pytest
import trio
from klamm.broker.host.transport import send_all
from klamm.protocol.compression import Codec
from klamm.protocol.messages.fetch import FETCH
from klamm.protocol.messages.metadata import METADATA, MetadataRequest
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch
from support.simulated import PORT, fetch_request, produce_request, simulated

MIB = 2**20
TIGHT = {"queued.max.request.bytes": str(MIB), "message.max.bytes": str(20 * MIB)}


async def begin_frame(cluster, declared, sent):
    client = await cluster.brokers[1].connect()
    await send_all(client._transport, struct.pack(">i", declared) + bytes(sent))
    return client


@simulated(
    settings={
        "max.connections": "3",
        "max.connections.per.ip": "2",
        "max.connections.per.ip.overrides": "10.0.0.9:0",
    }
)
async def test_connections_past_a_limit_are_closed_until_others_leave(cluster):
    async def refused(machine):
        with pytest.raises(ConnectionError):
            await broker.connect(machine=machine)

    broker = cluster.brokers[1]
    await refused("10.0.0.9")
    first = [await broker.connect(machine="a") for _ in range(2)]
    await refused("a")
    await broker.connect(machine="b")
    await refused("c")
    first[0].close()
    await cluster.until(lambda: len(broker.node.server.connections) == 2)
    assert (await broker.connect(machine="a")).still_open()


@simulated(settings=TIGHT)
async def test_requests_above_the_budget_all_arrive_and_take_turns(cluster):
    await cluster.create_topic("t")
    budget, peak = cluster.brokers[1].node.server.budget, 0
    async with trio.open_nursery() as nursery:
        for number in range(8):
            nursery.start_soon(cluster.produce, "t", bytes([number]) * 3 * MIB)
        while nursery.child_tasks:
            peak = max(peak, budget.used)
            await trio.sleep(0.0005)

    assert sorted(value[0] for value in await cluster.values("t")) == list(range(8))
    assert 3 * MIB // 2 < peak < 6 * MIB
    assert budget.used == 0


@simulated(settings=TIGHT)
async def test_a_stalled_request_gives_way_to_others(cluster):
    await cluster.create_topic("t")
    stalled = await begin_frame(cluster, 50 * MIB, 2 * MIB)
    with trio.fail_after(0.1):
        await cluster.produce("t", b"small requests never wait")
    with trio.fail_after(1.5):
        await cluster.produce("t", bytes(MIB))
    assert not stalled.still_open()


@simulated(settings=TIGHT)
async def test_a_large_request_that_has_arrived_keeps_neither_its_turn_nor_its_buffer(cluster):
    await cluster.create_topic("t")
    await cluster.create_topic("quiet")
    poll = fetch_request("quiet", 0, max_wait_ms=600_000, min_bytes=1)
    padded = FETCH.encode_request(11, 1, "x", poll)[4:] + bytes(5 * MIB)
    polling, idle = [await cluster.brokers[1].connect() for _ in range(2)]
    await send_all(polling._transport, struct.pack(">i", len(padded)) + padded)
    with trio.fail_after(1):
        await idle.request(PRODUCE, produce_request("t", bytes(5 * MIB)), 12)

    gc.collect()
    mapped = (each for each in gc.get_objects() if type(each) is mmap.mmap)
    assert not [each for each in mapped if not each.closed and 5 * MIB < len(each) < 6 * MIB]
    assert cluster.brokers[1].node.server.budget.used == 0


@simulated(settings=TIGHT)
async def test_what_arrives_behind_a_waiting_fetch_is_counted_and_bounded(cluster):
    await cluster.create_topic("t")
    poll = fetch_request("t", 0, max_wait_ms=600_000, min_bytes=1)
    sent = FETCH.encode_request(11, 1, "x", poll) + struct.pack(">i", MIB) + bytes(60_000)
    clients = [await cluster.brokers[1].connect() for _ in range(40)]
    for client in clients:
        await send_all(client._transport, sent)
    await trio.sleep(1)
    server = cluster.brokers[1].node.server
    assert MIB < server.budget.used < 1.5 * MIB
    assert sum(len(each._inbox._buffer) for each in server.connections) == server.budget.used
    await cluster.produce("t", bytes(MIB))
    assert (await clients[0].receive(FETCH, 11, 1)).responses[0].partitions[0].records


@simulated(settings={"message.max.bytes": "10000000"})
async def test_large_requests_share_a_buffer_that_goes_when_they_stop(cluster):
    await cluster.create_topic("t")
    buffers = cluster.brokers[1].node.server._buffers
    values = [cluster.random.randbytes(size * MIB) for size in (4, 3)]
    await cluster.produce("t", values[0])
    kept = weakref.ref(buffers._large)
    await cluster.produce("t", values[1])
    assert buffers._large is kept()

    await cluster.until(lambda: buffers._large is None)
    assert await cluster.values("t") == values


@simulated()
async def test_a_closed_connection_frees_its_buffer_without_the_garbage_collector(cluster):
    client = await begin_frame(cluster, 50 * MIB, 3 * MIB)
    await trio.sleep(1)
    connections = cluster.brokers[1].node.server.connections
    buffer = weakref.ref(next(iter(connections))._inbox._buffer)
    client.close()
    await cluster.until(lambda: not connections)
    assert buffer() is None


@pytest.mark.parametrize("sent", [0, 10, 100_000])
@simulated()
async def test_memory_follows_the_bytes_and_a_trickle_meets_the_deadline(cluster, sent):
    client = await begin_frame(cluster, 100 * MIB, sent)
    await trio.sleep(1)
    server = cluster.brokers[1].node.server
    [connection] = server.connections
    assert server.budget.used == len(connection._inbox._buffer) == sent + 4

    for _ in range(5):
        await trio.sleep(10)
        await send_all(client._transport, b"x")
    assert client.still_open()
    await trio.sleep(11)
    assert not client.still_open()
    assert server.budget.used == 0


@simulated()
async def test_a_slow_request_that_pauses_is_still_served(cluster):
    frame = METADATA.encode_request(1, 7, "test", MetadataRequest())
    client = await cluster.brokers[1].connect()
    for _ in range(3):
        for part in (frame[:2], frame[2:9], frame[9:]):
            await trio.sleep(20)
            await send_all(client._transport, part)
        assert (await client.receive(METADATA, 1, 7)).brokers


@pytest.mark.parametrize(("budget", "kept"), [("1000", 0), (str(MIB), 1)])
def test_a_client_that_does_not_read_is_closed_only_when_memory_is_short(budget, kept):
    @simulated(settings={"queued.max.request.bytes": budget})
    async def scenario(cluster):
        await cluster.create_topic("t", partitions=10_000)
        deaf = await cluster.network.interface("client").connect("broker-1", PORT)
        await send_all(deaf, METADATA.encode_request(1, 1, "x", MetadataRequest(topics=None)) * 5)
        await trio.sleep(120)
        assert len(cluster.brokers[1].node.server.connections) == kept

    scenario()


@simulated()
async def test_a_small_batch_that_expands_greatly_is_checked_in_a_thread(cluster):
    await cluster.create_topic("t")
    cluster.brokers[1].node.host.workers.latency = 10, 10
    batch = build_batch([Record(None, bytes(8 * MIB))], cluster.now(), codec=Codec.ZSTD)
    with await cluster.brokers[1].connect() as client:
        sent = await client.send(PRODUCE, produce_request("t", batch), 12)
        await trio.sleep(1)
        assert cluster.brokers[1].replica("t").log.end_offset == 0
        await client.receive(PRODUCE, 12, sent)
    assert await cluster.values("t") == [bytes(8 * MIB)]
