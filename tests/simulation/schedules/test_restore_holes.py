"""A replica that has lost records never makes the others lose them.

Each schedule with `@hole` also runs without its rule.
"""

import pytest
import trio
from klamm.broker.cluster import cluster
from klamm.broker.controller.partitions import reassign
from klamm.broker.metadata import apply, leadership
from klamm.broker.replication import departures, election, log_ends, vetting
from klamm.broker.replication.vetting import Vetting
from klamm.storage import run_marks
from klamm.storage.diverged import Diverged
from msgspec.structs import replace
from simulation import restores
from simulation.scene import (
    TOPIC,
    A,
    B,
    C,
    hole,
    never_compare_logs,
    play,
    promise,
    scenario,
)
from simulation.schedules.test_storage_holes import COMPACTED, RETENTION_SECONDS
from simulation.workloads import table_of

MIN_ISR_2 = {"min.insync.replicas": "2"}
OLD, NEW = b"<in the copy>", b"<after the copy>"
WAIT_SECONDS = 300


async def copy_and_write_on(scene, *replicas, stopped=False, victim=A):
    """Returns a copy of the victim's disk that lacks the last record."""
    await scene.create(*replicas)
    await scene.write(A, OLD)
    if stopped:
        await scene.world.stop(victim)
    copy = restores.copy_disk(scene.world, victim)
    await scene.heal()
    await scene.lead(A)
    await scene.settle()
    await scene.write(A, NEW)
    return copy


async def stop(scene, *nodes):
    for node in nodes:
        await scene.world.stop(node)


async def start_alone_and_offer_a_write(scene, node):
    """Once it has committed a record of its own, two histories cannot both be served."""
    await scene.start(node)
    await trio.sleep(10)
    await scene.try_write(node, b"another history")


async def nothing_is_lost(scene):
    await scene.heal()
    for node, values in scene.copies().items():
        promise(values[:2] == [OLD, NEW], f"broker {node} holds {values}")


# A copy that lacks the broker's last stamp


def trust_any_stamp(monkeypatch):
    monkeypatch.setattr(cluster, "lacks_last_stamp", lambda *arguments: False)


def check_nothing(monkeypatch):
    trust_any_stamp(monkeypatch)
    never_compare_logs(monkeypatch)


@hole(check_nothing, MIN_ISR_2)
async def test_an_intact_replica_leads_when_the_last_leader_is_an_older_copy(scene):
    copy = await copy_and_write_on(scene, A, B, C, stopped=True)
    await stop(scene, C, B, A)
    restores.put_back(scene.world, A, copy)
    await scene.start(A)
    await nothing_is_lost(scene)
    assert scene.state.leader == B
    assert any("is an older copy" in each for each in scene.world.warnings)


async def restore_the_only_replica_in_sync(scene):
    copy = await copy_and_write_on(scene, A, B, C, stopped=True)
    await stop(scene, C, B, A)
    restores.put_back(scene.world, A, copy)
    await start_alone_and_offer_a_write(scene, A)
    await nothing_is_lost(scene)


def elect_the_last_leader(monkeypatch):
    elect = leadership._elect
    monkeypatch.setattr(
        leadership,
        "_elect",
        lambda image, state: elect(replace(image, format=1), replace(state, emptied=())),
    )


def wait_for_nobody(monkeypatch):
    monkeypatch.setattr(election, "seconds_to_wait", lambda *arguments: 0)


def elect_the_first_replica(monkeypatch):
    never_compare_logs(monkeypatch)
    monkeypatch.setattr(election, "most_complete", min)


test_an_older_copy_is_known_by_its_stamp = hole(trust_any_stamp)(restore_the_only_replica_in_sync)
test_a_distrusted_last_leader_is_not_elected_again = hole(elect_the_last_leader)(
    restore_the_only_replica_in_sync
)
test_an_election_waits_for_the_others = hole(wait_for_nobody)(restore_the_only_replica_in_sync)
test_the_longest_log_is_elected = hole(elect_the_first_replica)(restore_the_only_replica_in_sync)


def stamp_only_at_a_start(monkeypatch):
    async def renew_nothing(self):
        pass

    monkeypatch.setattr(cluster.Cluster, "renew_stamp", renew_nothing)


@hole(stamp_only_at_a_start)
async def test_a_copy_of_a_running_broker_is_known_after_a_clean_stop(scene):
    copy = await copy_and_write_on(scene, A, B)
    await stop(scene, C, B, A)
    restores.put_back(scene.world, A, copy)
    await start_alone_and_offer_a_write(scene, A)
    await nothing_is_lost(scene)


@hole(stamp_only_at_a_start)
async def test_a_copy_of_a_running_broker_is_known_after_five_minutes(scene):
    await trio.sleep(60)
    copy = await copy_and_write_on(scene, A, B)
    await trio.sleep(300)
    await stop(scene, B)
    await scene.world.crash(A)
    restores.put_back(scene.world, A, copy)
    await start_alone_and_offer_a_write(scene, A)
    await nothing_is_lost(scene)


def overlook_missing_partitions(monkeypatch):
    monkeypatch.setattr(run_marks.RunMarks, "_forget_stamps", lambda *arguments, but: None)


@hole(overlook_missing_partitions)
async def test_a_leader_whose_partition_was_removed_waits_for_the_other_replica(scene):
    await copy_and_write_on(scene, A, B)
    await stop(scene, B, A)
    restores.remove_partition(scene.world, A, f"{TOPIC}-0")
    await start_alone_and_offer_a_write(scene, A)
    await nothing_is_lost(scene)


# The election among replicas that are not trusted


def compare_lengths_only(monkeypatch):
    monkeypatch.setattr(
        election, "most_complete", lambda logs: max(logs, key=lambda node: logs[node].end_offset)
    )


@hole(compare_lengths_only)
async def test_a_later_epoch_beats_a_longer_log(scene):
    await scene.create(A, B, C)
    await scene.write(A, OLD)
    scene.world.cut(A, B)
    scene.world.cut(A, C)
    for _ in range(3):
        await scene.write(A, b"never committed", acks=1)
    await scene.world.cut_power(A)
    await scene.led_by(B)
    await scene.write(B, NEW)
    await stop(scene, C, B)
    await scene.world.wipe(B)
    await nothing_is_lost(scene)


@scenario({"auto.leader.rebalance.enable": "false"})
async def test_an_election_goes_on_without_an_absent_replica_after_the_stated_wait(scene):
    copy = await copy_and_write_on(scene, A, B, C, stopped=True)
    await stop(scene, C, B, A)
    restores.put_back(scene.world, A, copy)
    await scene.start(A)
    await scene.start(B)
    await trio.sleep(WAIT_SECONDS - 2)
    assert scene.state.leader == -1
    await trio.sleep(4)
    assert scene.state.leader == B and await scene.values() == [OLD, NEW]
    assert any("Broker(s) [3] did not answer" in each for each in scene.world.warnings)


@scenario()
async def test_an_older_copy_never_leads_while_the_others_are_away(scene):
    copy = await copy_and_write_on(scene, A, B, stopped=True)
    await stop(scene, B, A)
    restores.put_back(scene.world, A, copy)
    await scene.start(A)
    await trio.sleep(2 * WAIT_SECONDS)
    assert scene.state.leader == -1
    await nothing_is_lost(scene)


@scenario({"log.flush.before.ack": "false"})
async def test_a_last_leader_that_was_killed_without_syncs_waits_only_briefly(scene):
    await copy_and_write_on(scene, A, B)
    await stop(scene, B)
    await scene.world.crash(A)
    await scene.start(A)
    await trio.sleep(election.SHORT_WAIT_SECONDS + 1)
    assert scene.state.leader == A and await scene.values() == [OLD, NEW]


# A copy from the same run, which looks like a kill


def lead_without_asking(monkeypatch):
    monkeypatch.setattr(Vetting, "lets_lead", lambda self, replica: True)


@hole(lead_without_asking)
async def test_a_restarted_leader_asks_the_others_before_it_takes_a_write(scene):
    copy = await copy_and_write_on(scene, A, B)
    await stop(scene, B)
    await scene.world.crash(A)
    restores.put_back(scene.world, A, copy)
    await scene.start(B)
    await scene.until(lambda: scene.state.eligible == (A,))
    scene.zookeeper.cut_off(scene.world.name(B))  # so that it does not come to fetch
    await scene.start(A)
    await trio.sleep(0.1)
    await scene.try_write(A, b"another history")
    await nothing_is_lost(scene)


def screen_no_follower(monkeypatch):
    monkeypatch.setattr(Vetting, "screen", lambda *arguments: False)


async def kill_all_and_restore_the_leader(scene):
    copy = await copy_and_write_on(scene, A, B, C)
    await scene.world.cut_power(A, B, C)
    restores.put_back(scene.world, A, copy)
    await scene.start(A)
    await scene.led_by(A)


@hole(screen_no_follower, MIN_ISR_2)
async def test_a_leader_hands_over_to_a_longer_log_even_if_its_watermark_trails(scene):
    await kill_all_and_restore_the_leader(scene)
    await scene.start(B)
    assert scene.replica(B).high_watermark < 2
    await nothing_is_lost(scene)
    assert any("lacks records that broker 2 has" in each for each in scene.world.warnings)


@hole(screen_no_follower)
async def test_a_partition_removed_before_any_checkpoint_is_copied_back(scene):
    await copy_and_write_on(scene, A, B)
    await scene.world.cut_power(A, B)
    restores.remove_partition(scene.world, A, f"{TOPIC}-0")
    await scene.start(A)
    await scene.led_by(A)
    await nothing_is_lost(scene)


def ignore_the_followers_watermark(monkeypatch):
    should_lead = vetting.should_lead
    monkeypatch.setattr(
        vetting,
        "should_lead",
        lambda replica, node, log: should_lead(replica, node, replace(log, high_watermark=0)),
    )


@hole(ignore_the_followers_watermark, MIN_ISR_2)
async def test_a_cut_below_a_followers_watermark_proves_the_leader_wrong(scene):
    copy = await copy_and_write_on(scene, A, B)
    await scene.settle()
    await stop(scene, B)
    await scene.world.crash(A)
    restores.put_back(scene.world, A, copy)
    await scene.start(A)
    await scene.write(A, b"never committed", acks=1)
    await scene.world.crash(A)
    await scene.start(A)
    await nothing_is_lost(scene)


def keep_trusting_followers(monkeypatch):
    monkeypatch.setattr(Vetting, "_expel", lambda *arguments: None)


@hole(keep_trusting_followers, {"replica.fetch.max.bytes": "1"})
async def test_a_follower_that_lacks_committed_records_leaves_the_isr(scene):
    await scene.create(A, B)
    copy = restores.copy_disk(scene.world, B)
    await scene.write(A, OLD)
    await scene.write(A, NEW)
    await scene.world.cut_power(B)
    restores.put_back(scene.world, B, copy)
    scene.world.cut(A, B)
    await scene.start(B)
    scene.world.workers(B).latency = (3, 3)  # It copies one batch for each sync.
    scene.world.network.heal()
    await scene.until(lambda: scene.replica(B).log.end_offset == 1)
    await scene.world.crash(A)
    scene.world.workers(B).latency = (0, 0)
    await trio.sleep(10)
    await scene.try_write(B, b"another history")
    await nothing_is_lost(scene)


@hole(screen_no_follower)
async def test_an_older_copy_does_not_bring_back_a_value_whose_tombstone_is_gone(scene):
    await scene.create(A, B, configs=COMPACTED)
    await scene.write(A, b"value", key=b"key")
    copy = restores.copy_disk(scene.world, B)
    await scene.write(A, None, key=b"key")
    await scene.write(A, b"rolls the segment", key=b"other")
    await trio.sleep(3 * RETENTION_SECONDS)
    assert await scene.values() == [b"rolls the segment"]
    await scene.world.crash(B)
    await scene.world.stop(A)
    await scene.start(A)
    restores.put_back(scene.world, B, copy)
    await scene.heal()
    promise(b"key" not in table_of(scene.world.copies(TOPIC, 0)[B]), "the value is back")


# Where no broker could know better


async def commit_another_history(scene):
    copy = await copy_and_write_on(scene, A, B)
    await scene.settle()
    await stop(scene, B)
    await scene.world.crash(A)
    restores.put_back(scene.world, A, copy)
    await start_alone_and_offer_a_write(scene, A)


def keep_nothing(monkeypatch):
    def refuse(self, origin):
        raise FileNotFoundError

    monkeypatch.setattr(Diverged, "next_path", refuse)


@hole(keep_nothing)
async def test_a_follower_keeps_what_it_must_cut_and_says_where(scene):
    await commit_another_history(scene)
    await scene.heal()
    assert scene.copies()[B] == [OLD, b"another history"]
    assert any("the records below 2 were committed" in each for each in scene.world.warnings)
    promise(restores.is_set_aside(scene.world, NEW), "the record is gone")


@scenario()
async def test_a_full_disk_does_not_block_the_cut(scene):
    await commit_another_history(scene)
    scene.world.cut(A, B)
    await scene.world.cluster.brokers[B].start()
    scene.world.disk(B).free_bytes = 0
    scene.world.network.heal()
    await scene.until(lambda: scene.replica(B).log.end_offset == 1)
    assert any("Cannot keep what is cut" in each for each in scene.world.warnings)
    await scene.heal()
    assert scene.copies()[B] == [OLD, b"another history"]


async def move(scene, *replicas):
    await scene.world.propose(lambda image: reassign(image, TOPIC, 0, replicas), A)
    await scene.until(lambda: scene.state.replicas == replicas)


def has_partition(scene, node):
    return scene.world.disk(node).exists(f"{restores.DATA}/{TOPIC}-0")


def delete_without_comparing(monkeypatch):
    monkeypatch.setattr(departures, "can_answer", lambda *arguments: False)


@hole(delete_without_comparing)
async def test_a_replica_that_has_moved_away_keeps_what_its_leader_lacks(scene):
    await commit_another_history(scene)
    await move(scene, A, C)
    await scene.heal()
    await scene.until(lambda: not has_partition(scene, B))
    promise(restores.is_set_aside(scene.world, NEW), "the record is gone")
    assert not restores.is_set_aside(scene.world, OLD)


@scenario()
async def test_a_replica_that_moves_away_and_back_before_it_is_compared_is_kept(scene):
    await commit_another_history(scene)
    await move(scene, A, C)
    scene.world.cut(A, B)
    await scene.world.cluster.brokers[B].start()
    await trio.sleep(5)
    assert has_partition(scene, B)
    await scene.world.propose(lambda image: reassign(image, TOPIC, 0, (A, B)), A)
    await trio.sleep(1)
    await scene.heal()
    assert scene.copies()[B] == [OLD, b"another history"]
    assert restores.is_set_aside(scene.world, NEW)


# Older metadata


def overlook_older_metadata(monkeypatch):
    async def notice_nothing(self, furthest):
        pass

    monkeypatch.setattr(cluster.Cluster, "_notice_older_metadata", notice_nothing)


@hole(overlook_older_metadata)
async def test_older_metadata_does_not_vouch_for_a_replica_that_has_since_fallen_behind(scene):
    await scene.create(A, B)
    await scene.write(A, OLD)
    backup = restores.copy_metadata(scene.world)
    await scene.world.crash(A)
    await scene.led_by(B)
    await scene.write(B, NEW)
    await restores.take_down(scene.world, B, C)
    restores.put_back_metadata(scene.world, backup)
    await start_alone_and_offer_a_write(scene, A)
    await nothing_is_lost(scene)


def reuse_epochs(monkeypatch):
    monkeypatch.setattr(apply, "after_lost_epochs", lambda state: state)


@hole(reuse_epochs)
async def test_no_leader_epoch_is_given_out_twice_after_older_metadata(scene):
    await scene.create(A, B)
    backup = restores.copy_metadata(scene.world)
    for node in (B, A) * 5:
        await scene.lead(node)
    seen = scene.state.leader_epoch
    await stop(scene, A, B, C)
    restores.put_back_metadata(scene.world, backup)
    await scene.heal()
    promise(scene.state.leader_epoch > seen, "clients would take the new leader for an old one")


@hole(lead_without_asking)
async def test_a_leader_skips_the_epochs_in_its_log_that_the_metadata_has_forgotten(scene):
    await scene.create(A)
    await trio.sleep(2)
    backup, index = restores.copy_metadata(scene.world), f"{restores.DATA}/.metadata-index"
    for _ in range(5):
        await stop(scene, A)
        await scene.start(A)
    await scene.write(A, OLD)
    seen = scene.state.leader_epoch
    await stop(scene, A, B, C)
    restores.put_back_metadata(scene.world, backup)
    scene.world.disk(A).write_file(index, b"")  # Nothing else tells it.
    await scene.start(A)
    await scene.led_by(A)
    promise(scene.state.leader_epoch > seen, "one epoch stands for two histories")


# Ordinary life


@scenario(MIN_ISR_2)
async def test_a_kill_leaves_a_broker_trusted_and_it_leads_at_once(scene):
    await copy_and_write_on(scene, A, B, C)
    await stop(scene, C, B)
    await scene.world.crash(A)
    await scene.start(A)
    await trio.sleep(0.001)
    assert scene.replica(A).is_leader


@scenario()
async def test_a_broker_keeps_its_stamp_when_it_is_fenced_and_an_idle_one_makes_no_more(scene):
    await copy_and_write_on(scene, A, B)
    await trio.sleep(40)
    scene.zookeeper.expire(scene.world.name(A))
    await trio.sleep(5)
    await scene.lead(A)
    await scene.settle()
    index = scene.world.newest_image().index
    await trio.sleep(400)
    assert scene.world.newest_image().index == index
    await stop(scene, B)
    await scene.world.crash(A)
    await scene.start(A)
    assert scene.state.leader == A


@pytest.mark.parametrize("how", ["stop", "crash"])
def test_a_rolling_restart_takes_one_election_a_broker_and_compares_no_logs(monkeypatch, how):
    compared = []
    log_end = log_ends.LogEnd
    monkeypatch.setattr(
        log_ends, "LogEnd", lambda **fields: compared.append(1) or log_end(**fields)
    )

    async def roll(scene):
        await scene.create(A, B, C, partitions=2)  # The second stays idle.
        for node in (A, B, C) * 2:
            await scene.lead(node)
            await scene.settle()
            await scene.write(node, b"value")
            epoch = scene.state.leader_epoch
            await getattr(scene.world, how)(node)
            await scene.until(lambda node=node: node not in scene.state.isr)
            await scene.heal()
            assert scene.state.leader_epoch == epoch + 1

    play(roll, MIN_ISR_2)
    assert not compared
