"""Kafka Streams under exactly_once_v2, while the application and a broker are killed."""

import collections
import contextlib
import time
from pathlib import Path

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import OffsetSpec
from harness.admin import admin_client, create_topic, wait_until_in_sync
from harness.commands import Commands
from harness.java import program, tool
from harness.names import unique
from harness.processes import Process, run
from harness.wire import Wire
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest

PARTITIONS = 3
REGIONS = {f"customer-{number}": f"region-{number % 5}" for number in range(17)}
PATIENCE = 180


class Output:
    """The values of each key of a topic, as far as they have been read."""

    def __init__(self, cluster, topic, isolation="read_committed"):
        self.consumer = Consumer(
            {
                "bootstrap.servers": cluster.bootstrap,
                "group.id": unique("reader"),
                "enable.auto.commit": False,
                "isolation.level": isolation,
                "fetch.wait.max.ms": 100,
                "log_level": 2,
            }
        )
        self.consumer.assign(
            [TopicPartition(topic, index, OFFSET_BEGINNING) for index in range(PARTITIONS)]
        )
        self.values = collections.defaultdict(list)

    def read(self):
        for each in self.consumer.consume(10_000, 0):
            if each.error():
                raise KafkaException(each.error())
            self.values[each.key().decode()].append(each.value().decode())
        return self.values

    def close(self):
        self.consumer.close()


class Shop:
    """Writes the application's input, and works out what its output must be."""

    def __init__(self, cluster):
        self.name = unique("shop")
        for topic in ("customers", "orders", "joined", "counts"):
            create_topic(cluster, PARTITIONS, name=f"{self.name}-{topic}")
        self.producer = Producer(
            {
                "bootstrap.servers": cluster.bootstrap,
                "enable.idempotence": True,
                "partitioner": "murmur2",  # Java's, so that the two sides of the join meet
                "log_level": 2,
            }
        )
        self.joined, self.counts = {}, collections.defaultdict(list)
        self.clock = int(time.time() * 1000) - 60_000
        for customer, region in REGIONS.items():
            self.producer.produce(f"{self.name}-customers", region, customer, timestamp=self.clock)
        assert self.producer.flush(PATIENCE) == 0

    def order(self):
        order = f"order-{len(self.joined)}"
        customer = f"customer-{len(self.joined) % len(REGIONS)}"
        self.clock += 20
        self.producer.produce(f"{self.name}-orders", customer, order, timestamp=self.clock)
        self.joined[order] = [REGIONS[customer]]
        steps = self.counts[f"{REGIONS[customer]}@{self.clock // 1000}"]
        steps.append(str(len(steps) + 1))


@pytest.mark.timeout(600)
@pytest.mark.parametrize("protocol", ["classic", "streams"])
def test_results_are_exact_after_kills(cluster, tmp_path, protocol):
    shop = Shop(cluster)
    if protocol == "streams":
        quick = "streams.session.timeout.ms=6000 streams.heartbeat.interval.ms=300"
        Commands(cluster.bootstrap).run(f"configs set --group {shop.name} {quick}")
    command = program(Path(__file__).with_name("RegionCounts.java"))

    with contextlib.ExitStack() as stack:

        def start():
            arguments = (cluster.bootstrap, shop.name, tmp_path / "state", protocol)
            # A killed JVM leaves RocksDB's unpacked library behind.
            env = {"ROCKSDB_SHAREDLIB_DIR": str(tmp_path)}
            return stack.enter_context(Process(*command, *arguments, env=env))

        def follow(topic, *isolation):
            output = Output(cluster, f"{shop.name}-{topic}", *isolation)
            return stack.enter_context(contextlib.closing(output))

        def order_until(condition, what):
            application.wait_until(lambda: shop.order() or condition(), what, PATIENCE, 0.02)

        def order_until_caught_up():
            wanted = len(shop.joined) + 50
            order_until(lambda: len(joined.read()) >= wanted, "new orders to be joined")

        def is_in_a_transaction():
            return len(uncommitted.read()) > len(joined.read()) + 2

        admin = stack.enter_context(admin_client(cluster))
        joined, counts = follow("joined"), follow("counts")
        uncommitted = follow("joined", "read_uncommitted")

        application = start()
        order_until(counts.read, "the first counts")
        order_until(is_in_a_transaction, "an open transaction")
        application.kill()
        application = start()
        order_until_caught_up()

        # Streams deletes what it has read from a repartition topic.
        first = TopicPartition(f"{shop.name}-by-customer-repartition", 0)
        order_until(
            lambda: admin.list_offsets({first: OffsetSpec.earliest()})[first].result().offset > 0,
            "the repartition topic to be purged",
        )

        with Wire(cluster.node()) as wire:
            found = wire.call(FIND_COORDINATOR, FindCoordinatorRequest(key=shop.name), 3)
        coordinator = cluster.node(found.node_id)
        order_until(is_in_a_transaction, "an open transaction")
        coordinator.kill()
        order_until_caught_up()
        coordinator.start(wait=False)
        order_until_caught_up()

        def is_complete(output):
            return sum(map(len, output.read().values())) >= len(shop.joined)

        assert shop.producer.flush(PATIENCE) == 0
        application.wait_until(
            lambda: is_complete(joined) and is_complete(counts),
            "the last results",
            PATIENCE,
        )
        assert joined.values == shop.joined
        assert counts.values == shop.counts

        if protocol == "streams":
            # The tool shows the topics of members' tasks, so the application must still run.
            options = ("--bootstrap-server", cluster.bootstrap, "--describe", "--group", shop.name)
            application.wait_until(
                lambda: f"{shop.name}-orders" in run(*tool("streams-groups"), *options).stdout,
                "Kafka's tool to show the tasks",
                PATIENCE,
            )

    cluster.start()
    wait_until_in_sync(cluster, f"{shop.name}-counts")
