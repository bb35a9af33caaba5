"""Transactions against late requests, failovers and the cleaner, with and without each rule."""

import trio
from klamm.broker.coordinators.groups.classic.group import ClassicGroup
from klamm.broker.coordinators.groups.offsets import Offsets
from klamm.broker.coordinators.transactions.admission import FirstWriteCheck
from klamm.broker.coordinators.transactions.records import Transaction
from klamm.broker.coordinators.transactions.state import Transactions
from klamm.broker.metadata.isr import change_partition
from klamm.broker.pending import settled
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.join_group import JOIN_GROUP
from klamm.protocol.records import Record
from klamm.storage.compaction import cleaner
from klamm.storage.compaction.chunk import AbortedRanges
from klamm.storage.compaction.sieve import Sieve
from klamm.storage.log import producers
from msgspec.structs import replace
from simulation.scene import (
    TOPIC,
    A,
    B,
    C,
    clean_without_asking_the_other_replicas,
    hole,
    promise,
)
from simulation.transactions import (
    STATE_TOPIC,
    Transactor,
    create_internal_topics,
    poll_committed,
    stable_offset,
)
from simulation.workloads import Compacted
from support import group_requests

GROUP = "group"
COMMIT_MARKER_KEY = b"\0\0\0\1"
# One batch to a segment.
COMPACTED = Compacted.configs | {"internal.segment.bytes": "100", "min.cleanable.dirty.ratio": "0"}
CLEANING_SECONDS = 100


async def begin(scene, protocol, replicas=(B, C), configs=None):
    """A coordinates, and by default B leads the topic."""
    await create_internal_topics(scene.world, (A, C))
    await scene.create(*replicas, configs=configs)
    producer = Transactor(scene.client, "producer", protocol)
    await producer.do(producer.init())
    return producer


async def committed(scene):
    """The values that can be read once markers have had their time, and whether that is all."""
    await trio.sleep(1)
    values, offset = [], 0
    while True:
        records, position, ended = await poll_committed(scene.client, TOPIC, 0, offset)
        values += [record.value for record in records]
        if position == offset:
            return values, ended
        offset = position


async def move_coordinator(scene, node):
    def decide(image):
        topic = image.topics[STATE_TOPIC]
        return change_partition(image, topic, 0, replace(topic.partitions[0], leader=node))

    await scene.world.propose(decide, node)
    await scene.settle()


def admit_every_write(monkeypatch):
    monkeypatch.setattr(FirstWriteCheck, "admit", lambda self, writer, replicas: {})


@hole(admit_every_write)
async def test_kip_890_a_write_after_the_abort_opens_no_transaction(scene):
    producer = await begin(scene, 1)
    add, late = producer.writing(TOPIC, b"late")
    await producer.do(add, producer.end(False))
    await trio.sleep(1)
    await producer.ask(late)
    promise(await committed(scene) == ([], True), "a transaction hangs")


@hole(admit_every_write)
async def test_kip_890_an_offset_after_the_abort_opens_no_transaction(scene):
    producer = await begin(scene, 1)
    add, late = producer.committing(GROUP, TOPIC, 5)
    await producer.do(add, producer.end(False))
    await trio.sleep(1)
    await producer.ask(late)
    promise(await stable_offset(scene.client, GROUP, TOPIC) == -1, "the offset is pending for good")


def trust_any_verification(monkeypatch):
    monkeypatch.setattr(FirstWriteCheck, "on_marker", lambda self, marker: None)


@hole(trust_any_verification)
async def test_kip_890_a_marker_that_overtakes_the_verification_voids_it(scene):
    producer = await begin(scene, 1)
    add, write = producer.writing(TOPIC, b"late")
    await producer.do(add)
    admission = scene.services(B).transactions().admission
    ask_coordinator = admission._ask_coordinator

    async def answer_slowly(*question):
        answer = await settled(ask_coordinator(*question))
        await producer.do(producer.end(False))
        await scene.until(lambda: scene.replica(B).log.end_offset == 1)
        return answer

    admission._ask_coordinator = answer_slowly
    assert await producer.ask_once(write) is not None
    promise(await committed(scene) == ([], True), "a transaction hangs")


def keep_the_epoch_at_the_end(monkeypatch):
    end = Transactions.end
    monkeypatch.setattr(Transactions, "end", lambda *arguments: end(*arguments[:-1], False))


@hole(keep_the_epoch_at_the_end)
async def test_kip_890_a_late_end_does_not_end_the_next_transaction(scene):
    producer = await begin(scene, 2)
    late = producer.end(True)
    await producer.do(*producer.writing(TOPIC, b"first"), late)
    await trio.sleep(1)
    await producer.do(*producer.writing(TOPIC, b"second", b"batch"))
    await producer.ask(late)
    promise(await committed(scene) == ([b"first"], False), "the second was committed unasked")


def take_markers_from_any_coordinator(monkeypatch):
    read = producers._read_marker
    monkeypatch.setattr(producers, "_read_marker", lambda batch: (read(batch)[0], 0))


@hole(take_markers_from_any_coordinator)
async def test_kip_890_a_deposed_coordinator_s_marker_is_refused(scene):
    producer = await begin(scene, 1)
    await producer.do(*producer.writing(TOPIC, b"first"))
    late = producer.marker(TOPIC, True, scene.world.state(STATE_TOPIC).leader_epoch)
    await move_coordinator(scene, C)
    await producer.do(producer.end(True), *producer.writing(TOPIC, b"second"))
    assert await scene.client.call(B, *late)
    promise(await committed(scene) == ([b"first"], False), "the second was committed unasked")


def take_markers_of_the_open_epoch(monkeypatch):
    monkeypatch.setattr(producers.Producers, "check_bumped_marker", lambda *arguments: None)


@hole(take_markers_of_the_open_epoch)
async def test_kip_890_a_late_copy_of_a_marker_is_refused(scene):
    producer = await begin(scene, 2)
    await producer.do(*producer.writing(TOPIC, b"first"), producer.end(True))
    late = producer.marker(TOPIC, True, scene.world.state(STATE_TOPIC).leader_epoch, 2)
    await producer.do(*producer.writing(TOPIC, b"second"))
    assert await scene.client.call(B, *late)
    promise(await committed(scene) == ([b"first"], False), "the second was committed unasked")


def forget_refused_batches(monkeypatch):
    monkeypatch.setattr(producers.Producers, "note_attempt", lambda *arguments: None)


@hole(forget_refused_batches)
async def test_a_batch_does_not_overtake_one_whose_verification_failed(scene):
    producer = await begin(scene, 1)
    await producer.do(producer.add(TOPIC))
    first, second = producer.produce(TOPIC, b"first"), producer.produce(TOPIC, b"second")
    await scene.world.crash(A)
    assert await producer.ask_once(first) == ErrorCode.NOT_ENOUGH_REPLICAS
    await scene.heal()
    await producer.ask(second)
    promise(not await producer.ask(first), "the first batch is lost")


def resume_nothing(monkeypatch):
    monkeypatch.setattr(Transactions, "resume", lambda self, turn: None)


# With a third replica on B, the cut would hold up the coordinator's own log.
@hole(resume_nothing, {"transaction.state.log.replication.factor": "2"})
async def test_a_new_coordinator_writes_the_markers_of_an_acknowledged_commit(scene):
    producer = await begin(scene, 2)
    await producer.do(*producer.writing(TOPIC, b"value"))
    scene.world.cut(A, B)
    await producer.do(producer.end(True))
    await scene.world.cut_power(A)
    await trio.sleep(30)
    promise(await committed(scene) == ([b"value"], True), "the commit never took effect")


def forget_the_previous_epoch(monkeypatch):
    monkeypatch.setattr(Transaction, "succeeds", lambda self, producer: False)


@hole(forget_the_previous_epoch)
async def test_kip_360_a_bump_whose_reply_was_lost_can_be_retried_after_a_failover(scene):
    producer = await begin(scene, 1)
    assert await scene.client.call(A, *producer.init())
    await move_coordinator(scene, C)
    promise(not await producer.ask(producer.init()), "the producer fenced itself")
    assert producer.epoch == 1


def take_offsets_from_any_member(monkeypatch):
    monkeypatch.setattr(ClassicGroup, "check_commit", lambda *arguments: None)


@hole(take_offsets_from_any_member)
async def test_kip_447_a_member_that_lost_its_partitions_cannot_commit_them(scene):
    producer = await begin(scene, 2)
    paused = await scene.client.call(A, JOIN_GROUP, group_requests.join(GROUP), 3)
    await producer.do(*producer.writing(TOPIC, b"output"))
    await trio.sleep(2 * group_requests.REBALANCE_MS / 1000)
    successor = await scene.client.call(A, JOIN_GROUP, group_requests.join(GROUP), 3)
    assert not paused.error_code and not successor.error_code
    commit = producer.commit_offset(GROUP, TOPIC, 5, paused.member_id, paused.generation_id)
    promise(await producer.ask(commit), "both members will write the same output")


def hide_pending_offsets(monkeypatch):
    monkeypatch.setattr(Offsets, "is_pending", lambda self, key: False)


@hole(hide_pending_offsets)
async def test_kip_447_the_next_member_waits_for_a_pending_offset(scene):
    producer = await begin(scene, 2)
    await producer.do(*producer.committing(GROUP, TOPIC, 5))
    await scene.world.cut_power(A)
    offset = await stable_offset(scene.client, GROUP, TOPIC)
    promise(offset is ErrorCode.UNSTABLE_OFFSET_COMMIT, "it will repeat what is being committed")
    await producer.do(producer.end(True))
    await trio.sleep(1)
    assert await stable_offset(scene.client, GROUP, TOPIC) == 5


async def clean(scene, node=B):
    await scene.write(node, b"rolls the segment", key=b"other")
    await trio.sleep(CLEANING_SECONDS)


def clean_past_the_last_stable_offset(monkeypatch):
    monkeypatch.setattr(cleaner, "_cleanable", lambda log, now: list(log.segments[:-1]))


@hole(clean_past_the_last_stable_offset)
async def test_an_open_transaction_s_record_supersedes_none(scene):
    producer = await begin(scene, 2, (B,), COMPACTED)
    await scene.write(B, b"committed", key=b"key")
    await producer.do(*producer.writing(TOPIC, Record(b"key", b"open")))
    await clean(scene)
    await producer.do(producer.end(False))
    promise(b"committed" in (await committed(scene))[0], "the key has no value")


def clean_as_if_nothing_was_aborted(monkeypatch):
    monkeypatch.setattr(AbortedRanges, "holds", lambda *arguments: False)


@hole(clean_as_if_nothing_was_aborted)
async def test_an_aborted_record_supersedes_none_and_is_removed(scene):
    producer = await begin(scene, 2, (B,), COMPACTED)
    await scene.write(B, b"committed", key=b"key")
    await producer.do(*producer.writing(TOPIC, Record(b"key", b"aborted")), producer.end(False))
    await trio.sleep(1)
    await clean(scene)
    promise(await scene.values() == [b"committed", b"rolls the segment"], "the key has no value")


def drop_markers_whose_data_remains(monkeypatch):
    monkeypatch.setattr(Sieve, "_needs_marker", lambda self, marker: False)


@hole(drop_markers_whose_data_remains)
async def test_a_marker_stays_with_its_data_whatever_keys_follow(scene):
    producer = await begin(scene, 2, (B, C), COMPACTED)
    await scene.write(B, b"user", key=COMMIT_MARKER_KEY)
    await producer.do(*producer.writing(TOPIC, Record(b"key", b"value")), producer.end(True))
    await trio.sleep(1)
    await clean(scene)
    assert b"user" in await scene.values()
    await scene.write(B, b"user again", key=COMMIT_MARKER_KEY)
    await clean(scene)
    await scene.world.wipe(C)
    await scene.heal()
    await scene.lead(C)
    values, ended = await committed(scene)
    promise(b"value" in values and ended, "the copy has a transaction that never ends")


@hole(clean_without_asking_the_other_replicas)
async def test_a_marker_stays_for_a_replica_that_is_away(scene):
    producer = await begin(scene, 1, (A, B, C), COMPACTED)
    await producer.do(*producer.writing(TOPIC, Record(b"first", b"aborted")))
    await scene.world.stop(B)
    await producer.do(producer.end(False), *producer.writing(TOPIC, Record(b"second", b"kept")))
    await producer.do(producer.end(True))
    await trio.sleep(1)
    await clean(scene, A)
    await clean(scene, A)  # The first took only the data.
    await scene.heal()
    await scene.lead(B)
    promise(b"aborted" not in (await committed(scene))[0], "the next marker committed it")
