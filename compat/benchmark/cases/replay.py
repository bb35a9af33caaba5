"""Replayed Produce and Fetch frames.

With no option it runs `LOADS`. Any of these runs all combinations of the values given instead:
batch (100B, 16KB, 1MB, 10MB), codec, partitions, width (partitions in a request), connections,
in_flight. Another option: work (produce, fetch).
"""

import contextlib
import functools
import itertools

from harness.admin import admin_client, end_offsets

from ..bench import ANY, scratch_topic
from ..measures import MB, Meter, Metric, recycle_page_cache
from ..replay import BATCHES, Load, fetching, producing

SIZES = ("100B", "16KB", "1MB")
SMALL, MEDIUM, LARGE = (BATCHES[size] for size in SIZES)
LOADS = (
    Load(*SMALL),
    Load(*MEDIUM),
    Load(*LARGE),
    Load(*BATCHES["10MB"]),
    Load(*MEDIUM, "lz4"),
    Load(*MEDIUM, "zstd"),
    Load(*SMALL, connections=200, in_flight=1),
    Load(*MEDIUM, partitions=20, connections=20),
    Load(*SMALL, partitions=1000, width=100),
    # No code was tuned to this one.
    Load(7, 430, "lz4", partitions=12, width=3, connections=7, in_flight=2),
)
ROOMY = {"max.message.bytes": 20 * MB}
SECONDS = 0.5
MAX_BYTES = 400 * MB
MAX_REQUESTS = 200_000
FETCHED_BYTES = 64 * MB
# Making and deleting so many takes far longer than a run, so all runs write to one topic.
MANY_PARTITIONS = 100


def run(bench):
    work = bench.option("work", "produce", "fetch")
    for load in loads(bench):
        if "produce" in work:
            compare_produce(bench, load, f"Replayed Produce, {load.describe()}")
        if "fetch" in work:
            compare_fetch(bench, load, f"Replayed Fetch, {load.describe()}")


def loads(bench):
    names = ("codec", "partitions", "width", "connections", "in_flight")
    if not bench.is_set("batch", *names):
        return LOADS
    choices = [bench.option(name, getattr(Load(), name)) for name in names]
    combinations = itertools.product(bench.option("batch", *SIZES), *choices)
    return [Load(*BATCHES[size], *values) for size, *values in combinations]


def figures(meter, requests):
    return meter.rate(requests, "request") | {
        Metric("client CPU µs/request", None): meter.own_cpu / requests * 1e6
    }


def compare_produce(bench, load, label):
    batch = load.batch()
    if load.partitions < MANY_PARTITIONS:
        bench.compare(label, functools.partial(produce, bench, load, batch))
        return
    with contextlib.ExitStack() as stack:

        @functools.cache
        def topic_on(cluster):
            return stack.enter_context(scratch_topic(cluster, load.partitions, ROOMY))

        bench.compare(label, lambda on: produce_to(bench, load, batch, on, topic_on(on)))


def produce(bench, load, batch, cluster):
    with scratch_topic(cluster, load.partitions, ROOMY) as topic:
        return produce_to(bench, load, batch, cluster, topic)


def produce_to(bench, load, batch, cluster, topic):
    def stored():
        with admin_client(cluster) as admin:
            return sum(end_offsets(admin, topic, load.partitions))

    request_size = len(batch) * load.width
    limit = bench.scaled(min(MAX_BYTES // request_size, MAX_REQUESTS)) + 1
    replay = producing(cluster, topic, load, batch)
    with replay.connected() as sockets:
        # Untimed: the first write to a partition may make its files.
        replay.run(sockets, 600, load.partitions // load.width)
        before = stored()
        recycle_page_cache(limit * request_size)
        with Meter(cluster) as meter:
            requests = replay.run(sockets, bench.scaled(SECONDS), limit)
    assert stored() - before == requests * load.width * load.records
    return figures(meter, requests)


def compare_fetch(bench, load, label):
    batch = load.batch()
    batches = max(1, min(FETCHED_BYTES // len(batch), 5000) // load.partitions)
    with contextlib.ExitStack() as stack:
        replays = {}
        for kind in bench.kinds:
            cluster = bench.shared(kind, ANY)
            topic = stack.enter_context(scratch_topic(cluster, load.partitions, ROOMY))
            filling = producing(cluster, topic, load, batch)
            with filling.connected() as sockets:
                filling.run(sockets, 600, batches * load.partitions // load.width)
            replays[cluster] = fetching(cluster, topic, load, batch, batches)

        def fetch(cluster):
            with replays[cluster].connected() as sockets, Meter(cluster) as meter:
                requests = replays[cluster].run(sockets, bench.scaled(SECONDS))
            return figures(meter, requests)

        bench.compare(label, fetch, writes=False)
