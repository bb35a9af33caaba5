"""The broker refuses bad input and goes on serving others, under a memory cap of 512 MB."""

import contextlib
import re
import resource
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from harness.bad_input import (
    CODECS,
    MEMORY_CAP,
    MIB,
    OVERSIZED_REQUESTS,
    capped_broker,
    over_expanding_batch,
)
from harness.brokers import KLAMM
from harness.requests import Topic, batch, values
from harness.wire import Wire
from klamm.protocol.compression import MAX_EXPANDED_BYTES
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.metadata import METADATA, MetadataRequest

CONNECTIONS = 5000


@pytest.fixture(scope="module")
def capped(kind):
    with capped_broker() as node:
        yield node


@pytest.fixture
def bystander(capped):
    """A topic on a connection of its own, which must still work after the test."""
    with Wire(capped) as wire:
        topic = Topic.create(wire)
        yield topic
        offset = topic.append(batch(bytes(500_000)))
        assert values(topic.fetch(offset)) == [bytes(500_000)]
    assert "Traceback" not in capped.log()


@pytest.mark.only(KLAMM)
def test_idle_connections_are_held_and_cost_little(capped, bystander):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    process = psutil.Process(capped.pid)
    before = process.memory_info().rss
    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(Wire(capped)) for _ in range(CONNECTIONS)]
        for _ in range(2):
            sent = [wire.send(METADATA, MetadataRequest(topics=[]), 1) for wire in wires]
            assert all(w.receive(METADATA, 1, n).brokers for w, n in zip(wires, sent, strict=True))
        each = (process.memory_info().rss - before) / CONNECTIONS
        print(f"{each:.0f} bytes for each connection")
        assert each < 30_000


@pytest.mark.only(KLAMM)
@pytest.mark.parametrize("name", OVERSIZED_REQUESTS)
def test_an_oversized_request_closes_its_connection(capped, bystander, name):
    with Wire(capped) as wire:
        wire.socket.sendall(OVERSIZED_REQUESTS[name]())
        assert wire.closes_without_reply()


@pytest.mark.only(KLAMM)
@pytest.mark.parametrize("codec", CODECS)
def test_a_batch_that_expands_too_far_is_refused(bystander, codec):
    refusal = bystander.produce(over_expanding_batch(codec))
    assert refusal.error_code is ErrorCode.MESSAGE_TOO_LARGE
    assert str(MAX_EXPANDED_BYTES) in refusal.error_message


@pytest.mark.only(KLAMM)
def test_requests_that_never_end_do_not_use_up_the_memory(start_cluster):
    """With no cap, so that it is the broker that stops them, and not a failed allocation."""
    node = start_cluster(1).node()
    part = struct.pack(">i", 100 * MIB) + bytes(70 * MIB)

    def stall(wire):
        with contextlib.suppress(ConnectionError):
            wire.socket.sendall(part)

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        stalling = [pool.submit(stall, stack.enter_context(Wire(node))) for _ in range(8)]
        Topic.create(stack.enter_context(Wire(node))).append(batch(bytes(500_000)))
        for each in stalling:
            each.result()
    assert "queued.max.request.bytes is used up" in node.log()
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{node.pid}/status").read_text())[1]
    assert int(peak) * 1024 < MEMORY_CAP
