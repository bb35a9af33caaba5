"""Transactions on whole simulated brokers."""

import pytest
import trio
from klamm.broker.coordinators.groups.consumer import patterns
from klamm.broker.coordinators.machine import TransactionOwner
from klamm.broker.coordinators.transactions.records import MAX_EPOCH, Transaction, TransactionKey
from klamm.broker.coordinators.transactions.state import Transactions
from klamm.broker.pending import settled
from klamm.protocol.errors import ErrorCode, KafkaError
from klamm.protocol.messages.list_transactions import LIST_TRANSACTIONS, ListTransactionsRequest
from klamm.protocol.records import Record
from simulation.transactions import (
    STATE_TOPIC,
    Transactor,
    create_internal_topics,
    read_committed,
    stable_offset,
)
from simulation.workloads import OFFSETS_TOPIC, Compacted
from simulation.world import World
from support.simulated import simulated

each_protocol = pytest.mark.parametrize("protocol", [1, 2])


async def start(cluster, protocol, configs=None):
    """Where there are three brokers, each leads a partition of "t"."""
    world = World(cluster)
    await create_internal_topics(world, world.nodes)
    await cluster.create_topic("t", 3, len(world.nodes), configs)
    producer = Transactor(world.caller("client"), "producer", protocol)
    await producer.do(producer.init())
    return producer


async def write_everywhere(producer, value, offset):
    for index in range(3):
        await producer.do(*producer.writing("t", value, index=index))
    await producer.do(*producer.committing("group", "t", offset))


async def outcome(producer):
    """The values that every partition has, and the group's offset."""
    logs = [await read_committed(producer.caller, "t", index) for index in range(3)]
    [values] = {tuple(record.value for record in log) for log in logs}
    await trio.sleep(1)
    return list(values), await stable_offset(producer.caller, "group", "t")


@each_protocol
@simulated()
async def test_an_open_transaction_outlives_power_cuts(cluster, protocol):
    producer, broker = await start(cluster, protocol), cluster.brokers[1]
    for offset, commit in enumerate((True, False, True)):
        await write_everywhere(producer, b"%d" % offset, offset)
        await broker.power_cut()
        await broker.start()
        await producer.do(producer.end(commit))
        await broker.power_cut()
        await broker.start()
    assert await outcome(producer) == ([b"0", b"2"], 2)


@each_protocol
@simulated(settings={"log.flush.before.ack": "false"})
async def test_without_syncs_a_transaction_is_complete_when_its_end_is_answered(cluster, protocol):
    producer, broker = await start(cluster, protocol), cluster.brokers[1]
    await write_everywhere(producer, b"0", 0)
    shard = await broker.services.transactions().shard_of(producer.name)
    held = TransactionOwner(producer.id, producer.epoch)
    shard.execute(Transactions.end, producer.name, held, True, protocol == 2)
    assert broker.replica("t").last_stable_offset == 2
    await broker.crash()  # Its Complete record is not written yet.
    await broker.start()
    await producer.do(producer.end(True))
    await write_everywhere(producer, b"aborted", 9)
    await producer.do(producer.init())
    assert await outcome(producer) == ([b"0"], 0)


@each_protocol
@simulated(3)
async def test_a_transaction_outlives_each_broker(cluster, protocol):
    producer = await start(cluster, protocol)
    for node, broker in cluster.brokers.items():
        await write_everywhere(producer, b"%d" % node, node)
        await broker.crash()
        await producer.do(producer.end(node < 3))
        await broker.start()
        await cluster.until(producer.caller.world.is_settled)
    assert await outcome(producer) == ([b"1", b"2"], 2)


@each_protocol
@simulated(3)
async def test_transactions_back_to_back_never_make_a_client_retry(cluster, protocol):
    producer = await start(cluster, protocol)
    await cluster.until(producer.caller.world.is_settled)
    for number in range(6):
        for ask in [*producer.writing("t", b"x", index=number % 3), producer.end(True)]:
            assert await producer.ask_once(ask) == ErrorCode.NONE
    await producer.do(*producer.writing("t", b"x"))
    successor = Transactor(producer.caller, producer.name, protocol)
    assert await successor.ask_once(successor.init()) == ErrorCode.NONE


@simulated(3)
async def test_a_marker_follows_leadership_away_from_a_silent_broker(cluster):
    producer = await start(cluster, 2)
    await write_everywhere(producer, b"x", 1)
    await producer.caller.world.cut_power(2)
    started = trio.current_time()
    await producer.do(producer.end(True))
    assert await outcome(producer) == ([b"x"], 1)
    assert trio.current_time() - started < 15, "it waited for the request to time out"


@simulated(3)
async def test_the_end_waits_for_a_partition_without_a_leader(cluster):
    producer = await start(cluster, 1)
    await producer.caller.world.create_topic("alone", replicas=[2])
    await producer.do(*producer.writing("alone", b"x"))
    await cluster.brokers[2].stop()
    await producer.do(producer.end(True))
    await trio.sleep(60)
    assert await producer.ask_once(producer.add("t")) == ErrorCode.CONCURRENT_TRANSACTIONS
    await cluster.brokers[2].start()
    assert [each.value for each in await read_committed(producer.caller, "alone")] == [b"x"]


@simulated()
async def test_a_producer_goes_on_past_its_last_epoch(cluster):
    producer = await start(cluster, 2)
    first_id, producer.epoch = producer.id, MAX_EPOCH - 2
    aged = TransactionKey(producer.name), Transaction(first_id, producer.epoch, 60_000)
    coordinator = cluster.brokers[1].services.transactions()
    await coordinator.ask(producer.name, lambda state, turn: turn.write([aged]))
    for offset in range(3):
        await write_everywhere(producer, b"%d" % offset, offset)
        assert await producer.ask_once(producer.end(True)) == ErrorCode.NONE
    assert producer.id != first_id and producer.epoch == 1
    assert await outcome(producer) == ([b"0", b"1", b"2"], 2)


@each_protocol
@simulated()
async def test_compacted_logs_rebuild_the_same_state(cluster, protocol):
    producer, broker = await start(cluster, protocol, Compacted.configs), cluster.brokers[1]
    for offset in range(8):
        await write_everywhere(producer, Record(b"key", b"%d" % offset), offset)
        await producer.do(producer.end(offset < 5))
    await write_everywhere(producer, Record(b"key", b"open"), 8)
    logs = [broker.replica(topic).log for topic in ("t", STATE_TOPIC, OFFSETS_TOPIC)]
    sizes = [log.size for log in logs]
    await trio.sleep(120)
    assert all(log.size < size * 0.8 for log, size in zip(logs, sizes, strict=True))
    await broker.restart()
    await producer.do(producer.end(False))
    assert await outcome(producer) == ([b"4"], 4)


@simulated(settings={"transaction.partition.verification.enable": "false"})
async def test_an_operator_aborts_a_transaction_that_hangs(cluster):
    producer, broker = await start(cluster, 1), cluster.brokers[1]
    await producer.do(producer.produce("t", b"never added"))
    await trio.sleep(3600)
    assert broker.replica("t").last_stable_offset == 0
    assert not producer.take(await broker.request(*producer.marker("t", False, 0)))
    assert await read_committed(producer.caller, "t") == []


@simulated()
async def test_one_request_opens_several_partitions_for_one_producer(cluster):
    producer = await start(cluster, 2)
    stranger = Transactor(producer.caller, "stranger", 2)
    await stranger.do(stranger.init())
    write = producer.produce("t", b"x")
    for other in (producer.produce("t", b"x", index=1), stranger.produce("t", b"x", index=2)):
        write.request.topic_data += other.request.topic_data
    response = await cluster.request(*write)
    codes = [topic.partition_responses[0].error_code for topic in response.responses]
    assert codes == [ErrorCode.NONE, ErrorCode.NONE, ErrorCode.INVALID_PRODUCER_ID_MAPPING]
    await producer.do(producer.describe())
    assert producer.response.transaction_states[0].topics[0].partitions == [0, 1]


@simulated()
async def test_a_pattern_that_outlasts_its_slice_of_time_still_lists(cluster):
    producer = await start(cluster, 1)
    other = Transactor(producer.caller, "other", 1)
    await other.do(other.init())
    request = ListTransactionsRequest(transactional_id_pattern="producer|other")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(patterns, "_SLICE_S", 0)
        patch.setattr(patterns, "_STEPS_BETWEEN_CHECKS", 0)
        listed = (await cluster.request(LIST_TRANSACTIONS, request)).transaction_states
    assert [each.transactional_id for each in listed] == ["other", "producer"]


@simulated()
async def test_the_end_of_a_term_frees_those_who_wait_for_a_transaction_to_end(cluster):
    producer, broker = await start(cluster, 2), cluster.brokers[1]
    await write_everywhere(producer, b"0", 0)
    coordinator, name = broker.services.transactions(), producer.name
    shard = await coordinator.shard_of(name)
    shard.follow_up = lambda job: None  # As while the decision waits for its commit.
    await shard.run(
        Transactions.end, name, TransactionOwner(producer.id, producer.epoch), True, True
    )

    async def end_the_term():
        await trio.sleep(0.1)
        shard.close()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(end_the_term)
        with trio.fail_after(0.5), pytest.raises(KafkaError) as refusal:
            await settled(coordinator.submit_patiently(name, Transactions.describe))
    assert refusal.value.code == ErrorCode.NOT_COORDINATOR
    assert not coordinator._completions


@simulated()
async def test_a_transaction_times_out_by_the_time_that_it_had_whatever_the_date_does(cluster):
    producer, broker = await start(cluster, 2), cluster.brokers[1]
    await write_everywhere(producer, b"committed", 0)
    broker.node.host.clock.wake_from_sleep(3600)
    await trio.sleep(11)
    await producer.do(producer.end(True))
    await write_everywhere(producer, b"abandoned", 1)
    broker.node.host.clock.step(-1800)
    replica = broker.replica("t")
    await cluster.until(lambda: replica.last_stable_offset == replica.log.end_offset, timeout=620)
    assert await outcome(producer) == ([b"committed"], 0)
