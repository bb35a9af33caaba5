"""Compacting a million keys, and what that does to the latency of producing. Option: keys."""

import contextlib
import os
import random
import statistics
import time

from harness.batches import fetch_from, now_ms, store_batch
from harness.wire import Wire
from klamm.protocol.records import Record, build_batch, iter_batches, iter_records

from ..bench import new_cluster, scratch_topic
from ..measures import Meter, less, recycle_page_cache
from ..replay import payload

HOUR = 3_600_000
RECORDS_PER_BATCH = 125
PATIENCE = 120
# All the data lies in one segment, which a record an hour younger closes.
TOPIC = {"cleanup.policy": "compact", "segment.ms": HOUR, "segment.bytes": 2**31 - 1}


def run(bench):
    for keys in map(bench.scaled, bench.option("keys", 1_000_000)):
        batches = dirty_batches(keys)
        for durability in bench.durabilities:
            with contextlib.ExitStack() as stack:
                settings = {"log.cleaner.backoff.ms": 20}
                clusters = {
                    kind: stack.enter_context(new_cluster(kind, durability, settings=settings))
                    for kind in bench.kinds
                }
                bench.alternate(
                    f"Compacting {keys:,} keys in {2 * keys:,} records of 100 B",
                    lambda kind, on=clusters, batches=batches: compaction(on[kind], batches),
                    durability,
                )


def dirty_batches(keys):
    """Every key once, then as many updates at random, of which the last is to the first key."""
    order = [*range(keys), *random.Random(0).choices(range(keys), k=keys - 1), 0]
    value, time = payload(100), now_ms() - 2 * HOUR
    return [
        build_batch(
            [Record(b"key-%012d" % key, value) for key in order[at : at + RECORDS_PER_BATCH]], time
        )
        for at in range(0, len(order), RECORDS_PER_BATCH)
    ]


def compaction(cluster, batches):
    with (
        scratch_topic(cluster, configs=TOPIC) as topic,
        scratch_topic(cluster) as other,
        Wire(cluster.node()) as wire,
    ):
        small = build_batch([Record(b"", payload(100))], now_ms())

        def produce_delays(count):
            for _ in range(count):
                time.sleep(0.0005)
                sent = time.perf_counter()
                store_batch(wire, other, small)
                yield (time.perf_counter() - sent) * 1000

        def is_compacted():
            _, first = next(iter_batches(fetch_from(wire, topic, 0, max_bytes=1).records))
            return next(iter_records(first)).offset > 0

        for batch in batches:
            store_batch(wire, topic, batch)
        os.sync()
        idle, busy = list(produce_delays(1000)), []
        recycle_page_cache(sum(map(len, batches)))
        deadline = time.monotonic() + PATIENCE
        with Meter(cluster) as meter:
            store_batch(wire, topic, small)
            while not busy or not is_compacted():
                assert time.monotonic() < deadline, "the topic was not compacted"
                busy += produce_delays(20)
    return {
        less("seconds"): meter.seconds,
        less("broker CPU seconds"): meter.broker_cpu,
        less("produce p99 ms, idle"): statistics.quantiles(idle, n=100)[98],
        less("produce p99 ms, compacting"): statistics.quantiles(busy, n=100)[98],
    }
