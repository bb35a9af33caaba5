"""ListOffsets walks a batch that expands far in a thread, and gives the same answers."""

import pytest
from klamm.broker.host import Pool
from klamm.protocol.messages import list_offsets
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Codec, Record, build_batch
from support.simulated import produce_request, simulated

MAX_TIMESTAMP = -3


@pytest.mark.parametrize(("size", "pools"), [(10, []), (1 << 20, [Pool.CPU])])
@simulated(settings={"log.retention.ms": "-1"})
async def test_only_a_large_batch_takes_a_thread(cluster, monkeypatch, size, pools):
    async def look_up(time):
        wanted = [list_offsets.ListOffsetsPartition(partition_index=0, timestamp=time)]
        topics = [list_offsets.ListOffsetsTopic(name="t", partitions=wanted)]
        request = list_offsets.ListOffsetsRequest(replica_id=-1, topics=topics)
        used.clear()
        [result] = (await cluster.request(list_offsets.LIST_OFFSETS, request)).topics[0].partitions
        assert list({pool for pool in used if pool is Pool.CPU}) == pools
        return result.offset, result.timestamp

    await cluster.create_topic("t")
    records = [Record(None, bytes(size), (), time) for time in (10, 40, 20, 30)]
    batch = build_batch(records, 0, codec=Codec.ZSTD)
    await cluster.request(PRODUCE, produce_request("t", batch), 12)
    broker, used = cluster.brokers[1], []
    run = broker.node.host.workers.run
    monkeypatch.setattr(
        broker.node.host.workers, "run", lambda pool, work: used.append(pool) or run(pool, work)
    )

    assert await look_up(15) == await look_up(MAX_TIMESTAMP) == (1, 40)
    await broker.replica("t").delete_before(2, float("inf"))
    assert await look_up(15) == (2, 20)
    assert await look_up(MAX_TIMESTAMP) == (3, 30)
