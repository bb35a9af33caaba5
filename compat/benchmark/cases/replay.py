"""Replayed Produce and Fetch frames.

Options: batch (100B, 16KB, 1MB), partitions, width (partitions in a request), connections,
in_flight, codec, and work (produce, fetch).
"""

import contextlib
import functools
import itertools

from harness.admin import admin_client, end_offsets

from ..bench import ANY, scratch_topic
from ..measures import MB, Meter, Metric, recycle_page_cache
from ..replay import Load, fetching, producing

BATCHES = {"100B": (1, 100), "16KB": (145, 100), "1MB": (900, 1000)}
SECONDS = 0.7
MAX_BYTES = 400 * MB
MAX_REQUESTS = 200_000
FETCHED_BYTES = 64 * MB


def run(bench):
    usual = Load()
    names = ("codec", "partitions", "width", "connections", "in_flight")
    choices = [bench.option(name, getattr(usual, name)) for name in names]
    work = bench.option("work", "produce", "fetch")
    for size, *values in itertools.product(bench.option("batch", *BATCHES), *choices):
        load = Load(*BATCHES[size], *values)
        unusual = (name for name in names if getattr(load, name) != getattr(usual, name))
        label = ", ".join([f"{size} batches", *(f"{n} {getattr(load, n)}" for n in unusual)])
        if "produce" in work:
            trial = functools.partial(produce, bench, load, load.batch())
            bench.compare(f"Replayed Produce, {label}", trial)
        if "fetch" in work:
            compare_fetch(bench, load, f"Replayed Fetch, {label}")


def figures(meter, requests):
    return meter.rate(requests, "request") | {
        Metric("client CPU µs/request", None): meter.own_cpu / requests * 1e6
    }


def produce(bench, load, batch, cluster):
    request_size = len(batch) * load.width
    limit = bench.scaled(min(MAX_BYTES // request_size, MAX_REQUESTS)) + 1
    with scratch_topic(cluster, load.partitions) as topic:
        replay = producing(cluster, topic, load, batch)
        with replay.connected() as sockets:
            # Untimed: the first write to a partition may make its files.
            before = 1 + replay.run(sockets, 600, load.partitions // load.width)
            recycle_page_cache(limit * request_size)
            with Meter(cluster) as meter:
                requests = replay.run(sockets, bench.scaled(SECONDS), limit)
        with admin_client(cluster) as admin:
            stored = sum(end_offsets(admin, topic, load.partitions))
        assert stored == (before + requests) * load.width * load.records
    return figures(meter, requests)


def compare_fetch(bench, load, label):
    batch = load.batch()
    batches = max(1, min(FETCHED_BYTES // len(batch), 5000) // load.partitions)
    with contextlib.ExitStack() as stack:
        replays = {}
        for kind in bench.kinds:
            cluster = bench.shared(kind, ANY)
            topic = stack.enter_context(scratch_topic(cluster, load.partitions))
            filling = producing(cluster, topic, load, batch)
            with filling.connected() as sockets:
                filling.run(sockets, 600, batches * load.partitions // load.width)
            replays[cluster] = fetching(cluster, topic, load, batch, batches)

        def fetch(cluster):
            with replays[cluster].connected() as sockets, Meter(cluster) as meter:
                requests = replays[cluster].run(sockets, bench.scaled(SECONDS))
            return figures(meter, requests)

        bench.compare(label, fetch, writes=False)
