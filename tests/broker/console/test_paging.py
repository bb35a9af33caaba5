"""Paging gives every record once, in the one order, whichever way it goes."""

import os
import random
from itertools import accumulate
from types import SimpleNamespace

import pytest
from klamm.broker.client.in_process import InProcessClient
from klamm.broker.console.records import scan, snapshot
from klamm.broker.console.records.filters import Filter
from klamm.broker.console.records.side_process import SideProcess
from klamm.broker.sandbox.view import View
from klamm.protocol.compression import Codec
from klamm.protocol.messages import delete_records as deletion
from klamm.protocol.messages import write_txn_markers as markers
from klamm.protocol.messages.fetch import FETCH
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch, iter_batches, iter_records
from support.simulated import fetch_request, open_cluster, produce_request, run_simulation

PARTITIONS = 4
CLOCKS = {
    "steady": lambda rng, n: 1000 + 3 * n + rng.randrange(3),
    "stopped": lambda rng, n: 1010,
    "jittery": lambda rng, n: 1000 + 3 * n + rng.randrange(-20, 20),
    "backwards": lambda rng, n: 1100 - n,
    "wild": lambda rng, n: rng.choice([1000 + 3 * n] * 12 + [0, 5, 2**62]),
}
SETTINGS = {
    "log.message.timestamp.after.max.ms": str(2**63 - 1),
    "log.retention.ms": "-1",
    "transaction.partition.verification.enable": "false",
}
COMPACTED = {
    "cleanup.policy": "compact,delete",
    "internal.segment.bytes": "1000",
    "min.cleanable.dirty.ratio": "0",
    "delete.retention.ms": "0",
}


async def fill(client, rng, index):
    """Some partitions get transactions, whose markers leave gaps. An aborted value says so."""
    clock, count = rng.choice(list(CLOCKS.values())), 0
    kinds = rng.choice([["plain"], ["plain", "idempotent"], ["plain", "committed", "aborted"]])
    for producer_id in range(rng.choice([0, 1, 6, 14, 30])):
        kind = rng.choice(kinds)
        values = [b"tea", b"jam", b"jam" * 25]
        values = [it + b" aborted" for it in values] if kind == "aborted" else [*values, None]
        some = [
            Record(b"%d" % rng.randrange(20), rng.choice(values), (), clock(rng, count + n))
            for n in range(rng.choice([1, 1, 3, 9]))
        ]
        options = {"codec": rng.choice([Codec.NONE, Codec.LZ4])}
        if kind != "plain":
            options |= {"producer_id": producer_id, "producer_epoch": 0, "base_sequence": 0}
            options["transactional"] = kind != "idempotent"
        request = produce_request("t", build_batch(some, 0, **options), index)
        request.transactional_id = "x" if options.get("transactional") else None
        reply = await client.request(1, PRODUCE, request, 11)
        assert not reply.responses[0].partition_responses[0].error_code
        count += len(some)
        if request.transactional_id:
            await end_transaction(client, index, producer_id, kind == "committed")
    start = rng.choice([0, 0, rng.randint(0, count)])
    cutoff = deletion.DeleteRecordsPartition(partition_index=index, offset=start)
    topics = [deletion.DeleteRecordsTopic(name="t", partitions=[cutoff])]
    request = deletion.DeleteRecordsRequest(topics=topics, timeout_ms=60_000)
    await client.request(1, deletion.DELETE_RECORDS, request)


async def end_transaction(client, index, producer_id, commit):
    topics = [markers.WritableTxnMarkerTopic(name="t", partition_indexes=[index])]
    marker = markers.WritableTxnMarker(
        producer_id=producer_id, transaction_result=commit, topics=topics
    )
    request = markers.WriteTxnMarkersRequest(markers=[marker])
    await client.request(1, markers.WRITE_TXN_MARKERS, request, 1)


async def stored_in(client, log, index):
    """What a plain consumer finds, as time, partition, offset and value."""
    found, offset = [], log.start_offset
    while offset < log.end_offset:
        reply = await client.request(1, FETCH, fetch_request("t", offset, index), 12)
        offset = log.end_offset
        for header, batch in iter_batches(reply.responses[0].partitions[0].records):
            found += [(header, it) for it in iter_records(batch) if it.offset >= log.start_offset]
            offset = header.last_offset + 1
    times = accumulate((record.timestamp for _, record in found), max)
    return [
        (time, index, record.offset, record.value or b"")
        for time, (header, record) in zip(times, found, strict=True)
        if not header.is_control
    ]


async def walk(records, wanted, cut, forward, rng):
    """Every record from the cut on, in the order of reading."""
    found = []
    for _ in range(1000):
        between = (cut, {}) if forward else ({}, cut)
        page = await records.page(wanted, *between, forward=forward, most=rng.choice([1, 4, 25]))
        for hit in page.hits:
            assert (hit.outcome == "aborted") == (hit.record.value or b"").endswith(b"aborted")
            found.append((hit.partition, hit.record.offset))
        cut = page.reached
        if not page.left:
            return found
    raise AssertionError("Paging does not end.")


async def check_paging(cluster, rng, cleanings):
    await cluster.create_topic("t", PARTITIONS, configs=COMPACTED if cleanings else {})
    broker = cluster.brokers[1]
    view = View(SimpleNamespace(nodes={1: broker.node}))
    client = InProcessClient(view, 60)
    for index in range(PARTITIONS):
        await fill(client, rng, index)
    for _ in range(cleanings):
        await broker.services.replicas.maintain()
    logs = {index: broker.replica("t", index).log for index in range(PARTITIONS)}
    stored = sorted([it for i, log in logs.items() for it in await stored_in(client, log, i)])
    records = await snapshot.Snapshot(client, view.topic("t"), SideProcess(cluster.nursery)).look()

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
    last = {index: offset for _, index, offset, _ in stored}
    cut = await records.cut_before_the_last()
    assert sorted(await walk(records, Filter({}), cut, True, rng)) == sorted(last.items())


@pytest.mark.parametrize("seed", range(int(os.environ.get("PAGING_SEEDS", "21"))))
def test_paging_either_way_gives_every_record_once_in_order(seed, monkeypatch):
    """A log that is cleaned twice has also lost its tombstones and markers."""

    async def main():
        async with open_cluster(1, SETTINGS, seed=seed) as cluster:
            await check_paging(cluster, rng, cleanings=seed % 3)

    rng = random.Random(seed)
    monkeypatch.setattr(scan, "_FIRST_FETCH_BYTES", rng.choice([1, 500]))
    monkeypatch.setattr(scan, "_MOST_FETCH_BYTES", rng.choice([300, 5000]))
    monkeypatch.setattr(scan, "_FIRST_SPAN", rng.choice([1, 64]))
    monkeypatch.setattr(scan, "_PAGE_BYTES", rng.choice([200, 10**6]))
    monkeypatch.setattr(snapshot, "_STEP_SECONDS", rng.choice([0, 600]))
    run_simulation(main, seed=seed)
