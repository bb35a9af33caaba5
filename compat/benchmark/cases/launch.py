"""The time from launch to the first record consumed, and the memory held at that point.

Both brokers start on an empty directory with their defaults. Kafka's formatting is not counted,
and neither is a client's back-off: requests are retried every few milliseconds.
"""

import time

from harness import requests
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode

from ..bench import ANY, new_cluster
from ..measures import less, resident_mb

TOPIC = "first"


def run(bench):
    bench.alternate("Launch to the first record consumed", first_record, warm=False)


def soon(condition):
    return wait_until(condition, interval=0.003)


def connect(node):
    try:
        return Wire(node)
    except ConnectionRefusedError:
        node.process.check_running()
        return None


def first_record(kind):
    cluster = new_cluster(kind, ANY)
    node = cluster.node()
    batch = requests.batch(b"first")
    try:
        if not cluster.is_klamm:
            node.format_storage()
        started = time.perf_counter()
        node.start(wait=False)
        with soon(lambda: connect(node)) as wire:
            soon(lambda: requests.describe(wire, TOPIC, create=True).error_code == ErrorCode.NONE)
            topic = requests.Topic.find(wire, TOPIC)
            topic.append(batch)
            assert requests.values(topic.fetch(0, max_wait_ms=10_000, min_bytes=1)) == [b"first"]
        return {
            less("ms"): (time.perf_counter() - started) * 1000,
            less("MB idle"): resident_mb(cluster),
        }
    finally:
        cluster.close()
