"""Paging gives every record once, in the one order, whichever way it goes."""

import random
from itertools import accumulate

import pytest
from klamm.broker.client.in_process import InProcessClient
from klamm.broker.config import Settings
from klamm.broker.console.records import scan, snapshot
from klamm.broker.console.records.filters import Filter
from klamm.broker.console.records.side_process import SideProcess
from klamm.broker.launch import Brokers
from klamm.broker.sandbox.view import View
from klamm.protocol.compression import Codec
from klamm.protocol.messages import delete_records as deletion
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch
from support.simulated import produce_request

PARTITIONS = 4
CLOCKS = {
    "steady": lambda rng, n: 1000 + 3 * n + rng.randrange(3),
    "stopped": lambda rng, n: 1010,
    "jittery": lambda rng, n: 1000 + 3 * n + rng.randrange(-20, 20),
    "backwards": lambda rng, n: 1100 - n,
    "wild": lambda rng, n: rng.choice([1000 + 3 * n] * 12 + [0, 5, 2**62]),
}


async def fill(client, rng, index):
    """Returns the partition's records as time, partition, offset and value."""
    clock, records = rng.choice(list(CLOCKS.values())), []
    for _ in range(rng.choice([0, 1, 6, 14])):
        some = [
            Record(
                None, rng.choice([b"tea", b"jam", b"jam" * 200]), (), clock(rng, len(records) + n)
            )
            for n in range(rng.choice([1, 1, 3, 9]))
        ]
        batch = build_batch(some, 0, codec=rng.choice([Codec.NONE, Codec.LZ4]))
        reply = await client.request(1, PRODUCE, produce_request("t", batch, index), 12)
        assert not reply.responses[0].partition_responses[0].error_code
        records += some
    start = rng.choice([0, 0, rng.randint(0, len(records))])
    cutoff = deletion.DeleteRecordsPartition(partition_index=index, offset=start)
    topics = [deletion.DeleteRecordsTopic(name="t", partitions=[cutoff])]
    request = deletion.DeleteRecordsRequest(topics=topics, timeout_ms=60_000)
    await client.request(1, deletion.DELETE_RECORDS, request)
    times = accumulate((each.timestamp for each in records[start:]), max)
    return [(time, index, n, records[n].value) for n, time in enumerate(times, start)]


async def walk(records, wanted, cut, forward, rng):
    """Every record from the cut on, in the order of reading."""
    found = []
    for _ in range(1000):
        between = (cut, {}) if forward else ({}, cut)
        page = await records.page(wanted, *between, forward=forward, most=rng.choice([1, 4, 25]))
        found += [(hit.partition, hit.record.offset) for hit in page.hits]
        cut = page.reached
        if not page.left:
            return found
    raise AssertionError("Paging does not end.")


@pytest.mark.parametrize("seed", range(20))
async def test_paging_either_way_gives_every_record_once_in_order(
    nursery, seed, tmp_path, monkeypatch
):
    rng = random.Random(seed)
    monkeypatch.setattr(scan, "_FIRST_FETCH_BYTES", rng.choice([1, 500]))
    monkeypatch.setattr(scan, "_MOST_FETCH_BYTES", rng.choice([300, 5000]))
    monkeypatch.setattr(scan, "_FIRST_SPAN", rng.choice([1, 64]))
    monkeypatch.setattr(scan, "_PAGE_BYTES", rng.choice([1000, 10**6]))
    monkeypatch.setattr(snapshot, "_STEP_SECONDS", rng.choice([0, 600]))
    given = {"listeners": "PLAINTEXT://127.0.0.1:0", "log.dirs": str(tmp_path)}
    given |= {
        "create.topics": f"t:{PARTITIONS}:1",
        "log.message.timestamp.after.max.ms": str(2**63 - 1),
    }
    brokers = Brokers(Settings(given))
    await nursery.start(brokers.run)
    client = InProcessClient(View(brokers), 60)
    stored = sorted(
        [each for index in range(PARTITIONS) for each in await fill(client, rng, index)]
    )
    records = await snapshot.Snapshot(client, View(brokers).topic("t"), SideProcess(nursery)).look()

    for text in ("", "tea"):
        wanted = Filter({"q": text})
        order = [(index, offset) for _, index, offset, value in stored if text.encode() in value]
        assert await walk(records, wanted, {}, True, rng) == order
        assert await walk(records, wanted, {}, False, rng) == order[::-1]
        if order:
            at = rng.randrange(len(order))
            cut = await records.cut_before(*order[at])
            assert await walk(records, wanted, cut, True, rng) == order[at:]
            assert await walk(records, wanted, cut, False, rng) == order[:at][::-1]
