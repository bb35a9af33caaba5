"""Fetching across the empty batches that compaction leaves."""

from klamm.protocol.messages.fetch import FETCH
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch, iter_batches
from support.simulated import fetch_request, produce_request, simulated

COMPACTED = {
    "cleanup.policy": "compact",
    "internal.segment.bytes": "1000",
    "min.cleanable.dirty.ratio": "0",
}


@simulated()
async def test_a_reply_is_not_only_empty_batches_when_records_follow(cluster):
    await cluster.create_topic("t", configs=COMPACTED)
    # The cleaner keeps a producer's last batch even when it has no record left.
    idempotent = {"producer_epoch": 0, "base_sequence": 0}
    for key, value, producer in (
        *((b"a", b"old", idempotent | {"producer_id": each}) for each in (7, 8, 9)),
        (b"a", bytes(500), {}),
        (b"b", bytes(900), {}),
    ):
        batch = build_batch([Record(key, value)], cluster.now(), **producer)
        await cluster.request(PRODUCE, produce_request("t", batch), 12)
    await cluster.brokers[1].services.replicas.maintain()

    async def fetched(limit):
        response = await cluster.request(FETCH, fetch_request("t", 0, 0, limit), 12)
        records = response.responses[0].partitions[0].records
        return [(header.base_offset, header.count) for header, _ in iter_batches(records)]

    assert (await fetched(1000))[:4] == [(0, 0), (1, 0), (2, 0), (3, 1)]
    for limit in (1, 100, 150, 200):
        assert await fetched(limit) == [(3, 1)]
