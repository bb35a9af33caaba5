"""A real `klamm serve` on a disk that is full, damaged or crowded."""

import shutil
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import trio
from klamm.broker.cluster.connection import BrokerConnection
from klamm.broker.host.sockets import SocketNetwork
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.create_topics import CREATE_TOPICS, CreatableTopic, CreateTopicsRequest
from klamm.protocol.messages.delete_topics import DELETE_TOPICS, DeleteTopicsRequest
from klamm.protocol.messages.fetch import FETCH, FetchPartition
from klamm.protocol.messages.produce import PRODUCE, PartitionProduceData
from klamm.protocol.records import Record, build_batch, iter_batches, iter_records
from support.process import ServeProcess
from support.simulated import FETCH_BY_NAME, PRODUCE_BY_NAME, fetch_request, produce_request

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses signals and rlimits")


class Session:
    def __init__(self, broker, client):
        self.broker = broker
        self.client = client

    async def produce(self, topic, values):
        """One record for each partition in `values`; returns the error codes."""
        now = int(time.time() * 1000)
        request = produce_request(topic, b"", timeout_ms=240_000)
        request.topic_data[0].partition_data = [
            PartitionProduceData(index=index, records=build_batch([Record(None, value)], now))
            for index, value in values.items()
        ]
        response = await self.client.request(PRODUCE, request, PRODUCE_BY_NAME)
        return [each.error_code for each in response.responses[0].partition_responses]

    async def fetch(self, topic, indexes=(0,)):
        """Each partition's values, or its error code."""
        request = fetch_request(topic, 0)
        request.topics[0].partitions = [
            FetchPartition(partition=index, partition_max_bytes=8 << 20) for index in indexes
        ]
        response = await self.client.request(FETCH, request, FETCH_BY_NAME)
        return [
            each.error_code
            or [r.value for _, batch in iter_batches(each.records) for r in iter_records(batch)]
            for each in response.responses[0].partitions
        ]


@asynccontextmanager
async def serving(data_dir, *arguments, **options):
    with (
        ServeProcess("--data-dir", data_dir, *arguments, **options) as broker,
        await BrokerConnection.connect(SocketNetwork(), "127.0.0.1", broker.port, "test") as client,
    ):
        yield Session(broker, client)


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 1 MB, mounted where only a process of this test sees it."""
    if not shutil.which("unshare"):
        pytest.skip("needs Linux's mount namespaces")
    script = 'mount -t tmpfs -o size=1m none "$0" && echo mounted && cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user may not make a mount namespace")
        yield f"/proc/{holder.pid}/root{tmp_path}"


async def test_a_full_disk_refuses_writes_until_a_topic_is_deleted(small_disk):
    often = ("--override", "replica.high.watermark.checkpoint.interval.ms=10")
    stored = []

    async def produce(session):
        value = b"%50000d" % len(stored)
        [code] = await session.produce("kept", {0: value})
        assert code in (ErrorCode.NONE, ErrorCode.KAFKA_STORAGE_ERROR)
        stored.extend([] if code else [value])
        return not code

    async with serving(small_disk, "--topic", "kept", "--topic", "ballast", *often) as session:
        assert await session.produce("ballast", {0: bytes(600_000)}) == [ErrorCode.NONE]
        while await produce(session):
            pass
        assert await session.fetch("kept") == [stored]
        assert "No space left on device" in session.broker.log()

    with pytest.raises(OSError, match="No space left"):
        Path(small_disk, "the-last-bytes").write_bytes(bytes(100_000))

    async with serving(small_disk, *often) as session:
        assert await session.fetch("kept") == [stored]
        # Longer than a page, so that it cannot just fit in the end of the last one.
        names = [f"{number:0200}" for number in range(30)]
        topics = [
            CreatableTopic(name=name, num_partitions=1, replication_factor=1) for name in names
        ]
        created = await session.client.request(CREATE_TOPICS, CreateTopicsRequest(topics=topics))
        assert {topic.error_code for topic in created.topics} == {ErrorCode.NONE}
        request = DeleteTopicsRequest(topic_names=["ballast"], timeout_ms=60_000)
        response = await session.client.request(DELETE_TOPICS, request, 5)
        assert response.responses[0].error_code == ErrorCode.NONE
        while not await produce(session):
            await trio.sleep(0.01)

    async with serving(small_disk) as session:
        assert await session.fetch("kept") == [stored]


@pytest.mark.parametrize("size", [100, 200_000])
async def test_damage_takes_one_partition_offline_and_says_where(tmp_path, size):
    value = bytes(size)
    async with serving(tmp_path, "--topic", "events:2") as session:
        for _ in range(2):
            await session.produce("events", {0: value, 1: value})
        assert session.broker.stop() == 0
    segment = tmp_path / "events-0" / f"{0:020}.log"
    damaged = bytearray(segment.read_bytes())
    damaged[-10] ^= 1
    segment.write_bytes(damaged)

    async with serving(tmp_path) as session:
        refusal, sound = await session.fetch("events", (0, 1))
        assert (refusal, sound) == (ErrorCode.KAFKA_STORAGE_ERROR, [value] * 2)
        codes = await session.produce("events", {0: b"", 1: b""})
        assert codes == [ErrorCode.KAFKA_STORAGE_ERROR, ErrorCode.NONE]
        assert session.broker.stop() == 0
        log = session.broker.log()
    assert f"{str(segment)!r} is damaged at position {len(damaged) // 2}" in log
    assert "Traceback" not in log
    assert segment.read_bytes() == damaged


def allow_256_descriptors():
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


async def test_ten_thousand_partitions_work_with_256_descriptors(tmp_path):
    values = {index: b"%d" % index for index in range(10_000)}
    limit = {"preexec_fn": allow_256_descriptors}
    async with serving(tmp_path, "--topic", "wide:10000", **limit) as session:
        assert set(await session.produce("wide", values)) == {ErrorCode.NONE}
        assert (session.broker.stop(), session.broker.log()) == (0, "")

    async with serving(tmp_path, **limit) as session:
        assert await session.fetch("wide", values) == [[value] for value in values.values()]
        assert session.broker.log() == ""
    shutil.rmtree(tmp_path)
