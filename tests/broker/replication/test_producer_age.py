"""A producer is forgotten only when the broker itself has seen it idle for long enough."""

import pytest
import trio
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch
from support.simulated import PRODUCE_BY_NAME, produce_request, simulated

DAY = 24 * 3600


@pytest.mark.parametrize("event", ["restart", "step", "wake_from_sleep"])
@simulated()
async def test_a_retry_is_stored_once(cluster, event):
    async def send():
        request = produce_request("t", bytes(batch))
        response = await broker.request(PRODUCE, request, PRODUCE_BY_NAME)
        return response.responses[0].partition_responses[0].base_offset

    await cluster.create_topic("t")
    broker, long_ago = cluster.brokers[1], cluster.now() - 2 * DAY * 1000
    batch = build_batch(
        [Record(None, b"once")], long_ago, producer_id=7, producer_epoch=0, base_sequence=0
    )
    assert await send() == 0
    await trio.sleep(35)
    if event == "restart":
        await broker.restart()
        assert await cluster.values("t") == [b"once"]  # That opens the log.
    else:
        getattr(broker.node.host.clock, event)(2 * DAY)
    await trio.sleep(1300)
    assert await send() == 0
    await trio.sleep(DAY)
    assert not broker.replica("t").log.producers.knows(7)
