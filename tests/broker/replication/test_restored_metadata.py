"""Records leave the disk only for a stated reason, whatever metadata an operator puts back."""

import pytest
import trio
from klamm.broker.cluster import producer_ids
from klamm.broker.cluster.metadata_log import SNAPSHOT_COST
from klamm.broker.cluster.store import ClusterError
from klamm.broker.cluster.zookeeper import store as zookeeper_store
from klamm.broker.controller.partitions import reassign
from klamm.broker.metadata.decisions import reserve_producer_ids
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch
from klamm.storage import removal
from klamm.storage.tools.check import check_directory
from klamm.storage.tools.repair import repair
from support.simulated import PRODUCE_BY_NAME, produce_request, simulated

METADATA = "/data/cluster.metadata"


def kept_aside(broker, value):
    disk = broker.disk
    folders = [f"/data/{name}" for name in disk.list_directory("/data") if name.endswith(".aside")]
    return any(value in disk.read_file(f"{folder}/{0:020}.log") for folder in folders)


async def go_back(broker, work):
    """Puts back the metadata from before `work`."""
    await broker.stop()
    backup = broker.disk.read_file(METADATA)
    await broker.start()
    await work()
    await broker.stop()
    broker.disk.write_file(METADATA, backup)
    await broker.start()


@simulated()
async def test_a_topic_made_again_sets_the_forgotten_one_aside(cluster, caplog):
    async def write():
        await cluster.create_topic("orders")
        await cluster.produce("orders", b"forgotten")

    await go_back(cluster.brokers[1], write)
    assert "klamm log adopt /data/orders-0" in caplog.text
    await cluster.create_topic("orders")
    await cluster.produce("orders", b"new")
    await cluster.brokers[1].restart()
    assert await cluster.values("orders") == [b"new"]
    assert kept_aside(cluster.brokers[1], b"forgotten")


def test_that_fails_if_an_unknown_topic_counts_as_deleted(monkeypatch, caplog):
    monkeypatch.delitem(removal.ASIDE_SUFFIXES, removal.Reason.UNCLAIMED)
    with pytest.RaisesGroup(AssertionError, flatten_subgroups=True, allow_unwrapped=True):
        test_a_topic_made_again_sets_the_forgotten_one_aside(caplog=caplog)


@simulated()
async def test_a_new_producer_is_not_taken_for_a_forgotten_one(cluster):
    broker = cluster.brokers[1]

    async def write(value=b"first"):
        producer = await broker.services.cluster.next_producer_id()
        identity = {"producer_id": producer, "producer_epoch": 0, "base_sequence": 0}
        batch = build_batch([Record(None, value)], cluster.now(), **identity)
        response = await broker.request(PRODUCE, produce_request("t", batch), PRODUCE_BY_NAME)
        assert not response.responses[0].partition_responses[0].error_code

    await cluster.create_topic("t")
    await go_back(broker, write)
    await write(b"second")
    assert await cluster.values("t") == [b"first", b"second"]


def test_that_fails_if_blocks_of_ids_follow_each_other(monkeypatch):
    monkeypatch.setattr(producer_ids, "_WIDEST_GAP", 1)
    with pytest.RaisesGroup(AssertionError, flatten_subgroups=True, allow_unwrapped=True):
        test_a_new_producer_is_not_taken_for_a_forgotten_one()


@simulated()
async def test_a_new_cluster_counts_producers_from_zero(cluster):
    take = cluster.brokers[1].services.cluster.next_producer_id
    assert [await take(), await take()] == [0, 1]


@pytest.mark.parametrize("writes", [True, False])
@simulated()
async def test_a_lone_broker_gives_out_no_leader_epoch_twice(cluster, caplog, writes):
    broker, seen = cluster.brokers[1], []

    async def restart():
        for _ in range(3):
            await broker.restart()
        if writes:
            await cluster.produce("t", b"later")
        seen.append(broker.replica("t", 0).leader_epoch)
        assert "is older than" not in caplog.text

    await cluster.create_topic("t")
    await go_back(broker, restart)
    assert (await cluster.leader("t")).replica("t", 0).leader_epoch > seen[0]
    assert await cluster.values("t") == [b"later"] * writes
    assert "is older than this broker's logs" in caplog.text


async def move(cluster, *replicas):
    await cluster.running[0].services.cluster.propose(
        lambda image: reassign(image, "t", 0, replicas)
    )
    await cluster.until(lambda: cluster.image.topics["t"].partitions[0].replicas == replicas)


async def trim_the_log(cluster):
    for _ in range(SNAPSHOT_COST):
        await cluster.running[0].services.cluster.propose(reserve_producer_ids)
    await cluster.until(lambda: "/klamm/log/60" not in cluster.zookeeper.znodes)


async def restore_and_trim_without_the_only_replica(cluster):
    """Returns the stopped broker that a partition moved to after ZooKeeper's backup."""
    await cluster.create_topic("t")
    await cluster.produce("t", b"only copy")
    first = await cluster.leader("t")
    second = cluster.brokers[3 - first.id]
    backup = dict(cluster.zookeeper.znodes)
    await move(cluster, second.id)
    await cluster.until(lambda: not first.disk.exists("/data/t-0"))
    await second.crash()
    await first.stop()
    cluster.zookeeper.restore(backup)
    first.disk.remove("/data/.metadata-index")
    await first.start()
    await trim_the_log(cluster)
    return second


def test_a_broker_notices_a_restored_zookeeper_that_was_trimmed_since():
    brokers = []

    @simulated(2)
    async def come_back(cluster):
        brokers.append(await restore_and_trim_without_the_only_replica(cluster))
        await brokers[0].start()

    with pytest.RaisesGroup(
        pytest.RaisesExc(ClusterError, match="has other metadata"), flatten_subgroups=True
    ):
        come_back()
    assert b"only copy" in brokers[0].disk.read_file(f"/data/t-0/{0:020}.log")


@pytest.mark.parametrize("why", ["told to go on", "no checksums"])
@simulated(2)
async def test_a_broker_that_cannot_tell_sets_its_replica_aside(cluster, monkeypatch, why):
    if why == "no checksums":  # As when an older release trims the log.

        async def keep_none(*arguments):
            return True

        monkeypatch.setattr(zookeeper_store, "keep_checksums", keep_none)
    second = await restore_and_trim_without_the_only_replica(cluster)
    if why == "told to go on":
        second.disk.remove("/data/.metadata-index")
    await second.start()
    await second.restart()
    assert kept_aside(second, b"only copy")


@pytest.mark.parametrize("absence", ["stopped", "cut off"])
@simulated(3)
async def test_a_replica_that_has_truly_moved_is_deleted_however_long_ago(cluster, absence):
    await cluster.create_topic("t", 1, 3)
    await cluster.produce("t", b"moved")
    away = cluster.brokers[3]
    await trio.sleep(2)
    await away.stop() if absence == "stopped" else cluster.zookeeper.cut_off(away.name)
    await cluster.until(lambda: not cluster.image.is_live(3))
    await move(cluster, 1, 2)
    await trim_the_log(cluster)
    await away.start() if absence == "stopped" else cluster.zookeeper.heal()
    await cluster.until(lambda: not away.disk.exists("/data/t-0"))
    assert not kept_aside(away, b"moved")


@simulated(3)
async def test_a_repaired_replica_is_copied_again(cluster):
    await cluster.create_topic("t", 1, 3)
    for value in b"first", b"second", b"third":
        await cluster.produce("t", value)
    broker, path = cluster.brokers[3], f"/data/t-0/{0:020}.log"
    await broker.stop()
    whole = broker.disk.read_file(path)
    broker.disk.write_file(path, whole.replace(b"second", b"sec0nd"))
    findings = check_directory(broker.disk, "/data")["t-0"]
    assert list(repair(broker.disk, "/data", findings, cluster.random))
    await broker.start()
    await cluster.until(lambda: 3 in cluster.image.topics["t"].partitions[0].isr)
    assert broker.disk.read_file(path) == whole
    assert not [name for name in broker.disk.list_directory("/data") if "repaired" in name]
