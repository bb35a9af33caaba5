"""A broker on real sockets and files, with the native system calls and with the portable ones."""

import socket
import struct
from contextlib import closing
from functools import partial
from random import Random

import pytest
import trio
from klamm.broker.cluster.connection import BrokerConnection
from klamm.broker.config import Settings
from klamm.broker.host import real_host
from klamm.broker.launch import Brokers
from klamm.protocol.messages.fetch import FETCH
from klamm.protocol.messages.metadata import METADATA, MetadataRequest
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch, iter_batches, iter_records
from support.simulated import fetch_request, produce_request


async def start(nursery, directory, listener="127.0.0.1", portable=False):
    settings = Settings(
        {
            "listeners": f"PLAINTEXT://{listener}:0",
            "log.dirs": str(directory),
            "create.topics": "t",
        }
    )
    brokers = Brokers(settings, new_host=partial(real_host, portable=portable))
    await nursery.start(brokers.run)
    return brokers, brokers.nodes[1].ports["PLAINTEXT"]


@pytest.mark.parametrize("portable", [False, True], ids=["native", "portable"])
async def test_small_and_large_records_survive_a_kill(nursery, tmp_path, portable):
    brokers, port = await start(nursery, tmp_path, portable=portable)
    network = real_host(portable=portable).network
    random = Random(0)
    values = [random.randbytes(size) for size in (1, 100, 40_000, *[1_000_000] * 12, 5)]
    with await BrokerConnection.connect(network, "127.0.0.1", port) as client:
        for value in values:
            await client.request(
                PRODUCE, produce_request("t", build_batch([Record(None, value)], 0)), 12
            )

    await brokers.stop_broker(1, kill=True)
    await brokers.start_broker(1)

    with await BrokerConnection.connect(network, "127.0.0.1", port) as client:
        request = fetch_request("t", 0, partition_max_bytes=50_000_000)
        records = (await client.request(FETCH, request, 12)).responses[0].partitions[0].records
    batches = [batch for _, batch in iter_batches(records)]
    assert [record.value for batch in batches for record in iter_records(batch)] == values


@pytest.mark.parametrize("portable", [False, True], ids=["native", "portable"])
async def test_a_long_poll_holds_back_later_requests_until_records_or_its_time_come(
    nursery, tmp_path, portable
):
    brokers, port = await start(nursery, tmp_path, portable=portable)
    network, connections = real_host().network, brokers.nodes[1].server.connections
    reader, writer = [await BrokerConnection.connect(network, "127.0.0.1", port) for _ in range(2)]
    with reader, writer, trio.fail_after(60):
        poll = await reader.send(FETCH, fetch_request("t", 0, max_wait_ms=600_000, min_bytes=1), 12)
        while not any(each.in_handler for each in connections):
            await trio.sleep(0.001)
        brief = await reader.send(FETCH, fetch_request("t", 1, max_wait_ms=5, min_bytes=1), 12)
        await writer.request(
            PRODUCE, produce_request("t", build_batch([Record(None, b"a")], 0)), 12
        )

        assert (await reader.receive(FETCH, 12, poll)).responses[0].partitions[0].records
        last = (await reader.receive(FETCH, 12, brief)).responses[0].partitions[0]
        assert (last.error_code, last.high_watermark, last.records) == (0, 1, b"")
        assert (await reader.request(METADATA, MetadataRequest())).brokers


async def test_on_every_interface_a_client_is_told_the_address_it_used(nursery, tmp_path):
    _, port = await start(nursery, tmp_path, listener="")

    with await BrokerConnection.connect(real_host().network, "127.0.0.1", port) as client:
        [broker] = (await client.request(METADATA, MetadataRequest())).brokers
    assert (broker.host, broker.port) == ("127.0.0.1", port)


async def test_a_refused_connection_raises_as_one(nursery, tmp_path):
    brokers, port = await start(nursery, tmp_path)
    await brokers.stop_broker(1)

    with trio.fail_after(60), pytest.raises(ConnectionRefusedError):
        await real_host().network.connect("127.0.0.1", port)


async def test_a_connection_that_was_reset_in_the_backlog_is_passed_over():
    with closing(real_host().network.listen("127.0.0.1", 0)) as acceptor, trio.fail_after(60):
        address = "127.0.0.1", acceptor.port
        with socket.create_connection(address) as check:
            check.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with socket.create_connection(address) as client:
            peer = None
            while peer != client.getsockname():
                with closing(await acceptor.accept()) as transport:
                    peer = transport.peer_address


async def test_a_listener_that_closes_before_its_task_runs_leaves_the_broker_up(nursery, tmp_path):
    brokers, port = await start(nursery, tmp_path)
    network, server = real_host().network, brokers.nodes[1].server
    with await BrokerConnection.connect(network, "127.0.0.1", port) as client:
        server.open_listener("BRIEF", network.listen("127.0.0.1", 0), None)
        server.close_listener("BRIEF")
        assert (await client.request(METADATA, MetadataRequest())).brokers
