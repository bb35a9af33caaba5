"""Replayed Produce frames with acks=all, to three replicas on three brokers.

Options: batch (100B, 16KB, 1MB), connections, and warm_up (seconds).
"""

import contextlib
import functools
import itertools
import time

from harness.admin import admin_client, end_offsets
from harness.brokers import KAFKA

from ..bench import NO_SYNC, clusters_by_mode, scratch_topic, syncing_configs
from ..measures import MB, Meter, less, more, recycle_page_cache
from ..replay import BATCHES, Load, producing
from .replay import SIZES

NODES = [1, 2, 3]
SECONDS = 0.7
MAX_BYTES = 200 * MB
# Three JVMs compile their code on the cores that also do the work.
WARM_UP_SECONDS = 90


def run(bench):
    # Kafka takes a connection's requests one at a time, so it is at its best with several.
    choices = bench.option("batch", *SIZES), bench.option("connections", 8)
    loads = [Load(*BATCHES[size], connections=n) for size, n in itertools.product(*choices)]
    (warm_up,) = bench.option("warm_up", WARM_UP_SECONDS)
    with contextlib.closing(clusters_by_mode(bench, len(NODES))) as modes:
        for number, (durability, clusters) in enumerate(modes):
            if number == 0 and KAFKA in clusters and not bench.quick:
                warm(clusters[KAFKA], warm_up)
            for load in loads:
                trial = functools.partial(produce, bench, clusters, durability, load)
                bench.alternate(f"Three replicas, acks=all, {load.describe()}", trial, durability)


def replicated_topic(cluster, durability):
    """Led by the first node. No write is acknowledged unless all three hold it."""
    configs = {"min.insync.replicas": len(NODES)} | syncing_configs(cluster.kind, durability)
    return scratch_topic(cluster, 1, configs, placement=NODES)


def warm(cluster, seconds):
    until = time.monotonic() + seconds
    for connections in itertools.cycle((8, 1)):
        if time.monotonic() >= until:
            return
        load = Load(connections=connections)
        with replicated_topic(cluster, NO_SYNC) as topic:
            replay = producing(cluster, topic, load, load.batch())
            with replay.connected() as sockets:
                replay.run(sockets, seconds / 6)


def produce(bench, clusters, durability, load, kind):
    cluster, batch = clusters[kind], load.batch()
    limit = bench.scaled(MAX_BYTES // len(batch)) + 1
    with replicated_topic(cluster, durability) as topic:
        replay = producing(cluster, topic, load, batch)
        with replay.connected() as sockets:
            recycle_page_cache(len(NODES) * min(limit, 50_000) * len(batch))
            with Meter(cluster) as meter:
                requests = replay.run(sockets, bench.scaled(SECONDS), limit)
        with admin_client(cluster) as admin:
            assert end_offsets(admin, topic) == [(1 + requests) * load.records]
    megabytes = requests * len(batch) / MB
    return {
        more("MB/s"): megabytes / meter.seconds,
        less("broker CPU ms/MB"): meter.broker_cpu * 1000 / megabytes,
    }
