"""Replayed Produce frames with acks=all, to three replicas on three brokers.

Options: batch (100B, 16KB, 1MB), connections, in_flight.
"""

import contextlib
import functools
import itertools

from harness.admin import admin_client, end_offsets

from ..bench import new_cluster, scratch_topic
from ..measures import MB, Meter, less, more, recycle_page_cache
from ..replay import Load, producing
from .replay import BATCHES

NODES = [1, 2, 3]
# No write is acknowledged unless all three hold it.
CONFIGS = {"min.insync.replicas": len(NODES)}
SECONDS = 1.0
MAX_BYTES = 200 * MB


def run(bench):
    usual = Load()
    loads = {
        f"{size} batches, {connections} x {in_flight} in flight": Load(
            *BATCHES[size], connections=connections, in_flight=in_flight
        )
        for size, connections, in_flight in itertools.product(
            bench.option("batch", *BATCHES),
            bench.option("connections", usual.connections),
            bench.option("in_flight", usual.in_flight),
        )
    }
    for durability in bench.durabilities:
        with contextlib.ExitStack() as stack:
            clusters = {
                kind: stack.enter_context(new_cluster(kind, durability, len(NODES)))
                for kind in bench.kinds
            }
            for label, load in loads.items():
                trial = functools.partial(produce, bench, clusters, load, load.batch())
                bench.alternate(f"Three replicas, acks=all, {label}", trial, durability)


def produce(bench, clusters, load, batch, kind):
    cluster = clusters[kind]
    limit = bench.scaled(MAX_BYTES // len(batch)) + 1
    with scratch_topic(cluster, 1, CONFIGS, placement=NODES) as topic:
        replay = producing(cluster, topic, load, batch)
        with replay.connected() as sockets:
            recycle_page_cache(len(NODES) * limit * len(batch))
            with Meter(cluster) as meter:
                requests = replay.run(sockets, bench.scaled(SECONDS), limit)
        with admin_client(cluster) as admin:
            assert end_offsets(admin, topic) == [(1 + requests) * load.records]
    megabytes = requests * len(batch) / MB
    return {
        more("MB/s"): megabytes / meter.seconds,
        less("broker CPU ms/MB"): meter.broker_cpu * 1000 / megabytes,
    }
