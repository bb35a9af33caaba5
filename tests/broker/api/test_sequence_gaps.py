"""What a producer is told about batches that were in flight behind a refused one."""

import pytest
import trio
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch
from simulation.world import World
from support.simulated import PRODUCE_BY_NAME, produce_request, simulated


async def send(cluster, client, sequence, topic="t"):
    records = [Record(None, b"%d" % sequence)]
    batch = build_batch(
        records, cluster.now(), producer_id=7, producer_epoch=0, base_sequence=sequence
    )
    response = await client.request(PRODUCE, produce_request(topic, batch), PRODUCE_BY_NAME)
    return response.responses[0].partition_responses[0].error_code.name


@pytest.mark.parametrize("refused", [0, 1])  # the producer's first batch, or a later one
@simulated(2)
async def test_they_are_retried_in_order_and_a_true_gap_is_still_reported(cluster, refused):
    await cluster.create_topic("t", 1, 2, {"min.insync.replicas": "2"})
    leader = await cluster.leader("t")
    follower = cluster.brokers[3 - leader.id]

    with await leader.connect() as client:
        for sequence in range(refused):
            await send(cluster, client, sequence)
        await follower.stop()
        await cluster.until(lambda: leader.replica("t").under_min_isr)
        assert await send(cluster, client, refused) == "NOT_ENOUGH_REPLICAS"
        await follower.start()
        await cluster.until(lambda: not leader.replica("t").under_min_isr)
        assert await send(cluster, client, refused + 1) == "NOT_ENOUGH_REPLICAS"
        assert [await send(cluster, client, refused), await send(cluster, client, refused + 1)] == [
            "NONE",
            "NONE",
        ]
        answers = [await send(cluster, client, 9) for _ in range(5)]
        assert answers[-1] == "OUT_OF_ORDER_SEQUENCE_NUMBER"
    assert await cluster.values("t") == [b"%d" % sequence for sequence in range(refused + 2)]


@simulated(2)
async def test_a_new_leader_excuses_gaps_for_a_few_tries(cluster):
    await cluster.create_topic("t", 1, 2)
    old = await cluster.leader("t")
    with await old.connect() as client:
        assert await send(cluster, client, 0) == "NONE"
        assert await send(cluster, client, 2) == "OUT_OF_ORDER_SEQUENCE_NUMBER"
    await old.stop()
    with await (await cluster.leader("t")).connect() as client:
        answers = [await send(cluster, client, 2) for _ in range(6)]
    assert answers == ["NOT_ENOUGH_REPLICAS"] * 5 + ["OUT_OF_ORDER_SEQUENCE_NUMBER"]


@simulated(2)
async def test_a_producer_that_the_log_has_forgotten_resumes_in_order(cluster):
    await cluster.create_topic("t", 1, 2)
    old = await cluster.leader("t")
    new = cluster.brokers[3 - old.id]
    with await new.connect() as client:
        assert await send(cluster, client, 40) == "NOT_LEADER_OR_FOLLOWER"
        await old.stop()
        await cluster.leader("t")
        assert "NONE" not in [await send(cluster, client, 41) for _ in range(30)]
        assert [await send(cluster, client, each) for each in (40, 41)] == ["NONE", "NONE"]
    assert await cluster.values("t") == [b"40", b"41"]


@simulated(2)
async def test_a_refusal_does_not_touch_another_topic(cluster):
    await cluster.create_topic("t", 1, 2)
    follower = cluster.brokers[3 - (await cluster.leader("t")).id]
    for topic in map("other-{}".format, range(50)):
        await cluster.create_topic(topic, 1, 2)
        if await cluster.leader(topic) is follower:
            break
    with await follower.connect() as client:
        assert await send(cluster, client, 0) == "NOT_LEADER_OR_FOLLOWER"
        assert await send(cluster, client, 40, topic) == "NONE"
        assert await send(cluster, client, 42, topic) == "OUT_OF_ORDER_SEQUENCE_NUMBER"


@simulated(2)
async def test_a_refusal_does_not_touch_a_later_topic_of_the_same_name(cluster):
    world = World(cluster)
    await world.create_topic("t", replicas=[1, 2])
    await world.until(world.is_settled, "the topic")
    with await cluster.brokers[2].connect() as client:
        assert await send(cluster, client, 18) == "NOT_LEADER_OR_FOLLOWER"
        await world.delete_topic("t")
        await world.create_topic("t", replicas=[2, 1])
        await world.until(world.is_settled, "its successor")
        assert await send(cluster, client, 19) == "NONE"


@simulated(2)
async def test_a_retry_that_went_elsewhere_is_not_awaited_for_ever(cluster):
    await cluster.create_topic("t", 1, 2)
    old = await cluster.leader("t")
    new = cluster.brokers[3 - old.id]
    with await new.connect() as client:
        assert await send(cluster, client, 40) == "NOT_LEADER_OR_FOLLOWER"
        with await old.connect() as other:
            assert await send(cluster, other, 40) == "NONE"
        await old.stop()
        await cluster.leader("t")
        producers = new.replica("t").log.producers
        producers.expire(cluster.now(), 0)
        assert {await send(cluster, client, 41) for _ in range(30)} == {"NOT_ENOUGH_REPLICAS"}
        assert not producers.active()
        await trio.sleep(30)
        assert await send(cluster, client, 41) == "NONE"
    assert await cluster.values("t") == [b"40", b"41"]
