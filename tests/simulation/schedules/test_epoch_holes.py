"""Leader epochs, broker epochs and topic ids. Each schedule also runs without its rule."""

import math

import pytest
from klamm.broker.metadata import apply, decisions
from klamm.broker.replication.fetcher import Fetcher
from klamm.broker.replication.replica import Replica
from klamm.broker.replication.replicas import Replicas
from klamm.protocol.errors import ErrorCode
from klamm.protocol.records import Record, build_batch
from klamm.storage.data_dir import DataDirectory
from simulation.scene import TOPIC, A, B, C, hole, never_compare_logs, play, promise


def truncate_to_the_high_watermark_at_start(monkeypatch):
    open_log = DataDirectory.open_log

    def open_and_cut(*arguments, **options):
        log = open_log(*arguments, **options)
        log.truncate_to(log.high_watermark)
        return log

    monkeypatch.setattr(DataDirectory, "open_log", open_and_cut)


@hole(truncate_to_the_high_watermark_at_start)
async def test_kip_101_a_follower_keeps_what_lies_above_its_high_watermark(scene):
    await scene.create(A, B)
    await scene.write(A, b"acknowledged")
    await scene.world.cut_power(A, B)
    await scene.start(B)
    await scene.led_by(B)
    promise(await scene.values() == [b"acknowledged"], "the record is lost")


def compare_only_the_end_of_the_epoch(monkeypatch):
    def diverging(self, last_fetched_epoch, offset, follower):
        epoch, end_offset = self.log.end_of_epoch(last_fetched_epoch)
        return (epoch, end_offset) if end_offset < offset else None

    monkeypatch.setattr(Replica, "diverging", diverging)


@hole(compare_only_the_end_of_the_epoch)
async def test_kip_279_logs_agree_after_leaders_took_quick_turns(scene):
    await scene.create(A, B)
    scene.world.cut(A, B)
    await scene.write(A, b"a in epoch 0", acks=1)
    await scene.lead(B)
    await scene.write(B, b"b in epoch 1", acks=1)
    await scene.write(B, b"b in epoch 1 again", acks=1)
    await scene.lead(A)
    await scene.write(A, b"a in epoch 2", acks=1)
    await scene.lead(B)
    await scene.heal()
    promise(scene.copies()[A] == scene.copies()[B], "the logs differ")


@pytest.mark.parametrize("stray_records", [2, 3])
def test_a_follower_that_parted_below_the_leaders_start_copies_afresh(stray_records):
    async def script(scene):
        await scene.create(A, B)
        scene.world.cut(A, B)
        for _ in range(stray_records):
            await scene.write(A, b"stray", acks=1)
        await scene.world.crash(A)
        await scene.led_by(B)
        values = [b"deleted", b"deleted too", b"kept"]
        batch = build_batch([Record(None, value) for value in values], scene.world.now())
        assert not (await scene.send(B, batch)).error_code
        await scene.replica(B).delete_before(2, math.inf)
        await scene.start(A)
        await scene.heal()
        assert scene.copies() == {A: [b"kept"], B: [b"kept"]}

    play(script)


def ignore_the_epoch_in_requests(monkeypatch):
    leader = Replicas.leader
    monkeypatch.setattr(Replicas, "leader", lambda self, name, index, *_: leader(self, name, index))


@hole(ignore_the_epoch_in_requests)
async def test_kip_320_a_deposed_leader_does_not_make_a_consumer_reset(scene):
    await scene.create(A, B, C)
    scene.zookeeper.cut_off(scene.world.name(A))
    await scene.world.propose(
        lambda image: decisions.fence(image, {A: image.brokers[A].epoch}), node=B
    )
    await scene.write(B, b"new")
    epoch = scene.state.leader_epoch
    answer = await scene.client.fetch(A, scene.topic_id, 0, 1, epoch)
    promise(answer.error_code == ErrorCode.UNKNOWN_LEADER_EPOCH, answer.error_code.name)
    promise(await scene.client.latest_offset(A, TOPIC, 0, epoch) is None, "an old offset")


def take_answers_from_any_epoch(monkeypatch):
    monkeypatch.setattr(Fetcher, "_current", lambda self, key: self._replicas.get(key))
    # Or the new role would end the fetch that is under way.
    monkeypatch.setattr("klamm.broker.replication.fetcher._GRACE_SECONDS", 60)


@hole(take_answers_from_any_epoch)
async def test_kip_320_a_fetch_held_across_two_elections_is_dropped(scene):
    await scene.create(A, B, partitions=2)
    scene.world.cut(A, B)
    await scene.write(A, b"cut off later", acks=1)
    # The answer with that record waits in the network, while A follows B and drops the record.
    await scene.lead(B)
    await scene.until(lambda: not scene.replica(A).is_leader)
    scene.replica(A).log.truncate_to(0)
    await scene.lead(A)
    await scene.until(lambda: scene.replica(B).leader_epoch == 2)
    appended = []
    scene.replica(B).watch(lambda: appended.append(scene.replica(B).log.end_offset))
    await scene.heal()
    promise(not any(appended), "the follower stored a record that its leader lacks")


def tell_the_latest_offset_at_once(monkeypatch):
    monkeypatch.setattr(Replica, "knows_latest_offset", True)


@hole(tell_the_latest_offset_at_once)
async def test_kip_207_the_latest_offset_never_goes_back(scene):
    await scene.create(A, B, C)
    leader = scene.replica(A)

    def cut_off_at_the_commit():
        if leader.high_watermark:
            scene.world.cut(A, B)
            scene.world.cut(B, C)
        else:
            leader.watch(cut_off_at_the_commit)

    leader.watch(cut_off_at_the_commit)
    await scene.write(A, b"committed")
    assert await scene.client.latest_offset(A, TOPIC, 0) == 1
    await scene.lead(B)
    promise(await scene.client.latest_offset(B, TOPIC, 0) in (None, 1), "it went back")
    await scene.heal()
    assert await scene.client.latest_offset(B, TOPIC, 0) == 1


def ignore_broker_epochs(monkeypatch):
    monkeypatch.setattr(decisions, "is_live_at", lambda image, node, epoch: image.is_live(node))


@hole(ignore_broker_epochs)
async def test_kip_380_a_late_shutdown_does_not_hit_the_next_run(scene):
    await scene.create(A, B)
    last_run = {A: scene.services(A).cluster.broker_epoch}
    await scene.world.crash(A)
    await scene.heal()
    await scene.lead(A)
    await scene.world.propose(lambda image: decisions.fence(image, last_run, stopping=True))
    promise(scene.state.leader == A, "the new run was deposed")


def keep_the_leader_epoch_across_a_restart(monkeypatch):
    never_compare_logs(monkeypatch)
    revise = apply.Draft._revise
    monkeypatch.setattr(
        apply.Draft,
        "_revise",
        lambda self, *arguments, restarted=None, **rest: revise(self, *arguments, **rest),
    )


@hole(keep_the_leader_epoch_across_a_restart)
async def test_a_leader_that_restarts_without_its_unsynced_tail_begins_a_new_epoch(scene):
    await scene.create(A, B)
    await scene.write(A, b"first")
    scene.world.workers(A).latency = (100, 100)
    assert await scene.try_write(A, b"only B syncs this") is None
    scene.world.cut(A, B)
    scene.drop_unsynced_writes(A)
    await scene.world.cut_power(A)
    await scene.start(A)
    await scene.led_by(A)
    await scene.write(A, b"in its place", acks=1)
    await scene.heal()
    promise(scene.copies()[A] == scene.copies()[B], "the logs differ")


def know_logs_by_name_alone(monkeypatch):
    monkeypatch.setattr(DataDirectory, "remove_partition", lambda *arguments: None)
    monkeypatch.setattr(DataDirectory, "_make_way", lambda *arguments: None)


@hole(know_logs_by_name_alone)
async def test_kip_516_a_topic_made_again_while_a_replica_is_down_starts_empty(scene):
    await scene.create(A, B)
    await scene.write(A, b"old")
    await scene.world.stop(A)
    await scene.world.stop(B)
    await scene.world.delete_topic(TOPIC)
    await scene.world.create_topic(TOPIC, replicas=(C, A, B))
    await scene.write(C, b"new")
    await scene.heal()
    promise(scene.copies() == {A: [b"new"], B: [b"new"], C: [b"new"]}, "old records came back")
