"""Klamm beside a bare loop that only calls sendfile, write or fdatasync: the machine's limits."""

import contextlib
import sys
import tempfile
import time

from harness.brokers import KLAMM

from ..bench import ANY, NO_SYNC, SYNC, scratch_topic
from ..measures import more, recycle_page_cache
from ..outsiders import PROGRAMS, outsider
from ..replay import BATCHES, Load, fetching, producing
from .replay import FETCHED_BYTES, LARGE, MAX_BYTES, MAX_REQUESTS, MEDIUM, ROOMY, SECONDS

BARE = "a bare loop"
WORK = (
    (ANY, Load(*LARGE)),
    (ANY, Load(*BATCHES["10MB"])),
    (NO_SYNC, Load(*LARGE)),
    (SYNC, Load(in_flight=1)),
    (SYNC, Load()),
    (SYNC, Load(*MEDIUM)),
    (SYNC, Load(*LARGE)),
)


def run(bench):
    if KLAMM in bench.kinds:
        for durability, load in WORK:
            compare(bench, durability, load)


def compare(bench, durability, load):
    cluster, batch, writes = bench.shared(KLAMM, durability), load.batch(), durability != ANY
    limit = bench.scaled(min(MAX_BYTES // len(batch), MAX_REQUESTS)) + 1 if writes else 2**62

    @contextlib.contextmanager
    def new_replay():
        with scratch_topic(cluster, configs=ROOMY) as topic:
            replay = producing(cluster, topic, load, batch)
            if not writes:
                with replay.connected() as sockets:
                    stored = replay.run(sockets, 600, FETCHED_BYTES // len(batch))
                replay = fetching(cluster, topic, load, batch, stored)
            yield replay

    def trial(kind):
        with (
            new_replay() as replay,
            replay.connected(node=bare if kind == BARE else None) as sockets,
        ):
            if writes:
                recycle_page_cache(limit * len(batch))
            started = time.perf_counter()
            requests = replay.run(sockets, bench.scaled(SECONDS), limit)
            return {more("requests/s"): requests / (time.perf_counter() - started)}

    with tempfile.NamedTemporaryFile(buffering=0) as reply:
        with new_replay() as replay:
            reply.write(replay.first_reply)
        work = {ANY: "send", NO_SYNC: "write", SYNC: "sync"}[durability]
        with outsider(sys.executable, PROGRAMS / "bare_loop.py", reply.name, work) as bare:
            label = f"Replayed {'Produce' if writes else 'Fetch'}, {load.describe()}"
            bench.beside(label, trial, durability, [BARE])
