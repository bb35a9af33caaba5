"""The time from launch until a broker serves its last record again, and its memory by then.

With many partitions after a clean stop (option: restart_partitions, each holding one batch), and
with one partition after a kill that follows a burst of 16KB batches (option: killed_megabytes).
"""

import contextlib
import functools
import time

from harness import requests
from harness.admin import create_topic
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode

from ..bench import ANY, new_cluster
from ..measures import MB, less, resident_mb
from ..replay import Load, producing

PARTITIONS_PER_TOPIC = 100


def run(bench):
    for count in bench.option("restart_partitions", 200 if bench.quick else 1000):
        with running(bench) as clusters:
            last = {kind: fill_partitions(cluster, count) for kind, cluster in clusters.items()}
            trial = functools.partial(restart, clusters, last)
            bench.alternate(f"Restart with {count:,} partitions", trial, warm=False)
    for megabytes in bench.option("killed_megabytes", 50 if bench.quick else 900):
        trial = functools.partial(recover, megabytes * MB)
        bench.alternate(f"Recovery from a kill after {megabytes:,} MB", trial, warm=False)


@contextlib.contextmanager
def running(bench):
    with contextlib.ExitStack() as stack:
        yield {kind: stack.enter_context(new_cluster(kind, ANY)) for kind in bench.kinds}


def fill_partitions(cluster, count):
    """Leaves the broker stopped, and returns the last topic."""
    batch = requests.batch(b"first")
    with Wire(cluster.node()) as wire:
        for first in range(0, count, PARTITIONS_PER_TOPIC):
            partitions = range(min(PARTITIONS_PER_TOPIC, count - first))
            topic = requests.Topic.create(wire, len(partitions))
            for index in partitions:
                topic.append(batch, partition=index)
    cluster.stop()
    return topic


def restart(clusters, last, kind):
    figures = start_and_fetch(clusters[kind], last[kind], 0)
    clusters[kind].stop()
    return figures


def recover(size, kind):
    load = Load(records=145)
    batch = load.batch()
    with new_cluster(kind, ANY) as cluster:
        name = create_topic(cluster)
        replay = producing(cluster, name, load, batch)
        with replay.connected() as sockets, Wire(cluster.node()) as wire:
            topic = requests.Topic.find(wire, name)
            batches = replay.run(sockets, 3600, size // len(batch))
        cluster.kill()
        return start_and_fetch(cluster, topic, batches * load.records)


def start_and_fetch(cluster, topic, offset):
    node = cluster.node()

    def serves():
        node.process.check_running()
        with contextlib.suppress(ConnectionError), Wire(node) as wire:
            answer = requests.Topic(wire, topic.name, topic.id).fetch(offset)
            return answer.error_code == ErrorCode.NONE and answer.records
        return False

    started = time.perf_counter()
    node.start(wait=False)
    wait_until(serves, "the last record", timeout=600, interval=0.005)
    return {less("ms"): (time.perf_counter() - started) * 1000, less("MB"): resident_mb(cluster)}
