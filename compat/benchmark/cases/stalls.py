"""How long Klamm keeps other clients waiting while it does something large. The goal is 50 ms.

Each row has the CPU time of the longest step of the event loop, and the longest that another
client waited for a Metadata reply. Only the second sees waits for the disk and for threads, and
only the first holds on a busy machine.
Option: only (some of offsets, groups, fetches, console, storage, truncation, checkpoint).
"""

import contextlib
import struct
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness.admin import create_topic, wait_until_in_sync
from harness.brokers import KLAMM
from harness.names import free_port
from harness.requests import Topic, batch
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.messages.metadata import METADATA, MetadataRequest
from klamm.protocol.messages.produce import PRODUCE
from klamm.storage.checkpoint import CHECKPOINT_FILE

from .. import crowds, large_records
from ..bench import new_cluster
from ..crowds import Group, add_topics, wait_until_idle
from ..measures import MB, less
from ..replay import Load, producing
from ..report import NO_SYNC

RUNS = 3
PROGRAM = Path(__file__).parents[1] / "programs" / "timed_loop.py"


class Broker:
    """The first node of a cluster is the one that is timed."""

    def __init__(self, bench, settings=None, arguments=(), nodes=1):
        self._bench = bench
        self.cluster = new_cluster(KLAMM, NO_SYNC, nodes, crowds.ROOMY | (settings or {}))
        self.node = self.cluster.node()
        self._longest = self.cluster.directory / "longest-step"
        self._longest.write_bytes(bytes(8))
        self.node.command = lambda: [
            *(sys.executable, PROGRAM, self._longest),
            *("serve", self.node.write_settings(), *arguments),
        ]

    def __enter__(self):
        self.cluster.__enter__()
        return self

    def __exit__(self, *exception):
        self.cluster.close()

    def row(self, label, trial, runs=RUNS):
        self._bench.alone(label, trial, min(runs, self._bench.runs))

    def stall(self, work, *arguments):
        """During `work`, and what it leaves the broker to do."""
        wait_until_idle(self.cluster)
        with self._longest.open("r+b") as file:
            file.write(bytes(8))
        with another_client(self.node) as waits:
            work(*arguments)
            time.sleep(0.5)
        wait_until_idle(self.cluster)
        [step] = struct.unpack("d", self._longest.read_bytes())
        return {
            less("ms of CPU in the longest step"): step * 1000,
            less("ms that another client waited"): max(waits) * 1000,
        }


@contextlib.contextmanager
def another_client(node):
    def ask():
        while not done.is_set():
            # A node that finds its session with ZooKeeper ended closes its connections.
            with contextlib.suppress(ConnectionError), Wire(node) as wire:
                while not done.wait(0.005):
                    started = time.perf_counter()
                    wire.call(METADATA, MetadataRequest(topics=[]))
                    waits.append(time.perf_counter() - started)

    waits, done = [], threading.Event()
    with ThreadPoolExecutor(1) as thread:
        asking = thread.submit(ask)
        try:
            yield waits
        finally:
            done.set()
            asking.result()


def delete(topic):
    assert not topic.delete()


def offsets(bench):
    groups = bench.scaled(6600)
    with Broker(bench) as broker, Wire(broker.node) as wire:
        read = Topic.create(wire, 100)
        crowds.commit_offsets(wire, read.name, 100, groups)
        count = f"{groups * 100:,} committed offsets"
        broker.row(
            f"Delete an empty topic beside {count}",
            lambda: broker.stall(delete, Topic.create(wire)),
        )
        broker.row(f"Delete a topic with {count}", lambda: broker.stall(delete, read), runs=1)


def groups(bench):
    def joining(members, partitions, **subscription):
        def join():
            group.join(members)
            group.settle(partitions)
            group.leave()

        group = Group(wire, **subscription)
        return broker.stall(join)

    def changing_topics():
        for name in (f"new-{time.time_ns()}-{number}" for number in range(600)):
            add_topics(wire, [name])
            delete(Topic(wire, name))

    members, topics = bench.scaled(2000), bench.scaled(5000)
    with Broker(bench) as broker, Wire(broker.node) as wire:
        add_topics(wire, ["wide"], members)
        add_topics(wire, [f"matched-{number}" for number in range(topics)])
        crowds.start_coordinator(wire)
        broker.row(
            f"{members:,} members join a consumer group, and leave",
            partial(joining, members, members, subscribed_topic_names=["wide"]),
        )
        broker.row(
            f"{members // 10:,} members with a pattern join on {topics:,} topics, and leave",
            partial(joining, members // 10, topics, subscribed_topic_regex="matched.*"),
        )
        add_topics(wire, [f"other-{number}" for number in range(9 * topics)])
        label = f"Create and delete 600 topics among {10 * topics:,}"
        broker.row(label, partial(broker.stall, changing_topics))


def fetches(bench):
    def waking():
        def write():
            topic.append(batch(b"small"))
            waiting.receive()

        with crowds.waiting_fetches(broker.cluster, topic, count, min_bytes=1) as waiting:
            return broker.stall(write)

    def leaving():
        with contextlib.ExitStack() as stack:
            stack.enter_context(crowds.waiting_fetches(broker.cluster, topic, count))
            return broker.stall(stack.close)

    crowds.allow_many_connections()
    count = bench.scaled(5000)
    with Broker(bench) as broker, Wire(broker.node) as wire:
        topic = Topic.create(wire)
        broker.row(f"A write wakes {count:,} fetches", waking)
        broker.row(f"{count:,} clients close during a fetch", leaving)


def console(bench):
    port, registry_port = free_port(), free_port()
    arguments = ["--http-port", port, "--registry-port", registry_port]
    with Broker(bench, arguments=arguments) as broker, Wire(broker.node) as wire:
        for label, visit in large_records.visits(wire, port, registry_port, bench.scaled(200 * MB)):
            broker.row(label, partial(broker.stall, visit), runs=1)


def fill(cluster, topic, size):
    load = Load(records=32)
    writer = producing(cluster, topic, load, data := load.batch())
    with writer.connected() as sockets:
        writer.run(sockets, 3600, size // len(data))


def storage(bench):
    def after_losing(suffix, ask):
        def connect_and_ask():
            with Wire(broker.node) as wire:
                wire.socket.settimeout(600)
                ask(Topic(wire, topic.name, topic.id))

        broker.node.stop()
        for path in broker.node.data_dir.glob(f"{topic.name}-0/*{suffix}"):
            path.unlink()
        broker.node.start()
        return broker.stall(connect_and_ask)

    def read(topic):
        assert topic.fetch(0, min_bytes=1, max_wait_ms=500_000).records

    def write(topic):
        topic.append(batch(b"small"))

    size = bench.scaled(1000 * MB)
    with Broker(bench) as broker:
        with Wire(broker.node) as wire:
            topic = Topic.create(wire)
        fill(broker.cluster, topic.name, size)
        segment = f"a segment of {size // MB:,} MB"
        label = f"A Fetch has the index of {segment} rebuilt"
        broker.row(label, partial(after_losing, ".index", read), runs=1)
        label = f"A Produce has {segment} recovered, whose summary is lost"
        broker.row(label, partial(after_losing, ".summary", write), runs=1)


def truncation(bench):
    def rejoin():
        broker.node.resume()
        wait_until(lambda: any(broker.node.data_dir.glob("diverged/*")), "the cut", timeout=120)
        wait_until_in_sync(broker.cluster, name)

    size = bench.scaled(500 * MB)
    settings = {"unclean.leader.election.enable": True, "zookeeper.session.timeout.ms": 4000}
    with Broker(bench, settings, nodes=2) as broker:
        name, other = create_topic(broker.cluster, placement=[1, 2]), broker.cluster.node(2)
        fill(broker.cluster, name, size)
        other.stop()
        fill(broker.cluster, name, size)
        broker.node.pause()
        other.start()
        with Wire(other) as wire:  # It leads once the first node's session has ended.
            Topic.find(wire, name).append(batch(b"small"))
        label = f"A follower cuts the last {size // MB:,} MB off a log of {2 * size // MB:,} MB"
        broker.row(label, partial(broker.stall, rejoin), runs=1)


def checkpoint(bench):
    def write_to(indexes):
        request = topic.produce_request(dict.fromkeys(indexes, batch(b"small")))
        [result] = wire.call(PRODUCE, request).responses
        assert not any(each.error_code for each in result.partition_responses)

    def write_and_await_checkpoint():
        before = path.read_bytes()
        write_to([0])
        wait_until(lambda: path.read_bytes() != before, "a checkpoint", interval=0.1)

    settings = {
        "replica.high.watermark.checkpoint.interval.ms": 500,
        "log.flush.offset.checkpoint.interval.ms": 500,
    }
    count, width = bench.scaled(100), 100
    with Broker(bench, settings) as broker, Wire(broker.node) as wire:
        for _ in range(count):
            topic = Topic.create(wire, width)
            write_to(range(width))
        wait_until((path := broker.node.data_dir / CHECKPOINT_FILE).exists, "a checkpoint")
        label = f"A checkpoint of {count * width:,} partitions"
        broker.row(label, partial(broker.stall, write_and_await_checkpoint))


def run(bench):
    every = offsets, groups, fetches, console, storage, truncation, checkpoint
    parts = {part.__name__: part for part in every}
    for name in bench.option("only", *parts) if KLAMM in bench.kinds else ():
        parts[name](bench)
