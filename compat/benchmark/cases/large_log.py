"""Append and random fetch on a log of 100 MB and on one of 10 GB, both from a warm cache.

The fetches go to 2,000 batches drawn from the whole log, which are read once beforehand.
Option: gigabytes (the larger log; it needs that much disk for each broker).
"""

import contextlib
import functools
import random

from harness.requests import Topic
from harness.wire import Wire
from klamm.protocol.messages.fetch import FETCH

from ..bench import NO_SYNC, scratch_topic
from ..measures import MB, Meter, recycle_page_cache
from ..replay import Load, Replay, encode, producing

LOAD = Load(records=145)
SMALL_BYTES = 100 * MB
APPENDED_BYTES = 100 * MB
PLACES = 2000
SECONDS = 0.7


def run(bench):
    [gigabytes] = bench.option("gigabytes", 0.1 if bench.quick else 10.0)
    batch = LOAD.batch()
    for size in bench.scaled(SMALL_BYTES), int(gigabytes * 1000 * MB):
        with contextlib.ExitStack() as stack:
            clusters = {kind: bench.shared(kind, NO_SYNC) for kind in bench.kinds}
            topics = {kind: stack.enter_context(scratch_topic(on)) for kind, on in clusters.items()}
            writers, readers = {}, {}
            for kind, cluster in clusters.items():
                writers[kind] = producing(cluster, topics[kind], LOAD, batch)
                with writers[kind].connected() as sockets:
                    batches = writers[kind].run(sockets, 3600, size // len(batch))
                readers[kind] = fetching_at_random(cluster, topics[kind], batch, batches)
            label = f"{size / MB:,.0f} MB log"
            trial = functools.partial(fetch, bench, clusters, readers)
            bench.alternate(f"Random Fetch of 16KB batches, {label}", trial)
            # Without a warm-up, whose writes would outgrow the smaller log.
            trial = functools.partial(append, bench, clusters, writers, len(batch))
            bench.alternate(f"Produce of 16KB batches, {label}", trial, NO_SYNC, warm=False)


def fetching_at_random(cluster, name, batch, batches):
    with Wire(cluster.node()) as wire:
        topic = Topic.find(wire, name)
    frames = []
    for number in random.Random(0).choices(range(batches), k=PLACES):
        request = topic.fetch_request({0: number * LOAD.records}, len(batch), min_bytes=1)
        frames.append([encode(FETCH, request)])
    return Replay(cluster, LOAD, FETCH, frames, lambda response: response.responses[0].partitions)


def fetch(bench, clusters, readers, kind):
    replay = readers[kind]
    with replay.connected() as sockets:
        replay.run(sockets, 600, PLACES)
        with Meter(clusters[kind]) as meter:
            requests = replay.run(sockets, bench.scaled(SECONDS))
    return meter.rate(requests, "request")


def append(bench, clusters, writers, batch_size, kind):
    size = bench.scaled(APPENDED_BYTES)
    with writers[kind].connected() as sockets:
        recycle_page_cache(size)
        with Meter(clusters[kind]) as meter:
            requests = writers[kind].run(sockets, 600, size // batch_size)
    return meter.rate(requests, "request")
