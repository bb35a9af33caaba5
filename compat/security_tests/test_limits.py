"""The broker refuses bad input and goes on serving others, and never takes 512 MB to do so."""

import contextlib
import re
import resource
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from harness.brokers import KLAMM, Cluster
from harness.requests import Topic, batch, values
from harness.wire import Wire
from klamm.protocol.compression import MAX_EXPANDED_BYTES, compress
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.metadata import METADATA, MetadataRequest
from klamm.protocol.records import HEADER_SIZE, Codec, read_header, seal
from msgspec.structs import replace

MIB = 2**20
CONNECTIONS = 5000


@pytest.fixture(scope="module")
def capped(kind):
    with Cluster(kind, settings={"message.max.bytes": 20 * MIB}) as cluster:
        yield cluster.node()


@pytest.fixture
def bystander(capped):
    """A topic on a connection of its own, which must still work after the test."""
    with Wire(capped) as wire:
        topic = Topic.create(wire)
        yield topic
        offset = topic.append(batch(bytes(500_000)))
        assert values(topic.fetch(offset)) == [bytes(500_000)]
    assert "Traceback" not in capped.log()
    # The peak of resident memory is what a container's limit would meet. An rlimit would also
    # count the pages that are mapped and never touched.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{capped.pid}/status").read_text())[1])
    print(f"peak {peak // 1024} MiB")
    assert peak * 1024 < 512 * 10**6


def request(key, version, body):
    frame = struct.pack(">hhih", key, version, 1, -1) + body
    return struct.pack(">i", len(frame)) + frame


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
@pytest.mark.parametrize(
    "make",
    [
        lambda: struct.pack(">i", 100 * MIB + 1),
        lambda: request(3, 1, struct.pack(">i", 2**31 - 1)),
        lambda: request(3, 1, struct.pack(">i", 10 * MIB) + bytes(20 * MIB)),
        lambda: request(
            0,
            3,
            struct.pack(">hhii", -1, 1, 1000, 2000)
            + (struct.pack(">hi", 0, 1000) + struct.pack(">ii", 0, 0) * 1000) * 2000,
        ),
        lambda: request(3, 9, b"\xff\xff\xff\x04" + bytes(20 * MIB)),
    ],
    ids=["long frame", "declared items", "real items", "nested items", "tagged fields"],
)
def test_an_oversized_request_closes_its_connection(capped, bystander, make):
    with Wire(capped) as wire:
        wire.socket.sendall(make())
        assert wire.closes_without_reply()


@pytest.mark.only(KLAMM)
@pytest.mark.parametrize("codec", [Codec.GZIP, Codec.LZ4, Codec.ZSTD, Codec.SNAPPY])
def test_a_batch_that_expands_too_far_is_refused(bystander, codec):
    one, count = batch(bytes(MIB)), MAX_EXPANDED_BYTES // MIB + 1
    header = replace(read_header(one), attributes=codec, count=count, last_offset_delta=count - 1)
    bomb = bytearray().join([bytes(HEADER_SIZE), *compress(codec, [one[HEADER_SIZE:]] * count)])
    seal(bomb, header)
    refusal = bystander.produce(bytes(bomb))
    assert refusal.error_code is ErrorCode.MESSAGE_TOO_LARGE
    assert str(MAX_EXPANDED_BYTES) in refusal.error_message


@pytest.mark.only(KLAMM)
def test_requests_that_never_end_do_not_use_up_the_memory(capped, bystander):
    part = struct.pack(">i", 100 * MIB) + bytes(70 * MIB)

    def stall(wire):
        with contextlib.suppress(ConnectionError):
            wire.socket.sendall(part)

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        stalling = [pool.submit(stall, stack.enter_context(Wire(capped))) for _ in range(8)]
        bystander.append(batch(bytes(500_000)))
        for each in stalling:
            each.result()
        assert "queued.max.request.bytes is used up" in capped.log()
