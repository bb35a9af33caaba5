"""Replicas inside whole simulated brokers: syncs, roles, files and failing disks."""

import errno

import trio
from klamm.broker.controller.partitions import reassign
from klamm.broker.metadata.image import ConfigKind
from klamm.broker.metadata.records import ConfigsChanged, Decision
from klamm.protocol.errors import ErrorCode
from simulation.scene import TOPIC, A, B, C, scenario

NO_SYNC = {"log.flush.before.ack": "false"}
FOLDER = f"/data/{TOPIC}-0"


def count_syncs(scene, node):
    syncs = []

    def note(operation, path):
        if operation == "sync" and path.endswith(".log"):
            syncs.append(path)

    scene.world.disk(node).before_io = note
    return syncs


@scenario()
async def test_pipelined_requests_share_syncs(scene):
    await scene.create(A)
    scene.world.workers(A).latency = (0.1, 0.1)
    syncs = count_syncs(scene, A)
    batches = [scene.batch(b"%d" % number) for number in range(50)]
    answers = await scene.client.produce(A, scene.topic_id, 0, batches)
    assert [answer.base_offset for answer in answers] == list(range(50))
    assert len(syncs) <= 2


@scenario()
async def test_a_record_is_neither_acknowledged_nor_read_before_its_sync(scene):
    await scene.create(A)
    scene.world.workers(A).latency = (5, 5)
    assert await scene.try_write(A, b"slow", acks=1) is None
    assert await scene.read(A) == []
    await trio.sleep(5)
    assert await scene.read(A) == [b"slow"]


@scenario(NO_SYNC)
async def test_without_flush_before_ack_syncs_follow_later(scene):
    await scene.create(A)
    syncs = count_syncs(scene, A)
    await scene.write(A, b"value")
    await trio.sleep(50)
    assert (await scene.read(A), syncs) == ([b"value"], [])
    await trio.sleep(11)
    assert scene.replica(A).log.synced_offset == 1


@scenario(NO_SYNC)
async def test_flush_messages_and_flush_ms_start_syncs(scene):
    await scene.create(A, configs={"flush.messages": "3", "flush.ms": "2000"})
    synced = []
    for _ in range(7):
        await scene.write(A, b"value")
        await trio.sleep(0.1)
        synced.append(scene.replica(A).log.synced_offset)
    await trio.sleep(2)
    assert [*synced, scene.replica(A).log.synced_offset] == [0, 0, 3, 3, 3, 6, 6, 7]


@scenario(NO_SYNC)
async def test_flush_messages_of_one_syncs_before_the_answer_as_in_kafka(scene):
    await scene.create(A, configs={"flush.messages": "1"})
    scene.world.workers(A).latency = (0.5, 0.5)
    await scene.write(A, b"value")
    assert scene.replica(A).log.synced_offset == 1


@scenario(NO_SYNC)
async def test_a_closed_segment_is_synced_soon(scene):
    await scene.create(A, configs={"internal.segment.bytes": "100"})
    await scene.write(A, b"first")
    await scene.write(A, b"second")
    await trio.sleep(6)
    assert scene.replica(A).log.synced_offset == 2


@scenario()
async def test_a_new_partition_does_not_wait_out_a_parked_fetch(scene):
    await scene.world.create_topic("earlier", replicas=(A, B))
    await scene.settle()
    started = trio.current_time()
    await scene.world.create_topic(TOPIC, replicas=(A, B))
    await scene.led_by(A)
    await scene.write(A, b"value")
    assert trio.current_time() - started < 0.2  # of virtual time; the fetch waits for 0.5


@scenario({"min.insync.replicas": "2"})
async def test_the_isr_shrinks_and_grows(scene):
    await scene.create(A, B, C)
    scene.world.cut(A, C)
    assert await scene.try_write(A, b"waits for C") is None
    await scene.until(lambda: scene.replica(A).state.isr == (A, B))
    await scene.write(A, b"without C")
    await scene.heal()
    assert scene.copies()[C] == [b"waits for C", b"without C"]


@scenario()
async def test_a_changed_minimum_applies_at_once(scene):
    await scene.create(A, B, configs={"min.insync.replicas": "2"})
    await scene.world.stop(B)
    await scene.write(A, b"held back", acks=1)
    assert await scene.read(A) == []
    change = ConfigsChanged(ConfigKind.TOPIC, TOPIC, {"min.insync.replicas": "1"})
    await scene.world.propose(lambda image: Decision(None, [change]), A)
    assert await scene.read(A) == [b"held back"]


@scenario()
async def test_deleting_records_waits_for_live_followers(scene):
    await scene.create(A, B, C)
    await scene.write(A, b"deleted")
    await scene.write(A, b"kept")
    await scene.world.stop(C)
    assert await scene.replica(A).delete_before(1, trio.current_time() + 0.2) == 1
    assert scene.replica(B).log.start_offset == 1
    await scene.heal()
    assert scene.copies()[C] == [b"kept"]


@scenario()
async def test_a_new_replica_starts_where_the_leader_does_even_inside_a_batch(scene):
    await scene.create(A, B)
    await scene.world.cluster.produce(TOPIC, b"a", b"b", b"c")
    await scene.replica(A).delete_before(2, trio.current_time() + 1)
    await scene.world.propose(lambda image: reassign(image, TOPIC, 0, (A, C)))
    await scene.settle()
    assert scene.copies() == {A: [b"c"], C: [b"c"]}
    assert not scene.world.disk(B).exists(FOLDER)


@scenario()
async def test_a_new_replica_catches_up_with_a_log_that_compaction_emptied(scene):
    configs = {
        "cleanup.policy": "compact",
        "delete.retention.ms": "0",
        "max.compaction.lag.ms": "1000",
    }
    await scene.create(A, configs=configs)
    await scene.write(A, None, key=b"key")
    await trio.sleep(100)
    assert scene.copies() == {A: []}
    await scene.world.propose(lambda image: reassign(image, TOPIC, 0, (A, B)))
    await scene.settle()
    assert scene.replica(B).log.end_offset == 1


@scenario()
async def test_what_was_deleted_while_a_broker_was_away_goes_and_the_unknown_stays(scene):
    await scene.create(A, B)
    await scene.write(A, b"value")
    await scene.world.stop(B)
    await scene.world.delete_topic(TOPIC)
    disk = scene.world.disk(B)
    disk.make_directory("/data/unknown-0")
    disk.write_file("/data/unknown-0/partition.metadata", b"version: 0\ntopic_id: " + b"Q" * 22)
    await scene.heal()
    assert not disk.exists(FOLDER)
    assert disk.exists("/data/unknown-0")


@scenario()
async def test_a_leader_whose_topic_id_is_damaged_early_does_not_empty_its_followers(scene):
    await scene.create(A, B)
    await scene.write(A, b"kept")
    await scene.world.cut_power(A, B)
    scene.world.disk(A).write_file(f"{FOLDER}/partition.metadata", b"damaged")
    scene.world.disk(A).discard("/data/klamm-checkpoint")
    await scene.heal()
    assert scene.copies() == {A: [b"kept"], B: [b"kept"]}


@scenario()
async def test_records_without_a_topic_id_are_not_taken_for_a_new_topic_of_their_name(scene):
    await scene.create(A)
    await scene.write(A, b"old")
    await scene.world.crash(A)
    scene.world.disk(A).remove(f"{FOLDER}/partition.metadata")
    scene.world.disk(A).remove(f"{FOLDER}/{scene.topic_id.hex()}.topic")
    scene.world.disk(A).discard("/data/klamm-checkpoint")
    await scene.world.delete_topic(TOPIC)
    await scene.heal()
    await scene.create(A)
    assert scene.copies() == {A: []}


@scenario()
async def test_a_lone_replica_on_a_full_disk_serves_reads_and_goes_on_when_there_is_room(scene):
    await scene.create(A)
    await scene.write(A, b"before")
    scene.world.disk(A).free_bytes = 10
    answer = await scene.send(A, scene.batch(b"refused"))
    assert answer.error_code == ErrorCode.KAFKA_STORAGE_ERROR
    assert await scene.read(A) == [b"before"]
    scene.world.disk(A).free_bytes = None
    await scene.write(A, b"after")
    assert await scene.values() == [b"before", b"after"]


@scenario()
async def test_a_leader_whose_sync_fails_hands_over_and_comes_back(scene):
    await scene.create(A, B)
    await scene.write(A, b"before")
    scene.world.disk(A).fail_once("sync", path=".log")
    answer = await scene.send(A, scene.batch(b"unknown"))
    assert answer.error_code == ErrorCode.KAFKA_STORAGE_ERROR
    await scene.led_by(B)
    await scene.write(B, b"after")
    await scene.settle()
    assert scene.copies()[A] == scene.copies()[B]


@scenario()
async def test_a_follower_on_a_full_disk_does_not_hold_up_writes(scene):
    await scene.create(A, B)
    scene.world.disk(B).free_bytes = 0
    await scene.write(A, b"value")
    assert scene.state.isr == (A,)
    await scene.heal()
    assert scene.copies()[B] == [b"value"]


@scenario()
async def test_a_sync_that_lacks_a_descriptor_is_tried_again(scene):
    await scene.create(A)
    scene.world.disk(A).fail_once("sync_directory", errno.EMFILE, path=FOLDER)
    assert await scene.write(A, b"value") == 0


@scenario()
async def test_a_leader_out_of_touch_stops_unless_it_has_the_only_replica(scene):
    await scene.world.create_topic("lone", replicas=(A,))
    await scene.create(A, B)
    scene.zookeeper.cut_off(scene.world.name(A))
    await trio.sleep(20)
    answer = await scene.send(A, scene.batch(b"would be lost"), acks=1)
    assert answer.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert scene.world.replica(A, "lone").is_leader


@scenario()
async def test_leadership_is_reported_at_once_and_at_each_change(scene):
    await scene.create(A, B)
    epochs = []
    scene.services(A).replicas.on_leadership(
        TOPIC, lambda index, replica: epochs.append(replica and replica.leader_epoch)
    )
    await scene.lead(B)
    await scene.settle()
    await scene.lead(A)
    await scene.world.delete_topic(TOPIC)
    await scene.settle()
    assert epochs == [0, None, 2, None]


@scenario()
async def test_thousands_of_partitions_cost_no_task_and_no_file(scene):
    await scene.create(A, B)
    before = trio.lowlevel.current_statistics().tasks_living
    await scene.world.create_topic("wide", 2000, (A, B))
    await scene.settle()
    assert trio.lowlevel.current_statistics().tasks_living < before + 10
    assert not any(name.startswith("wide") for name in scene.world.disk(B).list_directory("/data"))


@scenario()
async def test_idle_partitions_add_nothing_to_a_write(scene):
    await scene.world.create_topic("idle", 100, (A, B))
    await scene.create(A, B)
    await trio.sleep(1)
    replicas, looked_at = scene.services(A).replicas, set()
    leader = replicas.leader
    replicas.leader = lambda topic, *rest: looked_at.add(topic) or leader(topic, *rest)
    await scene.write(A, b"value")
    await trio.sleep(1)
    assert looked_at == {TOPIC}
    await scene.world.cluster.produce("idle", b"wakes it", index=42)


@scenario()
async def test_a_follower_learns_the_high_watermark_after_a_truncation_with_no_new_write(scene):
    await scene.create(A, B, C)
    scene.world.cut(A, B)
    await scene.write(A, b"on A and C", acks=1)
    await scene.until(lambda: scene.replica(C).log.end_offset)
    scene.world.cut(A, C)
    await scene.write(A, b"only on A", acks=1)
    await scene.world.crash(A)
    await scene.lead(C)
    await scene.heal()
    assert scene.replica(A).high_watermark == 1


@scenario()
async def test_retention_runs_soon_after_a_start(scene):
    await scene.create(A, configs={"retention.ms": "1000"})
    await scene.write(A, b"expires")
    await trio.sleep(40)
    assert scene.replica(A).log.start_offset == 1


@scenario()
async def test_a_partition_made_below_its_minimum_outlives_the_disk_of_its_first_leader(scene):
    await scene.world.stop(B)
    await scene.world.create_topic(TOPIC, replicas=(A, B), configs={"min.insync.replicas": "2"})
    await scene.world.wipe(A)
    await scene.heal()
    assert await scene.write(B, b"value") == 0
