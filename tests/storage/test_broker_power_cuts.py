"""Cuts a whole broker's power before every I/O, and starts a broker on each disk that is left."""

from random import Random

import msgspec
import pytest
import trio
from klamm.broker.cluster.store import ClusterError
from klamm.broker.coordinators.groups.coordinator import OFFSETS_TOPIC
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import delete_records, delete_topics
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from klamm.protocol.messages.offset_commit import OFFSET_COMMIT
from klamm.protocol.messages.offset_fetch import OFFSET_FETCH
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch
from simulation.machine.disk import SimulatedFile
from support import group_requests
from support.simulated import PRODUCE_BY_NAME, open_cluster, produce_request, run_simulation

SETTINGS = {"offsets.topic.num.partitions": "1", "log.cleaner.backoff.ms": "20000"}
SMALL = {"internal.segment.bytes": "200"}


class Promises(msgspec.Struct):
    topics: dict[str, bytes] = {}
    deleted: set[bytes] = set()
    events: dict[int, bytes] = {}
    start: int = 0
    table: dict[bytes, bytes] = {}
    committed: int = -1


async def workload(cuts, windows):
    promises, random = Promises(), Random(0)

    def cut_power(operation, path):
        if operation not in ("open", "read"):
            so_far = msgspec.msgpack.decode(msgspec.msgpack.encode(promises), type=Promises)
            cuts.append((f"{operation} {path}", broker.disk.after_power_cut(random), so_far))

    async def create(name, configs):
        promises.topics[name] = (await cluster.create_topic(name, configs=configs)).id

    async def produce(count):
        for _ in range(count):
            value = random.randbytes(30)
            promises.events[await cluster.produce("events", value)] = value

    async def put(key, value):
        batch = build_batch([Record(key, value)], cluster.now())
        response = await cluster.request(PRODUCE, produce_request("table", batch), PRODUCE_BY_NAME)
        assert not response.responses[0].partition_responses[0].error_code
        promises.table[key] = value

    async def commit(offset):
        request = group_requests.commit("group", "table", {0: offset})
        while any(group_requests.codes_in(await cluster.request(OFFSET_COMMIT, request, 8))):
            await cluster.request(FIND_COORDINATOR, FindCoordinatorRequest(key="group"), 3)
            await trio.sleep(0.1)
        promises.committed = offset

    async def trim(offset):
        promises.events = {at: value for at, value in promises.events.items() if at >= offset}
        partitions = [delete_records.DeleteRecordsPartition(partition_index=0, offset=offset)]
        topics = [delete_records.DeleteRecordsTopic(name="events", partitions=partitions)]
        request = delete_records.DeleteRecordsRequest(topics=topics, timeout_ms=9000)
        response = await cluster.request(delete_records.DELETE_RECORDS, request)
        assert response.topics[0].partitions[0].low_watermark == offset
        promises.start = offset

    async def delete():
        topic_id, promises.events, promises.start = promises.topics.pop("events"), {}, 0
        request = delete_topics.DeleteTopicsRequest(topic_names=["events"], timeout_ms=9000)
        response = await cluster.request(delete_topics.DELETE_TOPICS, request, 5)
        assert response.responses[0].error_code == ErrorCode.NONE
        promises.deleted.add(topic_id)

    async with open_cluster(0, SETTINGS, zookeeper=False) as cluster:
        broker = cluster.add_broker(1)
        broker.disk.windows |= windows
        broker.disk.before_io = cut_power
        await broker.start()
        await create("events", SMALL)
        await produce(5)
        await create("table", SMALL | {"cleanup.policy": "compact"})
        for number in range(7):
            await put(b"key %d" % (number % 2), b"%d" % number)
        await commit(1)
        await trim(3)
        await trio.sleep(30)
        assert len(await cluster.consume("table")) < 7
        await commit(2)
        await delete()
        await create("events", SMALL)
        await produce(2)
        await broker.stop()


async def check(disk, promises):
    async with open_cluster(0, SETTINGS, zookeeper=False) as cluster:
        broker = cluster.add_broker(1)
        broker.disk = disk
        await broker.start()
        topics = {name: topic.id for name, topic in cluster.image.topics.items()}
        assert topics.items() >= promises.topics.items()
        assert promises.deleted.isdisjoint(topics.values())
        if "events" in promises.topics:
            await cluster.leader("events")
            start = broker.replica("events").log.start_offset
            assert start >= promises.start
            found = {each.offset: each.value for each in await cluster.consume("events", 0, start)}
            assert found.items() >= promises.events.items()
            await cluster.produce("events", b"and it goes on")
        if "table" in promises.topics:
            table = {record.key: record.value for record in await cluster.consume("table")}
            assert all(table.get(key, b"") >= value for key, value in promises.table.items())
        if promises.committed >= 0:
            assert OFFSETS_TOPIC in topics
            request = group_requests.fetch("group", "table")
            while (
                (response := await cluster.request(OFFSET_FETCH, request, 8)).groups[0].error_code
            ):
                await trio.sleep(0.1)
            [partition] = response.groups[0].topics[0].partitions
            assert partition.committed_offset >= promises.committed


def cuts_of_the_workload(windows=False):
    cuts = []
    run_simulation(workload, cuts, windows)
    assert len(cuts) > 100
    return cuts


def check_each(cuts):
    for moment, disk, promises in cuts:
        print("Before", moment)
        run_simulation(check, disk, promises)


@pytest.mark.parametrize("windows", [False, True])
def test_what_a_broker_acknowledged_survives_a_power_cut_at_any_io(windows):
    check_each(cuts_of_the_workload(windows))


@pytest.mark.parametrize("path", ["cluster.metadata", "events-0/0", f"{OFFSETS_TOPIC}-0/0"])
def test_it_does_not_without_syncs(monkeypatch, path):
    sync = SimulatedFile.sync

    def sync_others(file):
        if not file._path.startswith(f"/data/{path}"):
            sync(file)

    monkeypatch.setattr(SimulatedFile, "sync", sync_others)
    cuts = cuts_of_the_workload()
    # A broker refuses to start if its metadata is gone.
    with pytest.raises(ExceptionGroup) as failure:
        check_each(cuts)
    assert failure.group_contains((AssertionError, ClusterError))
