"""What a broker costs a test: LocalCluster's start and stop, `klamm serve`'s start, and idling.

Only Klamm is measured. The goals: a LocalCluster under 25 ms, and 100 ms with three brokers;
`klamm serve` ready within twice the time of `python -c "import trio"`; an idle broker under 50 MB
and 0.5% of a core; nothing left behind by 1,000 clusters in a row; a reset to a seed of 50 topics
and 10,000 records under 100 ms.
"""

import contextlib
import functools
import gc
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
from harness.brokers import KLAMM
from klamm import LocalCluster

from ..measures import MB, Metric, less, process_cpu_seconds

IN_A_ROW = 1000
IDLE_SECONDS = 20.0


def run(bench):
    if KLAMM not in bench.kinds:
        return
    for brokers in (1, 3):
        label = f"LocalCluster of {brokers}, start and stop"
        bench.alone(label, lambda brokers=brokers: start_and_stop(brokers))
    for brokers, partitions in ((1, 1), (1, 3), (3, 1)):
        label = f"Reset of {brokers} to 50 topics of {partitions} partition(s), 10,000 records"
        bench.alone(label, functools.partial(reset_to_seed, brokers, partitions))
    bench.alone("klamm serve, launch to its ready line", ready_line)
    bench.alone("An idle broker", lambda: idle(bench.scaled(IDLE_SECONDS)), runs=1)
    count = bench.scaled(IN_A_ROW)
    bench.alone(f"Left by {count:,} clusters in a row", lambda: left_behind(count), runs=1)


def milliseconds(action):
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def start_and_stop(brokers):
    times = [milliseconds(lambda: LocalCluster(brokers).start().stop()) for _ in range(11)]
    return {less("ms"): statistics.median(times)}


def reset_to_seed(brokers, partitions):
    with tempfile.TemporaryDirectory() as directory:
        seed = Path(directory, "seed.toml")
        table = f'partitions = {partitions}\nrecords = "records.jsonl"\n'
        seed.write_text("".join(f"[topics.topic-{n}]\n{table}" for n in range(50)))
        lines = (json.dumps({"key": f"key-{n}", "value": "x" * 100}) for n in range(200))
        seed.with_name("records.jsonl").write_text("\n".join(lines))
        with LocalCluster(brokers, seed=seed) as cluster:
            before = time.process_time()
            times = [milliseconds(cluster.reset) for _ in range(11)]
            cpu = (time.process_time() - before) * 1000 / len(times)
            assert sum(len(cluster.records(name)) for name in cluster.topics()) == 10_000
    return {less("ms"): statistics.median(times), less("ms of CPU"): cpu}


@contextlib.contextmanager
def serving():
    """With its defaults, so it syncs. Gives the process, and how long it took to be ready."""
    command = [Path(sys.executable).with_name("klamm"), "serve", "--port", "0"]
    with tempfile.TemporaryDirectory() as directory:
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout.readline().startswith("Klamm is ready")
                yield server, (time.perf_counter() - started) * 1000
            finally:
                server.terminate()


def ready_line():
    floor = milliseconds(lambda: subprocess.run([sys.executable, "-c", "import trio"], check=True))
    with serving() as (_, ready):
        return {
            less("ms"): ready,
            Metric("ms to import Trio", None): floor,
            less("times as long"): ready / floor,
        }


def idle(seconds):
    with serving() as (server, _):
        before = process_cpu_seconds(server.pid)
        time.sleep(seconds)
        return {
            less("MB"): psutil.Process(server.pid).memory_info().rss / MB,
            less("% of a core"): (process_cpu_seconds(server.pid) - before) / seconds * 100,
        }


def left_behind(count):
    def use(times):
        for _ in range(times):
            with LocalCluster() as cluster:
                cluster.produce("orders", "a")
        gc.collect()
        return {
            "threads": threading.active_count(),
            "descriptors": psutil.Process().num_fds(),
            "files": len(list(Path(scratch).iterdir())),
            "objects": len(gc.get_objects()),
            "MB": psutil.Process().memory_info().rss / MB,
        }

    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as undo:
        undo.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
        tempfile.tempdir = scratch
        before, after = use(50), use(count)
    return {less(unit): after[unit] - before[unit] for unit in before}
