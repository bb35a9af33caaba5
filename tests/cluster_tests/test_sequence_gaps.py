"""What a producer is told about batches that were in flight behind a refused one."""

import pytest
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch
from support.simulated import PRODUCE_BY_NAME, produce_request, simulated


@pytest.mark.parametrize("refused", [0, 1])  # the producer's first batch, or a later one
@simulated(2)
async def test_they_are_retried_in_order_and_a_true_gap_is_still_reported(cluster, refused):
    await cluster.create_topic("t", 1, 2, {"min.insync.replicas": "2"})
    leader = await cluster.leader("t")
    follower = cluster.brokers[3 - leader.id]

    async def send(sequence):
        records = [Record(None, b"%d" % sequence)]
        batch = build_batch(
            records, cluster.now(), producer_id=7, producer_epoch=0, base_sequence=sequence
        )
        response = await client.request(PRODUCE, produce_request("t", batch), PRODUCE_BY_NAME)
        return response.responses[0].partition_responses[0].error_code.name

    with await leader.connect() as client:
        for sequence in range(refused):
            await send(sequence)
        await follower.stop()
        await cluster.until(lambda: leader.replica("t").under_min_isr)
        assert await send(refused) == "NOT_ENOUGH_REPLICAS"
        await follower.start()
        await cluster.until(lambda: not leader.replica("t").under_min_isr)
        assert await send(refused + 1) == "NOT_ENOUGH_REPLICAS"
        assert [await send(refused), await send(refused + 1)] == ["NONE", "NONE"]
        assert [await send(9) for _ in range(4)][-1] == "OUT_OF_ORDER_SEQUENCE_NUMBER"
    assert await cluster.values("t") == [b"%d" % sequence for sequence in range(refused + 2)]
