"""A ZooKeeper that was wiped, or restored from an old backup, under running brokers."""

from random import Random

import pytest
import trio
from klamm.broker.cluster.metadata_log import SNAPSHOT_COST
from klamm.broker.cluster.store import MAX_ENTRY_BYTES, ClusterError
from klamm.broker.metadata.decisions import reserve_producer_ids
from simulation.world import World
from support.simulated import simulated


async def stop_reason(broker):
    """Runs the broker in a nursery of its own. The list gets what it stops with."""
    cluster, reasons = broker._cluster, []
    outer = cluster.nursery

    async def run(task_status):
        try:
            async with trio.open_nursery() as cluster.nursery:
                await broker.start()
                cluster.nursery = outer
                task_status.started()
        except* ClusterError as group:
            while isinstance(group, BaseExceptionGroup):
                group = group.exceptions[0]
            reasons.append(str(group))
            broker.node, was_ready, broker.ready = None, broker.ready, False
            if not was_ready:
                cluster.nursery = outer
                task_status.started()

    await outer.start(run)
    return reasons


async def write_entries(broker, count):
    for _ in range(count):
        await broker.services.cluster.propose(reserve_producer_ids)
    await trio.sleep(1)


@pytest.mark.parametrize(
    ("restored", "written_since", "cause"),
    [
        (False, 0, "it was wiped."),
        (True, 0, "it was wiped or restored, and ends at entry"),
        (False, 20, "has been written to since"),
        (True, 20, "has been written to since"),
        (True, SNAPSHOT_COST, "has been written to since"),
        (False, SNAPSHOT_COST, "it now holds cluster"),
    ],
)
@simulated(1, zookeeper=True)
async def test_a_broker_names_the_cause_and_keeps_its_records(
    cluster, restored, written_since, cause
):
    broker, zookeeper = cluster.brokers[1], cluster.zookeeper
    await broker.stop()
    backup = dict(zookeeper.znodes) if restored else {}
    reasons = await stop_reason(broker)
    await cluster.create_topic("t")
    await cluster.produce("t", b"kept")
    await trio.sleep(2)
    latest = dict(zookeeper.znodes)

    zookeeper.cut_off(broker.name)
    zookeeper.restore(backup)
    if written_since:
        await cluster.add_broker(2).start()
        await write_entries(cluster.brokers[2], written_since)
        await cluster.brokers[2].stop()
    if cause == "it now holds cluster":
        del zookeeper.znodes["/klamm/checksums"]  # As if an older release had trimmed the log.
    zookeeper.heal()
    await cluster.until(lambda: reasons)
    assert "has lost metadata that this broker has seen" in reasons[0] and cause in reasons[0]
    assert await stop_reason(broker), "it started on that metadata"

    zookeeper.restore(latest)
    await broker.start()
    assert await cluster.values("t") == [b"kept"]


@simulated(3)
async def test_a_current_backup_is_as_good_as_no_loss(cluster):
    await cluster.create_topic("t", 1, 3)
    await cluster.produce("t", b"kept")
    cluster.zookeeper.restore(dict(cluster.zookeeper.znodes))
    await cluster.until(World(cluster).is_settled)
    await cluster.create_topic("other")
    assert await cluster.values("t") == [b"kept"]


@pytest.mark.parametrize("entry_bytes", [MAX_ENTRY_BYTES, 100])
@simulated(3)
async def test_a_cluster_starts_anew_from_a_rescued_copy(cluster, monkeypatch, entry_bytes):
    for module in "moving_in", "zookeeper.store":  # It may be too large for one entry.
        monkeypatch.setattr(f"klamm.broker.cluster.{module}.MAX_ENTRY_BYTES", entry_bytes)
    reasons = []
    for broker in cluster.brokers.values():
        await broker.stop()
        reasons.append(await stop_reason(broker))
    await cluster.create_topic("t", 3, 3)
    await write_entries(cluster.brokers[1], 20)
    for index in range(3):
        await cluster.produce("t", b"kept", index=index)
    rescued = f"/data/cluster.metadata.{cluster.image.index}.rescued"
    cluster.zookeeper.restore({})
    await cluster.until(lambda: all(reasons))
    assert rescued in reasons[1][0]

    cluster.brokers[2].disk.rename(rescued, "/data/cluster.metadata")
    for node in (2, 1, 3):
        cluster.brokers[node].disk.remove("/data/.metadata-index")
        await cluster.brokers[node].start()
    world = World(cluster)
    await cluster.until(world.is_settled)
    await cluster.brokers[1].restart()
    await cluster.until(world.is_settled)
    for index in range(3):
        await cluster.produce("t", b"later", index=index)
        assert await cluster.values("t", index) == [b"kept", b"later"]


@simulated(1, zookeeper=True)
async def test_a_torn_or_older_index_file_does_not_keep_a_broker_from_starting(cluster):
    broker, path = cluster.brokers[1], "/data/.metadata-index"
    await write_entries(broker, 12)
    whole = broker.disk.read_file(path)
    torn = [whole[:size].ljust(pad, b"\0") for size in range(len(whole)) for pad in (0, len(whole))]
    for text in (*torn, b"12\n"):
        await broker.stop()
        broker.disk.write_file(path, text)
        await broker.start()
        assert broker.ready


@simulated(1, zookeeper=True)
async def test_the_index_file_survives_a_power_cut(cluster):
    broker, path = cluster.brokers[1], "/data/.metadata-index"
    await write_entries(broker, 12)
    saved = broker.disk.read_file(path)
    for seed in range(20):
        assert broker.disk.after_power_cut(Random(seed)).read_file(path) == saved


@simulated(1, zookeeper=True)
async def test_a_rescue_and_a_move_overwrite_no_earlier_copy(cluster):
    broker = cluster.brokers[1]
    await broker.stop()
    reasons = await stop_reason(broker)
    await trio.sleep(2)
    stem = f"/data/cluster.metadata.{cluster.image.index}"
    earlier = (f"{stem}.rescued", "/data/cluster.metadata.moved")
    for path in earlier:
        broker.disk.write_file(path, b"earlier")
    cluster.zookeeper.restore({})
    await cluster.until(lambda: reasons)
    assert f"{stem}-2.rescued" in reasons[0]
    broker.disk.remove("/data/.metadata-index")
    broker.disk.rename(f"{stem}-2.rescued", "/data/cluster.metadata")
    await broker.start()
    assert broker.disk.exists("/data/cluster.metadata-2.moved")
    assert [broker.disk.read_file(path) for path in earlier] == [b"earlier"] * 2
