"""The connection loop, on a simulated network that splits reads and writes."""

import struct

import pytest
import trio
from klamm.broker.api.registry import handler_of
from klamm.broker.host.transport import send_all
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest
from klamm.protocol.messages.fetch import FETCH
from klamm.protocol.messages.metadata import METADATA, MetadataRequest
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch, iter_batches
from support.simulated import PORT, fetch_request, produce_request, simulated


def produce_frame(cluster, correlation_id, value=b"x", acks=-1, topic="t", **fields):
    batch = build_batch([Record(None, value)], cluster.now())
    request = produce_request(topic, batch, acks=acks, **fields)
    return PRODUCE.encode_request(12, correlation_id, "test", request)


def framed(body):
    return struct.pack(">i", len(body)) + body


async def connect_and_send(cluster, data, broker=None):
    client = await (broker or cluster.brokers[1]).connect()
    await send_all(client._transport, data)
    return client


async def assert_closed(client):
    with pytest.raises(ConnectionResetError):
        await client.receive(API_VERSIONS, 0, 0)


def result_of(response):
    return response.responses[0].partition_responses[0]


@simulated()
async def test_replies_leave_in_request_order_and_a_fetch_sees_earlier_produces(cluster):
    await cluster.create_topic("t")
    frames = [produce_frame(cluster, number) for number in range(20)]
    frames.append(FETCH.encode_request(12, 20, "test", fetch_request("t", 0)))
    frames.append(produce_frame(cluster, 21))
    client = await connect_and_send(cluster, b"".join(frames))

    for number in range(20):
        assert result_of(await client.receive(PRODUCE, 12, number)).base_offset == number
    fetched = (await client.receive(FETCH, 12, 20)).responses[0].partitions[0]
    assert len(list(iter_batches(fetched.records))) == fetched.high_watermark == 20
    assert result_of(await client.receive(PRODUCE, 12, 21)).base_offset == 20


@simulated()
async def test_pipelined_produces_share_syncs(cluster):
    await cluster.create_topic("t")
    await cluster.produce("t", b"first")
    operations = []
    cluster.brokers[1].disk.before_io = lambda operation, path: operations.append(operation)
    frames = [produce_frame(cluster, number) for number in range(100)]
    client = await connect_and_send(cluster, b"".join(frames))

    for number in range(100):
        await client.receive(PRODUCE, 12, number)
    assert 1 <= operations.count("sync") <= 5


@simulated()
async def test_a_ready_reply_does_not_wait_behind_a_long_poll(cluster):
    await cluster.create_topic("t")
    poll = fetch_request("t", 0, max_wait_ms=60_000, min_bytes=1)
    frames = METADATA.encode_request(1, 1, "test", MetadataRequest())
    client = await connect_and_send(cluster, frames + FETCH.encode_request(12, 2, "test", poll))

    with trio.fail_after(1):
        await client.receive(METADATA, 1, 1)
        await cluster.produce("t", b"news")
        assert (await client.receive(FETCH, 12, 2)).responses[0].partitions[0].records


@pytest.mark.parametrize("size", [300_000, 3_000_000, 9_000_000])
@simulated(settings={"message.max.bytes": "10000000"})
async def test_frames_larger_than_the_buffer_arrive_whole(cluster, size):
    await cluster.create_topic("t")
    values = [b"small", cluster.random.randbytes(size), b"after", cluster.random.randbytes(size)]
    frames = [produce_frame(cluster, number, value) for number, value in enumerate(values)]
    client = await connect_and_send(cluster, b"".join(frames))

    for number in range(len(values)):
        assert result_of(await client.receive(PRODUCE, 12, number)).base_offset == number
    assert await cluster.values("t") == values


@pytest.mark.parametrize(
    "data",
    [
        struct.pack(">i", -1),
        struct.pack(">i", 2**31 - 1),
        b"GET / HTTP/1.1\r\n\r\n",
        framed(b""),
        framed(b"\x00\x03"),
        framed(struct.pack(">hhih", 3, 1, 1, 500)),
        framed(struct.pack(">hhih", 999, 0, 1, -1)),
        framed(struct.pack(">hhih", 3, 99, 1, -1)),
        framed(struct.pack(">hhihi", 3, 1, 1, -1, 2**31 - 1)),
        framed(struct.pack(">hhihhii", 0, 99, 1, -1, 1, 1000, 0)),
    ],
)
@simulated()
async def test_a_bad_frame_closes_its_connection_alone_after_earlier_replies(cluster, data):
    await cluster.create_topic("t")
    bystander = await cluster.brokers[1].connect()
    client = await connect_and_send(cluster, produce_frame(cluster, 1) + data)

    assert result_of(await client.receive(PRODUCE, 12, 1)).error_code is ErrorCode.NONE
    await assert_closed(client)
    assert (await bystander.request(METADATA, MetadataRequest(topics=None))).topics[0].name == "t"


@simulated()
async def test_acks_zero_gets_no_reply_and_an_error_closes_the_connection(cluster):
    await cluster.create_topic("t")
    client = await connect_and_send(
        cluster, produce_frame(cluster, 1, acks=0) + produce_frame(cluster, 2)
    )
    assert result_of(await client.receive(PRODUCE, 12, 2)).base_offset == 1

    await send_all(client._transport, produce_frame(cluster, 3, acks=0, topic="missing"))
    await assert_closed(client)


@simulated()
async def test_a_newer_client_is_told_our_versions_and_may_go_on(cluster):
    client = await connect_and_send(cluster, framed(struct.pack(">hhih", 18, 99, 7, -1) + b"?"))

    refusal = await client.receive(API_VERSIONS, 0, 7)
    assert refusal.error_code is ErrorCode.UNSUPPORTED_VERSION
    assert [each.api_key for each in refusal.api_keys] == [18]
    served = await client.request(API_VERSIONS, ApiVersionsRequest(), 0)
    assert {
        each.api_key: range(each.min_version, each.max_version + 1) for each in served.api_keys
    } == {key: handler.api.versions for key in range(1000) if (handler := handler_of(key))}


@simulated(brokers=2)
async def test_a_produce_that_no_follower_copies_times_out_without_an_offset(cluster):
    await cluster.create_topic("t", replicas=2)
    leader = await cluster.leader("t")
    cluster.network.cut("broker-1", "broker-2")
    started = trio.current_time()
    client = await connect_and_send(cluster, produce_frame(cluster, 1, timeout_ms=700), leader)

    result = result_of(await client.receive(PRODUCE, 12, 1))
    assert (result.error_code, result.base_offset) == (ErrorCode.REQUEST_TIMED_OUT, -1)
    assert 0.7 <= trio.current_time() - started < 0.8


@pytest.mark.parametrize(("replicas", "acks"), [(1, -1), (2, 1)])
@simulated(2)
async def test_a_produce_waits_for_the_leaders_own_disk_past_its_timeout(cluster, replicas, acks):
    await cluster.create_topic("t", replicas=replicas)
    frame = produce_frame(cluster, 1, acks=acks, timeout_ms=0)
    client = await connect_and_send(cluster, frame, await cluster.leader("t"))

    result = result_of(await client.receive(PRODUCE, 12, 1))
    assert (result.error_code, result.base_offset) == (ErrorCode.NONE, 0)


@simulated(settings={"connections.max.idle.ms": "10000"})
async def test_an_idle_connection_is_closed_but_not_one_in_a_long_poll(cluster):
    await cluster.create_topic("t")
    idle, polling = await cluster.brokers[1].connect(), await cluster.brokers[1].connect()

    await polling.request(FETCH, fetch_request("t", 0, max_wait_ms=60_000, min_bytes=1), 12)
    assert not idle.still_open()


@simulated()
async def test_a_client_that_stops_reading_is_not_buffered_for_without_end(cluster):
    await cluster.create_topic("t")
    await cluster.produce("t", bytes(20_000))
    stalled = await cluster.network.interface("client").connect("broker-1", PORT)
    with trio.move_on_after(5):
        await send_all(stalled, FETCH.encode_request(12, 1, "x", fetch_request("t", 0)) * 100_000)

    [connection] = cluster.brokers[1].node.server.connections
    assert connection._outbox.size < 200_000
    assert await cluster.produce("t", b"others go on") == 1


@simulated()
async def test_a_client_that_leaves_mid_reply_leaves_nothing_behind(cluster):
    await cluster.create_topic("t")
    await cluster.produce("t", bytes(900_000))
    client = await connect_and_send(
        cluster, FETCH.encode_request(12, 1, "x", fetch_request("t", 0))
    )
    log = cluster.brokers[1].replica("t").log
    await cluster.until(lambda: log.readers.pinned)

    client.close()
    await cluster.until(lambda: not cluster.brokers[1].node.server.connections)
    assert not log.readers.pinned


@pytest.mark.parametrize("behind", [0, 2])
@simulated()
async def test_a_client_that_leaves_during_a_long_fetch_is_let_go_at_once(cluster, behind):
    await cluster.create_topic("t")
    poll = fetch_request("t", 0, max_wait_ms=500_000, min_bytes=1000)
    client = await connect_and_send(cluster, FETCH.encode_request(12, 0, "test", poll))
    for number in range(behind):
        await trio.sleep(60)  # Longer than a request may stall.
        await send_all(client._transport, produce_frame(cluster, number, acks=0))
    await trio.sleep(1)
    assert len(cluster.brokers[1].node.server.connections) == 1

    client.close()
    await cluster.until(lambda: not cluster.brokers[1].node.server.connections, timeout=1)
    assert not cluster.brokers[1].services.fetch_sessions.arrivals._counters
