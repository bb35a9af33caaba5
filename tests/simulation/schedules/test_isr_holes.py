"""The ISR and the high watermark. Each schedule also runs without its rule."""

import trio
from klamm.broker.metadata import apply
from klamm.broker.replication import isr
from klamm.broker.replication.followers import Follower, Followers
from klamm.broker.replication.replica import Replica
from klamm.protocol.errors import ErrorCode
from klamm.storage.log import log as log_module
from msgspec.structs import replace
from simulation.scene import TOPIC, A, B, C, hole, never_compare_logs, promise

MIN_ISR_2 = {"min.insync.replicas": "2"}
NO_SYNC = {"log.flush.before.ack": "false"}
IDEMPOTENT = {"producer_id": 7, "producer_epoch": 0, "base_sequence": 0}


async def lag_out(scene, follower):
    """The follower leaves the ISR, and stays a member of the cluster."""
    scene.world.cut(A, follower)
    await scene.write(A, b"missed", acks=1)
    await scene.until(lambda: follower not in scene.replica(A).state.isr)


async def lose_the_leader(scene):
    """Whether B takes over from A."""
    scene.world.network.heal()
    await scene.world.cut_power(A)
    await scene.until(lambda: scene.state.leader != A)
    await trio.sleep(1)
    return scene.state.leader == B


def await_only_the_committed_isr(monkeypatch):
    def choose_awaited(self):
        self.awaited = [follower for follower in self.by_id.values() if follower.in_sync]

    monkeypatch.setattr(Followers, "_choose_awaited", choose_awaited)


@hole(await_only_the_committed_isr)
async def test_kip_497_an_expansion_whose_reply_is_lost_counts(scene):
    await scene.create(A, B)
    await lag_out(scene, B)
    commit = scene.zookeeper.commit

    def commit_and_lose_the_reply(*arguments):
        del scene.zookeeper.commit
        scene.zookeeper.cut_off(scene.world.name(A))
        scene.world.cut(A, B)
        return commit(*arguments)

    await trio.sleep(1)
    scene.zookeeper.commit = commit_and_lose_the_reply
    scene.world.network.heal()
    await scene.until(lambda: B in scene.state.isr)
    assert scene.replica(A).state.isr == (A,)

    offset = await scene.try_write(A, b"only on A")
    assert await lose_the_leader(scene)
    promise(offset is None or b"only on A" in await scene.values(), "the record is lost")


def let_anyone_join(monkeypatch):
    change_isr = isr.change_isr

    def change_unchecked(image, *arguments):
        brokers = {
            node: replace(image.brokers[node], epoch=epoch, fenced=False)
            for node, epoch in arguments[-1].items()
        }
        return change_isr(replace(image, brokers=image.brokers | brokers), *arguments)

    monkeypatch.setattr(isr, "change_isr", change_unchecked)
    monkeypatch.setattr(Follower, "may_join", lambda self, image: True)


@hole(let_anyone_join)
async def test_kip_841_a_broker_that_is_shutting_down_stays_out_of_the_isr(scene):
    await scene.create(A, B)
    await scene.services(B).cluster.leave()
    await scene.write(A, b"copied all the same")
    await scene.until(lambda: scene.replica(B).log.end_offset == 1)
    await trio.sleep(2)
    promise(scene.state.isr == (A,), "it joined again")


@hole(let_anyone_join, NO_SYNC)
async def test_kip_903_a_late_expansion_does_not_admit_a_broker_that_came_back_empty(scene):
    await scene.create(A, B)
    await lag_out(scene, B)
    await scene.write(A, b"acknowledged")
    scene.replica(A).log.sync()
    scene.zookeeper.cut_off(scene.world.name(A))
    scene.world.network.heal()
    await scene.until(lambda: scene.replica(A).followers.proposal)

    scene.world.cut(A, B)
    scene.drop_unsynced_writes(B)
    await scene.world.cut_power(B)
    await scene.start(B)
    scene.zookeeper.heal()
    await scene.until(lambda: not scene.replica(A).followers.proposal)

    promise(not await lose_the_leader(scene), "the empty replica leads")
    await scene.heal()
    assert b"acknowledged" in await scene.values()


def trust_a_broker_that_stopped_uncleanly(monkeypatch):
    never_compare_logs(monkeypatch)
    monkeypatch.setattr(apply, "after_loss", lambda partition, node, emptied: partition)


@hole(trust_a_broker_that_stopped_uncleanly, MIN_ISR_2 | NO_SYNC)
async def test_kip_966_the_last_in_sync_replica_is_not_elected_without_its_tail(scene):
    await scene.create(A, B)
    await scene.write(A, b"acknowledged")
    await scene.world.stop(B)
    scene.drop_unsynced_writes(A)
    await scene.world.cut_power(A)
    await scene.start(A)
    await scene.heal()
    promise(await scene.values() == [b"acknowledged"], "the record is lost")


def commit_below_the_minimum(monkeypatch):
    never_compare_logs(monkeypatch)
    monkeypatch.setattr(Replica, "under_min_isr", property(lambda _: False, lambda *_: None))


@hole(commit_below_the_minimum, MIN_ISR_2)
async def test_kip_966_nothing_is_read_that_an_eligible_replica_lacks(scene):
    await scene.create(A, B)
    await scene.world.stop(B)
    await scene.write(A, b"only on A", acks=1)
    read = await scene.read(A)
    await scene.world.cut_power(A)
    await scene.start(B)
    await scene.led_by(B)
    await scene.heal()
    promise((await scene.values())[: len(read)] == read, "a record that had been read is gone")


def admit_a_follower_at_any_offset(monkeypatch):
    admit = Followers.admit
    monkeypatch.setattr(
        Followers, "admit", lambda self, follower, _, *rest: admit(self, follower, 0, *rest)
    )


@hole(admit_a_follower_at_any_offset)
async def test_a_follower_joins_only_with_all_that_is_committed(scene):
    await scene.create(A, B)
    await scene.world.stop(B)
    await scene.write(A, b"acknowledged")
    scene.world.disk(B).before_io = lambda operation, path: (
        path.endswith(".log") and scene.world.disk(B).fail_once("write", path=".log")
    )
    await scene.start(B)
    for _ in range(100):
        await trio.sleep(0.002)
        promise(B not in scene.state.isr, "it joined without the record")


def acknowledge_duplicates_at_once(monkeypatch):
    append, outcome = Replica.append, Replica.outcome
    duplicates = set()

    def note_duplicates(self, batch, header, *rest):
        end_offset = self.log.end_offset
        base_offset = append(self, batch, header, *rest)
        if base_offset < end_offset:
            duplicates.add(base_offset + header.count)
        return base_offset

    monkeypatch.setattr(Replica, "append", note_duplicates)
    monkeypatch.setattr(
        Replica,
        "outcome",
        lambda self, end, *rest: ErrorCode.NONE if end in duplicates else outcome(self, end, *rest),
    )


@hole(acknowledge_duplicates_at_once)
async def test_a_retry_waits_for_the_high_watermark_too(scene):
    await scene.create(A, B)
    scene.world.cut(A, B)
    assert await scene.try_write(A, b"retried", **IDEMPOTENT) is None
    offset = await scene.try_write(A, b"retried", **IDEMPOTENT)
    assert await lose_the_leader(scene)
    promise(offset is None or await scene.values() == [b"retried"], "the record is lost")


def judge_by_the_high_watermark_alone(monkeypatch):
    def outcome(self, end_offset, acks_all, leader_epoch):
        return ErrorCode.NONE if self.high_watermark >= end_offset or not acks_all else None

    monkeypatch.setattr(Replica, "outcome", outcome)


@hole(judge_by_the_high_watermark_alone)
async def test_a_deposed_leader_fails_the_writes_that_wait(scene):
    await scene.create(A, B)
    scene.world.cut(A, B)

    async def depose():
        await scene.until(lambda: scene.replica(A).log.end_offset)
        await scene.lead(B)
        await scene.write(B, b"in its place", acks=1)
        await scene.heal()
        scene.replica(A).notify()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(depose)
        offset = await scene.try_write(A, b"waiting")
    assert await scene.values() == [b"in its place"]
    promise(offset is None, "a lost write was acknowledged")


@hole(commit_below_the_minimum, MIN_ISR_2)
async def test_a_write_fails_when_the_isr_shrinks_below_the_minimum_under_it(scene):
    await scene.create(A, B)
    scene.world.cut(A, B)

    async def shrink():
        await scene.until(lambda: scene.replica(A).log.end_offset)
        await scene.world.stop(B)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(shrink)
        answer = await scene.send(A, scene.batch(b"one copy"))
    promise(answer.error_code == ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND, "it was confirmed")
    answer = await scene.send(A, scene.batch(b"refused"))
    assert answer.error_code == ErrorCode.NOT_ENOUGH_REPLICAS


def retain_without_regard_to_the_high_watermark(monkeypatch):
    retained_from = log_module.retained_from
    monkeypatch.setattr(
        log_module,
        "retained_from",
        lambda segments, config, _, now: retained_from(segments, config, 2**62, now),
    )


@hole(retain_without_regard_to_the_high_watermark)
async def test_retention_does_not_commit_what_a_follower_lacks(scene):
    await scene.create(A, B, configs={"retention.ms": "1000"})
    scene.world.cut(A, B)
    await scene.write(A, b"only on A", acks=1)
    await trio.sleep(2)
    await scene.services(A).replicas.maintain()
    latest = await scene.client.latest_offset(A, TOPIC, 0)
    promise(latest == 0, "the high watermark passed the follower")


def report_what_is_not_synced(monkeypatch):
    never_compare_logs(monkeypatch)
    monkeypatch.setattr(Replica, "safe_end", property(lambda self: self.log.end_offset))


@hole(report_what_is_not_synced, MIN_ISR_2)
async def test_a_power_cut_on_all_brokers_loses_nothing_acknowledged(scene):
    await scene.create(A, B, C)
    for node in (B, C):
        scene.world.workers(node).latency = (0.5, 0.5)
        scene.drop_unsynced_writes(node)
    await scene.write(A, b"acknowledged")
    await scene.world.cut_power(A, B, C)
    await scene.start(B)
    await scene.start(C)
    await scene.led_by(B)
    await scene.heal()
    promise(await scene.values() == [b"acknowledged"], "the record is lost")
