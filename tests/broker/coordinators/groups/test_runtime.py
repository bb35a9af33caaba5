"""The coordinator runtime, in whole brokers."""

import pytest
import trio
from klamm.broker.coordinators.groups.group import Committer
from klamm.broker.coordinators.groups.records import OffsetCommitKey, OffsetCommitValue
from klamm.broker.coordinators.groups.state import Groups
from klamm.broker.coordinators.machine import TransactionOwner
from klamm.protocol.errors import ErrorCode as E
from klamm.protocol.errors import KafkaError
from klamm.protocol.messages.delete_topics import DELETE_TOPICS, DeleteTopicsRequest
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from klamm.protocol.messages.join_group import JOIN_GROUP
from klamm.protocol.messages.offset_commit import OFFSET_COMMIT
from klamm.protocol.messages.offset_fetch import OFFSET_FETCH
from klamm.protocol.messages.sync_group import SYNC_GROUP
from support import group_requests as build
from support.group_machine import check_shards, groups_on
from support.group_requests import codes_in, offsets_in
from support.simulated import simulated

OFFSETS = "__consumer_offsets"
FEW = {"offsets.topic.num.partitions": "2", "min.insync.replicas": "2"}


async def coordinator_of(cluster):
    await cluster.request(FIND_COORDINATOR, FindCoordinatorRequest(key="g"), 3)
    return await cluster.leader(OFFSETS, cluster.running[0].services.groups.partition_of("g"))


async def commit(broker, offset):
    request = build.commit("g", "orders", {0: offset})
    return codes_in(await broker.request(OFFSET_COMMIT, request, 9))[0]


async def fetch(broker, stable=False):
    response = await broker.request(OFFSET_FETCH, build.fetch("g", "orders", stable=stable), 7)
    return response.error_code or codes_in(response)[0] or offsets_in(response)[0]


async def committed_once(cluster, offset):
    await cluster.create_topic("orders")
    broker = await coordinator_of(cluster)
    assert await commit(broker, offset) == E.NONE
    return broker


@pytest.mark.parametrize("brokers", [1, 3])
def test_a_first_group_needs_no_retry_and_one_partitions_files(brokers):
    @simulated(brokers)
    async def scenario(cluster):
        found = await cluster.request(FIND_COORDINATOR, FindCoordinatorRequest(key="g"), 3)
        broker = cluster.brokers[found.node_id]
        joined = await broker.request(JOIN_GROUP, build.join("g"), 3)
        synced = await broker.request(SYNC_GROUP, build.sync("g", joined.member_id, 1), 3)
        assert (joined.error_code, synced.error_code) == (E.NONE, E.NONE)
        assert len(cluster.image.topics[OFFSETS].partitions) == 50
        assert sum(name.startswith(OFFSETS) for name in broker.disk.list_directory("/data")) == 1

    scenario()


@simulated()
async def test_a_request_waits_for_its_partition_to_load(cluster):
    broker = await committed_once(cluster, 0)
    with await broker.connect() as client:
        for offset in range(1, 60):
            request = build.commit("g", "orders", {0: offset}, note="x" * 4000)
            await client.request(OFFSET_COMMIT, request, 9)
    await broker.power_cut()
    await broker.start()
    assert await fetch(broker) == 59
    check_shards(cluster)


@simulated(3, FEW)
async def test_offsets_follow_the_coordinator_and_waiting_members_are_sent_away(cluster):
    old = await committed_once(cluster, 42)
    await old.request(JOIN_GROUP, build.join("g"), 3)
    async with trio.open_nursery() as nursery:

        async def wait_in_join():
            response = await old.request(JOIN_GROUP, build.join("g"), 3)
            assert response.error_code == E.NOT_COORDINATOR

        nursery.start_soon(wait_in_join)
        await cluster.until(lambda: len(groups_on(old)[0].members) == 2)
        await old.services.cluster.leave()
    assert await fetch(old) == E.NOT_COORDINATOR
    await old.crash()
    assert await fetch(await coordinator_of(cluster)) == 42


@simulated(3, FEW)
async def test_a_commit_that_no_follower_has_is_neither_confirmed_nor_shown(cluster):
    broker = await committed_once(cluster, 1)
    for other in cluster.running:
        if other is not broker:
            cluster.network.cut(broker.name, other.name)
    assert await commit(broker, 2) == E.COORDINATOR_NOT_AVAILABLE
    assert await fetch(broker) == E.COORDINATOR_NOT_AVAILABLE


@simulated(3, FEW)
async def test_with_too_few_replicas_offsets_can_be_read_and_not_changed(cluster):
    broker = await committed_once(cluster, 1)
    others = [each for each in cluster.running if each is not broker]
    for other in others:
        await other.stop()
    await broker.services.cluster.wait_for(lambda image: len(image.live_brokers()) == 1)
    assert await commit(broker, 2) == E.COORDINATOR_NOT_AVAILABLE
    assert await fetch(broker) == 1
    check_shards(cluster)


@simulated()
async def test_offsets_in_a_transaction_wait_for_its_marker_across_a_restart(cluster):
    broker = await committed_once(cluster, 1)

    async def commit_in_transaction(offset, producer):
        commits = [(OffsetCommitKey("g", "orders", 0), OffsetCommitValue(offset))]
        anyone = Committer("", None, -1, 5, True)
        await broker.services.groups.ask("g", Groups.commit, "g", anyone, commits, producer)

    async def end(producer, commit):
        shard = await broker.services.groups.shard_of("g")
        await shard.run(lambda state, turn: shard.write_marker(producer, commit, 0))

    await commit_in_transaction(2, TransactionOwner(7, 0))
    await broker.restart()
    assert (await fetch(broker), await fetch(broker, stable=True)) == (1, E.UNSTABLE_OFFSET_COMMIT)
    await end(TransactionOwner(7, 0), True)
    await commit_in_transaction(3, TransactionOwner(7, 0))
    await end(TransactionOwner(7, 1), False)
    with pytest.raises(KafkaError, match="INVALID_PRODUCER_EPOCH"):
        await commit_in_transaction(4, TransactionOwner(7, 0))
    assert await fetch(broker, stable=True) == 2
    check_shards(cluster)


@simulated()
async def test_timers_fire_on_time_and_can_be_skipped_to(cluster):
    broker = await committed_once(cluster, 1)
    groups = broker.services.groups
    await broker.request(JOIN_GROUP, build.join("g", session_timeout_ms=5000), 3)
    (group,) = groups_on(broker)
    await trio.sleep(4.99)
    assert group.state == "CompletingRebalance"
    await trio.sleep(0.02)
    assert group.state == "Empty"
    groups.skip(8 * 24 * 3600 * 1000)
    assert await fetch(broker) == -1
    assert groups_on(broker) == []


@simulated()
async def test_timers_that_fall_due_in_all_shards_run_a_few_shards_at_a_time(cluster):
    groups, times = (await committed_once(cluster, 1)).services.groups, []

    def note(turn):
        times.append(turn.now)

    groups.tell_all(lambda state, turn: state.timers.set(turn.now + 10, note))
    await trio.sleep(0.1)
    assert len(times) == 50 and max(map(times.count, times)) == 4
    groups.tell_all(lambda state, turn: state.timers.set(turn.now + 10, note))
    groups.skip(10)
    assert len(times) == 100


@simulated()
async def test_offsets_are_deleted_with_their_topic(cluster):
    broker = await committed_once(cluster, 1)
    await broker.request(
        DELETE_TOPICS, DeleteTopicsRequest(topic_names=["orders"], timeout_ms=5000), 5
    )
    shard = await broker.services.groups.shard(-1, "g")
    await cluster.until(lambda: not shard.state.offsets.committed, timeout=1)


@simulated()
async def test_a_command_that_breaks_leaves_no_trace(cluster):
    def broken(state, turn):
        state.offsets.committed.clear()
        raise RuntimeError

    broker = await committed_once(cluster, 1)
    with pytest.raises(RuntimeError):
        await broker.services.groups.ask("g", broken)
    assert await fetch(broker) == 1


@simulated(1, FEW)
async def test_a_job_starts_after_the_commit_and_is_retried_until_it_succeeds(cluster):
    broker = await committed_once(cluster, 1)
    seen = []

    async def worker(shard, job):
        seen.append((job, shard.replica.high_watermark))
        if len(seen) == 1:
            raise KafkaError(E.REQUEST_TIMED_OUT)

    def command(state, turn):
        turn.follow_up("job")
        state.delete(turn, "g")

    broker.services.groups._worker = worker
    await broker.services.groups.ask("g", command)
    await trio.sleep(10)
    assert seen == [("job", 3)] * 2


@simulated(1, FEW)
async def test_a_failed_sync_sends_away_held_and_parked_replies(cluster):
    broker = await committed_once(cluster, 1)
    await broker.request(JOIN_GROUP, build.join("g"), 3)
    async with trio.open_nursery() as nursery:

        async def wait_in_join():
            response = await broker.request(JOIN_GROUP, build.join("g"), 3)
            assert response.error_code == E.NOT_COORDINATOR

        nursery.start_soon(wait_in_join)
        await cluster.until(lambda: len(groups_on(broker)[0].members) == 2)
        broker.disk.fail_once("sync", path=OFFSETS)
        started = trio.current_time()
        member = next(iter(groups_on(broker)[0].members.by_id))
        response = await broker.request(
            OFFSET_COMMIT, build.commit("g", "orders", {0: 2}, member, 1), 9
        )
        assert codes_in(response) == [E.NOT_COORDINATOR]
    assert trio.current_time() - started < 1
