"""Share groups on simulated brokers: restarts, fencing, time, and logs with holes."""

import subprocess
import sys

import pytest
import trio
from klamm.broker.coordinators.shares import coordinator as calls
from klamm.broker.coordinators.shares.partition import SharePartition
from klamm.broker.coordinators.shares.store import StateStore
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import delete_records
from klamm.protocol.messages import initialize_share_group_state as initialization
from klamm.protocol.messages import read_share_group_state as reading
from klamm.protocol.messages import update_features as features
from klamm.protocol.messages import write_share_group_state as writing
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from klamm.protocol.records import Codec, Record, build_batch, iter_batches, iter_records
from klamm.storage.log.timestamps import ThreadedWalks
from simulation.scene import TOPIC, A, B, C, hole, play, promise, scenario
from simulation.shares import STATE_TOPIC, Member
from simulation.transactions import Transactor, create_internal_topics
from simulation.workloads import OFFSETS_TOPIC, Compacted
from support import share_requests as build
from support.group_machine import groups_on
from support.share_requests import ACCEPT, CLOSE, FROM_THE_START, RELEASE, RENEW, counts_in
from support.simulated import simulated

GROUP = "group"


async def set_up(scene, *replicas, settings=FROM_THE_START, configs=None):
    await scene.world.create_topic(OFFSETS_TOPIC, replicas=[C])
    await scene.world.create_topic(STATE_TOPIC, replicas=[C], configs=Compacted.configs)
    await scene.client.call(C, *build.configure(GROUP, settings))
    await scene.create(*replicas, configs=configs)


async def join(scene, name="member"):
    member = Member(scene.world.caller(name), GROUP, TOPIC)
    await member.heartbeat()
    await member.find_leader()
    return member


async def poll(member, *acks, **fields):
    return await member.send(member.build.fetch(*acks, max_wait_ms=500, **fields))


async def acknowledge(member, *acks, **fields):
    answer = await member.send(member.build.acknowledge(*acks, **fields))
    return answer and answer.error_code


async def write(scene, count, node=A):
    for _ in range(count):
        await scene.write(node, b"value")


def stored(scene, node=C):
    [shard] = scene.services(node).shares().coordinator.loaded_shards()
    return list(shard.state.snapshots.values())


def test_a_start_by_time_walks_a_large_batch_in_a_thread(monkeypatch):
    async def script(scene):
        since = {"share.auto.offset.reset": "by_duration:PT1H"}
        await set_up(scene, A, settings=since)
        now = scene.services(A).host.clock.now()
        records = [Record(None, bytes(1 << 20), (), time) for time in (10, 20, now, now)]
        batch = build_batch(records, 0, codec=Codec.ZSTD)
        await scene.client.produce(A, scene.topic_id, 0, [batch])
        assert counts_in(await poll(await join(scene))) == {2: 1, 3: 1}

    run, runs = ThreadedWalks.run, []
    monkeypatch.setattr(ThreadedWalks, "run", lambda walks: runs.append(run(walks)))
    play(script)
    assert len(runs) == 1


@scenario()
async def test_compacted_state_survives_a_power_cut(scene):
    await set_up(scene, A)
    await write(scene, 30)
    member = await join(scene)
    await poll(member)
    for offset in range(29, 1, -1):
        assert await acknowledge(member, (offset, offset, ACCEPT)) == ErrorCode.NONE
    assert await acknowledge(member, (1, 1, RELEASE)) == ErrorCode.NONE
    await scene.services(C).replicas.maintain()
    assert len(scene.world.copies(STATE_TOPIC, 0)[C]) < 5

    await scene.world.cut_power(A, C)
    await scene.heal()
    assert counts_in(await poll(await join(scene, "next"))) == {0: 1, 1: 2}


@scenario()
async def test_latest_is_fixed_at_the_first_fetch(scene):
    await set_up(scene, A, settings={})
    await write(scene, 2)
    assert not counts_in(await poll(await join(scene)))
    await write(scene, 1)
    await scene.world.crash(A)
    await scene.heal()
    assert counts_in(await poll(await join(scene, "next"))) == {2: 1}


@scenario(
    {
        "share.coordinator.write.timeout.ms": "500",
        "share.coordinator.state.topic.replication.factor": "1",
    }
)
async def test_an_acknowledgement_is_not_confirmed_until_it_is_committed(scene):
    await set_up(scene, A)
    await write(scene, 1)
    member = await join(scene)
    await poll(member)
    await scene.world.crash(C)
    for _ in range(2):  # By the second time, the offset is below the leader's start.
        assert await acknowledge(member, (0, 0, ACCEPT)) == ErrorCode.COORDINATOR_NOT_AVAILABLE
    await scene.heal()
    await scene.until(lambda: [each.start_offset for each in stored(scene)] == [1])


def acquire_without_a_write(monkeypatch):
    acquire = SharePartition.acquire

    def unfenced(partition, *arguments):
        version = partition.version
        taken = acquire(partition, *arguments)
        partition.version = version
        return taken

    monkeypatch.setattr(SharePartition, "acquire", unfenced)


@hole(acquire_without_a_write)
async def test_a_deposed_leader_does_not_deliver_what_its_successor_confirmed(scene):
    await set_up(scene, A, B)
    straggler = await join(scene, "straggler")
    await poll(straggler)
    await write(scene, 1)
    await scene.settle()
    scene.zookeeper.cut_off(scene.world.name(A))
    await scene.lead(B)
    await scene.led_by(B)
    member = await join(scene)
    member.node = B
    assert counts_in(await poll(member)) == {0: 1}
    assert await acknowledge(member, (0, 0, ACCEPT)) == ErrorCode.NONE
    assert scene.replica(A).is_leader
    promise(not counts_in(await poll(straggler)), "a confirmed record came again")


@scenario()
async def test_new_offsets_hold_although_an_old_session_is_still_open(scene):
    await set_up(scene, A)
    await write(scene, 3)
    old = await join(scene, "old")
    await poll(old)
    await acknowledge(old, (0, 1, ACCEPT))
    await old.ask_coordinator(old.build.heartbeat(-1))
    await scene.client.call(C, *build.alter_offsets(GROUP, TOPIC, {0: 1}))
    assert counts_in(await poll(await join(scene))) == {1: 1, 2: 1}
    assert await acknowledge(old, (2, 2, ACCEPT)) == ErrorCode.INVALID_RECORD_STATE


@scenario()
async def test_a_lock_lasts_thirty_seconds_from_its_renewal(scene):
    await set_up(scene, A)
    await write(scene, 2)
    holder, other = await join(scene, "holder"), await join(scene, "other")
    await poll(holder)
    await trio.sleep(20)
    assert await acknowledge(holder, (1, 1, RENEW), is_renew_ack=True) == ErrorCode.NONE
    await trio.sleep(9)
    assert not counts_in(await poll(other))
    await trio.sleep(0.2)
    assert counts_in(await poll(other)) == {0: 2}
    await trio.sleep(19)
    assert not counts_in(await poll(other))
    await trio.sleep(1)
    assert counts_in(await poll(other)) == {1: 2}


@scenario({"group.share.max.share.sessions": "1", "group.share.max.size": "1"})
async def test_the_limits_on_sessions_and_members(scene):
    await set_up(scene, A)
    first, second = await join(scene, "first"), await join(scene, "second")
    refused = await second.ask_coordinator(second.build.heartbeat(0, [TOPIC]))
    assert refused.error_code == ErrorCode.GROUP_MAX_SIZE_REACHED
    await poll(first)
    await poll(second)
    assert second.response.error_code == ErrorCode.SHARE_SESSION_LIMIT_REACHED

    await acknowledge(first, epoch=CLOSE)
    await trio.sleep(46)
    await second.heartbeat()
    await second.find_leader()
    assert second.epoch and await poll(second)


@scenario()
async def test_read_committed_passes_over_aborted_records_and_stops_at_open_ones(scene):
    await create_internal_topics(scene.world)
    await set_up(scene, A, settings=FROM_THE_START | {"share.isolation.level": "read_committed"})
    one, other = (Transactor(scene.client, name, 2) for name in ("one", "other"))
    for producer in (one, other):
        await producer.do(producer.init())
    await one.do(*one.writing(TOPIC, *[b"aborted"] * 3000))
    await other.do(*other.writing(TOPIC, b"first"))
    await one.do(*one.writing(TOPIC, b"aborted"), one.end(False))
    await one.do(*one.writing(TOPIC, b"second"), one.end(True))
    member = await join(scene)
    assert not counts_in(await poll(member))
    await other.do(other.end(True))
    assert list(build.values_in(await poll(member)).values()) == [b"first", b"second"]


@scenario()
async def test_offsets_that_compaction_removed_are_not_acquired(scene):
    await set_up(scene, A, configs=Compacted.configs)
    for number in range(40):
        await scene.write(A, b"value", key=b"kept" if number == 10 else b"overwritten")
    await scene.services(A).replicas.maintain()
    left = [record.offset for record in scene.world.copies(TOPIC, 0)[A]]
    assert 10 in left and len(left) < 10
    member, seen, acks = await join(scene), [], []
    while offsets := list(counts_in(await poll(member, *acks))):
        seen, acks = seen + offsets, [(each, each, ACCEPT) for each in offsets]
    assert set(left) <= set(seen) and len(seen) < 10  # A segment may end in an emptied batch.
    assert [each.start_offset for each in stored(scene)] == [40]


@scenario()
async def test_deleted_records_leave_the_lag_although_nothing_is_acknowledged(scene):
    await set_up(scene, A)
    member = await join(scene)
    await poll(member)
    await write(scene, 3)
    cutoff = delete_records.DeleteRecordsPartition(partition_index=0, offset=3)
    topics = [delete_records.DeleteRecordsTopic(name=TOPIC, partitions=[cutoff])]
    request = delete_records.DeleteRecordsRequest(topics=topics, timeout_ms=1000)
    await scene.client.call(A, delete_records.DELETE_RECORDS, request)
    assert not counts_in(await poll(member))
    response = await scene.client.call(C, *build.describe_offsets(GROUP))
    assert build.progress_in(response) == {(TOPIC, 0): (3, 0)}


@simulated(settings={"group.share.max.share.sessions": "1"})
async def test_a_fetch_waits_ten_minutes_at_most_with_a_session_or_without(cluster):
    topic = await cluster.create_topic("t")
    with await cluster.running[0].connect() as client:
        for name, code in (("in", ErrorCode.NONE), ("out", ErrorCode.SHARE_SESSION_LIMIT_REACHED)):
            fetch = build.Sharer(GROUP, name, topic.id).fetch(max_wait_ms=2**31 - 1)
            with trio.fail_after(601):
                assert (await client.request(*fetch)).error_code == code


@scenario()
async def test_state_goes_with_its_topic(scene):
    await set_up(scene, A)
    await join(scene)
    assert stored(scene)
    await scene.world.delete_topic(TOPIC)
    await scene.until(lambda: not stored(scene))


@simulated()
async def test_stored_state_is_fenced_and_only_moves_forward(cluster):
    key = (await cluster.create_topic("t")).id, 0
    find = FindCoordinatorRequest(key_type=2, coordinator_keys=[calls.key_of(GROUP, key)])
    await cluster.request(FIND_COORDINATOR, find)

    async def ask(call, data):
        response = await cluster.request(call.api, call.request(GROUP, {key: data}))
        return calls.unnested(response.results)[key]

    async def initialize(epoch):
        data = initialization.PartitionData(state_epoch=epoch, start_offset=0)
        return (await ask(calls.INITIALIZE, data)).error_code

    async def read(leader_epoch):
        return await ask(calls.READ, reading.PartitionData(leader_epoch=leader_epoch))

    async def store(start, *batches, state_epoch=3, leader_epoch=7):
        data = writing.PartitionData(
            state_epoch=state_epoch,
            leader_epoch=leader_epoch,
            start_offset=start,
            state_batches=[
                writing.StateBatch(
                    first_offset=a, last_offset=b, delivery_state=s, delivery_count=n
                )
                for a, b, s, n in batches
            ],
        )
        return (await ask(calls.WRITE, data)).error_code

    assert (await read(7)).error_code == ErrorCode.INVALID_REQUEST
    assert await initialize(3) == (await read(7)).error_code == ErrorCode.NONE
    assert await store(2, (3, 4, 2, 0), (5, 5, 0, 3)) == ErrorCode.NONE
    assert await store(1, (1, 5, 0, 1)) == await initialize(3) == ErrorCode.NONE
    state = await read(7)
    spans = [(e.first_offset, e.delivery_state, e.delivery_count) for e in state.state_batches]
    assert (state.start_offset, spans) == (2, [(2, 0, 1), (3, 2, 0), (5, 0, 3)])

    assert await store(9, (12, 10, 2, 0)) == ErrorCode.INVALID_REQUEST
    assert await store(9, leader_epoch=6) == (await read(6)).error_code
    assert (await read(6)).error_code == ErrorCode.FENCED_LEADER_EPOCH
    assert await store(9, state_epoch=2) == await initialize(2) == ErrorCode.FENCED_STATE_EPOCH
    assert await initialize(4) == ErrorCode.NONE
    assert await store(9) == ErrorCode.FENCED_STATE_EPOCH
    assert (await read(7)).start_offset == 0


def test_a_broker_starts_without_the_modules_of_share_delivery():
    script = "import sys, klamm.broker.node; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not [name for name in loaded if ".shares" in name or "messages.share_" in name]


DEAD_LETTERS = FROM_THE_START | {
    "errors.deadletterqueue.topic.name": "dlq.jobs",
    "errors.deadletterqueue.copy.record.enable": "true",
}
FOR_DEAD_LETTERS = {"errors.deadletterqueue.group.enable": "true", "max.message.bytes": "1000"}


def letters(scene, node):
    log = scene.services(node).replicas.leader("dlq.jobs", 0).log
    region = log.read(0, 1 << 20, log.high_watermark, True)
    batches = iter_batches(region.read() if region else b"")
    found = [record for _, batch in batches for record in iter_records(batch)]
    return [(int(dict(each.headers)["__dlq.errors.offset"]), each.value) for each in found]


@scenario()
async def test_dead_letters_outlive_a_power_cut_and_fit_their_topic_on_another_broker(scene):
    await set_up(scene, A, settings=DEAD_LETTERS)
    await scene.world.create_topic("dlq.jobs", replicas=[B], configs=FOR_DEAD_LETTERS)
    values = [bytes([size // 10]) * size for size in (10, 2000, 600, 600, 20)]
    for value in values:
        await scene.write(A, value)
    member = await join(scene)
    assert len(counts_in(await poll(member))) == 5
    await scene.world.cluster.brokers[B].stop()
    assert await acknowledge(member, (0, 4, build.REJECT)) == ErrorCode.NONE
    assert stored(scene)[0].start_offset == 0
    await scene.world.cluster.brokers[A].power_cut()
    for node in (B, A):
        await scene.world.cluster.brokers[node].start()
    assert not counts_in(await poll(await join(scene, "next")))
    await scene.world.cluster.until(lambda: stored(scene)[0].start_offset == 5)
    values[1] = None  # It would not fit.
    assert letters(scene, B) == list(enumerate(values))


@scenario({"errors.deadletterqueue.auto.create.topics.enable": "true"})
async def test_a_dead_letter_topic_is_made_on_demand_if_that_is_allowed(scene):
    await set_up(scene, A, settings=DEAD_LETTERS)
    await write(scene, 1)
    member = await join(scene)
    await poll(member)
    await acknowledge(member, (0, 0, build.REJECT))
    await scene.world.cluster.until(lambda: stored(scene)[0].start_offset == 1)
    leader = scene.world.cluster.image.topics["dlq.jobs"].partitions[0].leader
    assert letters(scene, leader) == [(0, b"value")]


@scenario()
async def test_a_lower_share_version_survives_a_restart_and_ends_letters_then_sessions(scene):
    async def lower(level):
        update = features.FeatureUpdateKey(
            feature="share.version", max_version_level=level, upgrade_type=2
        )
        request = features.UpdateFeaturesRequest(feature_updates=[update])
        assert not (await scene.client.call(C, features.UPDATE_FEATURES, request)).error_code

    await lower(1)
    await scene.world.cluster.brokers[A].restart()
    await set_up(scene, A, settings=DEAD_LETTERS)
    await scene.world.create_topic("dlq.jobs", replicas=[B], configs=FOR_DEAD_LETTERS)
    await write(scene, 1)
    member = await join(scene)
    await poll(member)
    await acknowledge(member, (0, 0, build.REJECT))
    assert (stored(scene)[0].start_offset, letters(scene, B)) == (1, [])
    sessions = scene.services(A).shares().sessions.by_member
    assert sessions
    await lower(0)
    await scene.world.cluster.until(lambda: not sessions)


@scenario()
async def test_a_former_leader_sends_no_dead_letters_that_lack_their_values(scene):
    await set_up(scene, A, C, settings=DEAD_LETTERS)
    await scene.world.create_topic("dlq.jobs", replicas=[B], configs=FOR_DEAD_LETTERS)
    await write(scene, 1)
    member = await join(scene)
    await poll(member)
    await scene.world.cluster.brokers[B].stop()
    assert await acknowledge(member, (0, 0, build.REJECT)) == ErrorCode.NONE
    await scene.lead(C)
    await scene.led_by(C)
    await scene.world.cluster.brokers[B].start()
    await poll(await join(scene, "next"))
    await trio.sleep(40)
    assert letters(scene, B) == [(0, b"value")]


@scenario()
async def test_nothing_is_kept_of_a_deleted_topic(scene):
    await set_up(scene, A)
    await write(scene, 1)
    member = await join(scene)
    await poll(member)
    await acknowledge(member, (0, 0, ACCEPT), epoch=CLOSE)
    [group] = groups_on(scene.world.cluster.brokers[C])
    assert group.stateful and group.ready and stored(scene)
    await scene.world.delete_topic(TOPIC)
    await trio.sleep(1)
    assert (group.stateful, group.ready, stored(scene)) == (set(), set(), [])
    assert not scene.services(A).shares().deliveries._partitions


@scenario()
async def test_a_dead_letter_waits_however_long_its_topic_is_out_of_reach(scene):
    await set_up(scene, A, settings=DEAD_LETTERS)
    await scene.world.create_topic("dlq.jobs", replicas=[B], configs=FOR_DEAD_LETTERS)
    await write(scene, 1)
    member = await join(scene)
    await poll(member)
    await scene.world.cluster.brokers[B].stop()
    await acknowledge(member, (0, 0, build.REJECT))
    await trio.sleep(100)
    await scene.world.cluster.brokers[B].start()
    await scene.world.cluster.until(lambda: stored(scene)[0].start_offset == 1)
    assert letters(scene, B) == [(0, b"value")]


@pytest.mark.parametrize("name", ["dlq.missing", "dlq.not-enabled", "no-prefix"])
@pytest.mark.parametrize("remedy", ["dlq.jobs", ""])
def test_a_dead_letter_waits_until_its_group_names_a_fit_topic_or_none(name, remedy):
    key = "errors.deadletterqueue.topic.name"

    async def reject(scene):
        await set_up(scene, A, settings=DEAD_LETTERS | {key: name})
        await scene.world.create_topic("dlq.not-enabled", replicas=[B])
        for topic in ("dlq.jobs", "no-prefix"):
            await scene.world.create_topic(topic, replicas=[B], configs=FOR_DEAD_LETTERS)
        await write(scene, 1)
        member = await join(scene)
        await poll(member)
        await acknowledge(member, (0, 0, build.REJECT))
        await trio.sleep(40)
        assert stored(scene)[0].start_offset == 0
        assert any(f"the topic {name!r}" in each for each in scene.world.warnings)
        await scene.client.call(C, *build.configure(GROUP, {key: remedy}))
        await scene.until(lambda: stored(scene)[0].start_offset == 1)
        assert letters(scene, B) == ([(0, b"value")] if remedy else [])

    play(reject)


@pytest.mark.parametrize("failing", [calls.READ, calls.WRITE], ids=["load", "save"])
def test_a_failure_to_load_or_save_state_ends_no_broker_and_is_retried(monkeypatch, failing):
    ask, failures = StateStore.ask, [RuntimeError("a bug")]

    async def fail_once(self, call, *arguments):
        if call is failing and failures:
            raise failures.pop()
        return await ask(self, call, *arguments)

    async def share(scene):
        await set_up(scene, A)
        await write(scene, 1)
        member = await join(scene)
        monkeypatch.setattr(StateStore, "ask", fail_once)
        await member.send(member.build.fetch(max_wait_ms=0))
        await scene.until(lambda: [each.start_offset for each in stored(scene)] == [0])
        assert not failures and scene.world.is_whole()

    monkeypatch.setattr("klamm.broker.host.failures.logger.exception", lambda *arguments: None)
    play(share)


@scenario()
async def test_a_lock_lasts_its_duration_whatever_the_date_does(scene):
    await set_up(scene, A)
    await write(scene, 1)
    await poll(await join(scene))
    other, clock = await join(scene, "other"), scene.services(A).host.clock
    clock.step(3600)
    scene.services(A).shares().deliveries.alarm.ring()
    assert not counts_in(await poll(other))
    clock.step(-7200)
    await trio.sleep(31)
    assert counts_in(await poll(other)) == {0: 2}


@simulated()
async def test_a_client_that_leaves_during_a_long_fetch_is_let_go(cluster):
    await cluster.create_topic("t")
    broker = cluster.brokers[1]
    client = await broker.connect()
    sharer = build.Sharer(GROUP, "member", cluster.image.topics["t"].id)
    await client.send(*sharer.fetch(max_wait_ms=500_000), 1)
    await trio.sleep(60)
    assert any(each.in_handler for each in broker.node.server.connections)
    client.close()
    await cluster.until(lambda: not broker.node.server.connections, timeout=3)
