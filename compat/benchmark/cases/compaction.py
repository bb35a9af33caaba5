"""Compacting a million keys, and what that does to the latency of producing. Option: keys."""

import contextlib
import functools
import os
import random
import statistics
import time

from harness.requests import Topic, now, records
from harness.wire import Wire
from klamm.protocol.records import Record, build_batch

from ..bench import clusters_by_mode, scratch_topic, syncing_configs
from ..measures import Meter, less, recycle_page_cache
from ..replay import payload

HOUR = 3_600_000
RECORDS_PER_BATCH = 500
PATIENCE = 120
# All the data lies in one segment, which a record an hour younger closes.
TOPIC = {"cleanup.policy": "compact", "segment.ms": HOUR, "segment.bytes": 2**31 - 1}


def run(bench):
    for keys in map(bench.scaled, bench.option("keys", 1_000_000)):
        batches = dirty_batches(keys)
        label = f"Compacting {keys:,} keys in {2 * keys:,} records of 100 B"
        settings = {"log.cleaner.backoff.ms": 20}
        with contextlib.closing(clusters_by_mode(bench, 1, settings)) as modes:
            for number, (durability, clusters) in enumerate(modes):
                trial = functools.partial(compaction, clusters, durability, batches)
                bench.alternate(label, trial, durability, warm=number == 0)


def dirty_batches(keys):
    """Every key once, then as many updates at random, of which the last is to the first key."""
    order = [*range(keys), *random.Random(0).choices(range(keys), k=keys - 1), 0]
    value, time = payload(100), now() - 2 * HOUR
    return [
        build_batch(
            [Record(b"key-%012d" % key, value) for key in order[at : at + RECORDS_PER_BATCH]], time
        )
        for at in range(0, len(order), RECORDS_PER_BATCH)
    ]


def compaction(clusters, durability, batches, kind):
    cluster, syncing = clusters[kind], syncing_configs(kind, durability)
    with (
        scratch_topic(cluster, configs=TOPIC | syncing) as name,
        scratch_topic(cluster, configs=syncing) as other_name,
        Wire(cluster.node()) as wire,
    ):
        topic, other = Topic.find(wire, name), Topic.find(wire, other_name)
        small = build_batch([Record(b"", payload(100))], now())

        def produce_delays(count):
            for _ in range(count):
                time.sleep(0.0005)
                sent = time.perf_counter()
                other.append(small)
                yield (time.perf_counter() - sent) * 1000

        def is_compacted():
            return records(topic.fetch(0, partition_max_bytes=1))[0].offset > 0

        for batch in batches:
            topic.append(batch)
        os.sync()
        idle, busy = list(produce_delays(1000)), []
        recycle_page_cache(sum(map(len, batches)))
        deadline = time.monotonic() + PATIENCE
        with Meter(cluster) as meter:
            topic.append(small)
            while not busy or not is_compacted():
                assert time.monotonic() < deadline, "the topic was not compacted"
                busy += produce_delays(20)
    return {
        less("seconds"): meter.seconds,
        less("broker CPU seconds"): meter.broker_cpu,
        less("produce p99 ms, idle"): statistics.quantiles(idle, n=100)[98],
        less("produce p99 ms, compacting"): statistics.quantiles(busy, n=100)[98],
    }
