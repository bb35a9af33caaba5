"""Klamm beside librdkafka's mock cluster and franz-go's kfake. It needs Go.

Both keep records only in memory and check less than a broker does. Each run gets a new process of
them, since kfake keeps all that it is sent. All three get request versions that all three serve.
"""

import contextlib
import functools
import shutil
import sys
import time

from harness import processes
from harness.brokers import KLAMM
from harness.cache import cached
from harness.names import unique
from harness.requests import Topic, describe
from harness.waiting import wait_until
from harness.wire import Wire

from ..bench import ANY, NO_SYNC, scratch_topic
from ..measures import more, recycle_page_cache
from ..outsiders import PROGRAMS, outsider
from ..replay import Load, fetching, producing
from .replay import LARGE, MAX_BYTES, MAX_REQUESTS, MEDIUM, SECONDS, SMALL

MODULES = (
    "github.com/twmb/franz-go@v1.22.3",
    "github.com/twmb/franz-go/pkg/kfake@v0.0.0-20260918054303-01f206a7e32c",
)
PRODUCE_VERSION, FETCH_VERSION, METADATA_VERSION = 9, 12, 12


def run(bench):
    if KLAMM not in bench.kinds:
        return
    commands = {
        "librdkafka's mock": [sys.executable, PROGRAMS / "mock_cluster.py"],
        "kfake": [kfake()],
    }
    for work, durability in (("Produce", NO_SYNC), ("Fetch", ANY)):
        for load in (Load(*SMALL), Load(*MEDIUM), Load(*LARGE)):
            trial = functools.partial(measure, bench, commands, work, load)
            bench.beside(f"Replayed {work}, {load.describe()}", trial, durability, commands)


def kfake():
    source = PROGRAMS / "kfake.go"

    def build(directory):
        shutil.copy(source, directory)
        for step in (["mod", "init", "kfake"], ["get", *MODULES], ["build"]):
            processes.run("go", *step, cwd=directory, timeout=600)

    return cached("kfake", (MODULES, source.read_bytes()), build) / "kfake"


@contextlib.contextmanager
def serving(bench, commands, kind):
    if kind == KLAMM:
        cluster = bench.shared(KLAMM, NO_SYNC)
        with scratch_topic(cluster) as name:
            yield cluster, name
    else:
        with outsider(*commands[kind]) as peer, Wire(peer) as wire:
            name = unique("topic")
            wait_until(lambda: describe(wire, name, METADATA_VERSION, create=True).partitions)
            yield peer, Topic(wire, name)


def measure(bench, commands, work, load, kind):
    batch = load.batch()
    with serving(bench, commands, kind) as (server, topic):
        replay = producing(server, topic, load, batch, PRODUCE_VERSION)
        limit = bench.scaled(min(MAX_BYTES // len(batch), MAX_REQUESTS)) + 1
        if work == "Fetch":
            replay, limit = fetching(server, topic, load, batch, 1, FETCH_VERSION), 2**62
        else:
            recycle_page_cache(limit * len(batch))
        with replay.connected() as sockets:
            started = time.perf_counter()
            requests = replay.run(sockets, bench.scaled(SECONDS), limit)
            return {more("requests/s"): requests / (time.perf_counter() - started)}
