"""Half an hour of mixed load on one broker with its default durability. Option: minutes.

An idempotent producer and a group that commits, on a topic that retention trims; transactions on
a compacted topic; and, each second, a new topic, producer and group member that are then dropped.
The figures are those of the second, fourth and sixth sixths of the time.
"""

import itertools
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
from confluent_kafka import Consumer, Producer
from harness.admin import create_topic, delete_topic
from harness.brokers import KLAMM

from ..bench import ANY, new_cluster
from ..measures import MB, Metric, cpu_seconds
from ..replay import payload
from .latency import STAMPED

PARTS = 6
RATE, BURST = 2000, 20
TRANSACTIONS_A_SECOND = 20
TRIMMED = {"segment.bytes": 2 * MB, "retention.bytes": 4 * MB}
COMPACTED = {"segment.bytes": 2 * MB, "cleanup.policy": "compact"}


def run(bench):
    if KLAMM not in bench.kinds:
        return
    (minutes,) = bench.option("minutes", 0.1 if bench.quick else 30.0)
    settings = {"log.retention.check.interval.ms": 10_000}
    with new_cluster(KLAMM, ANY, settings=settings) as cluster:
        parts = Soak(cluster).run(minutes * 60 / PARTS)
        assert "Traceback" not in cluster.node().log()
    for number in range(1, PARTS, 2):
        span = f"{minutes * number / PARTS:.3g} to {minutes * (number + 1) / PARTS:.3g}"
        bench.alone(f"Mixed load, minutes {span}", lambda number=number: parts[number], runs=1)


class Soak:
    def __init__(self, cluster):
        self._cluster = cluster
        self._client = {"bootstrap.servers": cluster.bootstrap, "socket.nagle.disable": True}
        self._topic = create_topic(cluster, 8, TRIMMED)
        self._delays = []
        self._over = threading.Event()

    def run(self, seconds):
        loads = (self._produce, self._consume, self._transact, self._come_and_go)
        with ThreadPoolExecutor(len(loads)) as pool:
            running = [pool.submit(load) for load in loads]
            try:
                return [self._watch(seconds) for _ in range(PARTS)]
            finally:
                self._over.set()
                for each in running:
                    each.result()

    def _watch(self, seconds):
        broker, self._delays = psutil.Process(self._cluster.node().pid), []
        samples, cpu = [], cpu_seconds(self._cluster)
        for _ in range(20):
            time.sleep(seconds / 20)
            # Without the pages of program files, which the system may take back at any time.
            memory = broker.memory_info()
            samples.append(((memory.rss - memory.shared) / MB, broker.num_fds()))
        percentiles = statistics.quantiles(self._delays, n=100)
        values = {
            "MB of its own": statistics.median(memory for memory, _ in samples),
            "descriptors": statistics.median(count for _, count in samples),
            "median ms": percentiles[49],
            "p99 ms": percentiles[98],
            "% of a core": (cpu_seconds(self._cluster) - cpu) / seconds * 100,
        }
        return {Metric(unit, None): value for unit, value in values.items()}

    def _ticks(self, rate):
        started = time.monotonic()
        for number in itertools.count():
            if self._over.wait(started + number / rate - time.monotonic()):
                return
            yield number

    def _consumer(self, group, topic):
        consumer = Consumer(self._client | {"group.id": group, "auto.offset.reset": "earliest"})
        consumer.subscribe([topic])
        return consumer

    def _produce(self):
        with Producer(self._client | {"enable.idempotence": True, "linger.ms": 1}) as producer:
            for _ in self._ticks(RATE / BURST):
                for _ in range(BURST):
                    producer.produce(self._topic, STAMPED.pack(time.perf_counter()))
                producer.poll(0)

    def _consume(self):
        with self._consumer("steady", self._topic) as consumer:
            while not self._over.is_set():
                if (message := consumer.poll(1)) is not None:
                    (sent,) = STAMPED.unpack(message.value())
                    self._delays.append((time.perf_counter() - sent) * 1000)
                    if message.offset() % 100 == 0:
                        consumer.commit(message)

    def _transact(self):
        topic, value = create_topic(self._cluster, 2, COMPACTED), payload(2000)
        with Producer(self._client | {"transactional.id": "soak"}) as producer:
            producer.init_transactions(60)
            for number in self._ticks(TRANSACTIONS_A_SECOND):
                producer.begin_transaction()
                producer.produce(topic, value, b"%d" % (number % 500))
                assert producer.flush(60) == 0
                (producer.commit_transaction if number % 10 else producer.abort_transaction)(60)

    def _come_and_go(self):
        for number in self._ticks(1):
            topic = create_topic(self._cluster, 3)
            with Producer(self._client | {"enable.idempotence": True}) as producer:
                producer.produce(topic, b"hello")
                assert producer.flush(60) == 0
            with self._consumer(f"passing-{number}", topic) as consumer:
                assert consumer.poll(60).value() == b"hello"
            delete_topic(self._cluster, topic)
