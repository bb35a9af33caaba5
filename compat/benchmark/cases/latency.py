"""End-to-end latency through confluent-kafka at a fixed rate, with acks=all. Option: rate."""

import functools
import statistics
import struct
import time
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Consumer, Producer, TopicPartition
from harness.brokers import KAFKA

from ..bench import ANY, scratch_topic
from ..measures import less

SECONDS = 1.2
STAMPED = struct.Struct("d92x")


def run(bench):
    if KAFKA in bench.kinds and not bench.quick:
        # The measured rate is too low to get the code that wakes a parked fetch compiled.
        latency(3000, 20_000, bench.shared(KAFKA, ANY))
    # Each record is a request, and the rate must stay below that of a broker which syncs each.
    for rate in bench.option("rate", 500):
        trial = functools.partial(latency, rate, int(rate * bench.scaled(SECONDS)))
        bench.compare(f"End-to-end latency, {rate:,} records/s", trial)


def receive(consumer, count):
    delays = []
    for _ in range(count):
        (sent,) = STAMPED.unpack(consumer.poll(60).value())
        delays.append((time.perf_counter() - sent) * 1000)
    return delays


def latency(rate, count, cluster):
    common = {"bootstrap.servers": cluster.bootstrap, "socket.nagle.disable": True}
    with (
        scratch_topic(cluster) as topic,
        Producer(common | {"linger.ms": 0}) as producer,
        Consumer(common | {"group.id": topic, "enable.auto.commit": False}) as consumer,
        ThreadPoolExecutor() as pool,
    ):
        consumer.assign([TopicPartition(topic, 0, 0)])
        producer.produce(topic, STAMPED.pack(0))
        receive(consumer, 1)
        delays = pool.submit(receive, consumer, count)
        started = time.perf_counter()
        for number in range(count):
            # A slow answer does not delay the next send, so a stall shows in every record it hits.
            time.sleep(max(0, started + number / rate - time.perf_counter()))
            producer.produce(topic, STAMPED.pack(time.perf_counter()))
        percentiles = statistics.quantiles(delays.result(), n=100)
    return {less("median ms"): percentiles[49], less("p99 ms"): percentiles[98]}
