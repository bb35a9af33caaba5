"""Steady traffic from librdkafka and the Java client, and the verdict on what they saw."""

import contextlib
import re
import sys
from pathlib import Path

import pytest
from confluent_kafka import Consumer, TopicPartition
from harness import java
from harness.admin import admin_client, create_topic, end_offsets, wait_until_in_sync
from harness.faults.history import anomalies
from harness.processes import Process
from harness.waiting import wait_until

HERE = Path(__file__).parent
PARTITIONS = 6


class Load:
    def __init__(self, cluster, stack: contextlib.ExitStack):
        self.cluster = cluster
        self.topic = create_topic(cluster, PARTITIONS, {"min.insync.replicas": 2}, replicas=3)
        commands = {
            "librdkafka": [sys.executable, HERE / "load_client.py"],
            "java": java.program(HERE / "LoadClient.java", log_level="off"),
        }
        self.clients = {
            name: stack.enter_context(Process(*command, cluster.bootstrap, self.topic, PARTITIONS))
            for name, command in commands.items()
        }
        self.wait_for("committed")

    def count(self, event: str) -> int:
        return sum(client.output().count(f"\n{event} ") for client in self.clients.values())

    def wait_for(self, event: str) -> None:
        """Until each client has printed one more."""
        starts = [(client, len(client.output())) for client in self.clients.values()]
        for client, start in starts:
            client.wait_until(lambda c=client, at=start: f"\n{event} " in c.output()[at:], event)

    def finish(self) -> list[str]:
        """Stops sending, and returns the anomalies."""
        self.wait_for("committed")
        self.wait_for("fetched")
        for client in self.clients.values():
            client.send_line("")
            client.wait_for_output("\ndone\n")
            client.kill()
        wait_until_in_sync(self.cluster, self.topic)
        histories = {name: each.output().rpartition("\n")[0] for name, each in self.clients.items()}
        print(
            *re.findall(r".*(?:epoch bump|FATAL|out of order).*", histories["librdkafka"]), sep="\n"
        )
        return anomalies(histories, self._read_log())

    def _read_log(self):
        with admin_client(self.cluster) as admin:
            total = sum(end_offsets(admin, self.topic, PARTITIONS))
        log = {}

        def read_more():
            for message in consumer.consume(10_000, 0.1):
                if not message.error():
                    log[message.partition(), message.offset()] = message.value().decode()
            return len(log) >= total

        settings = {"bootstrap.servers": self.cluster.bootstrap, "group.id": "unused"}
        with contextlib.closing(Consumer(settings | {"enable.auto.commit": False})) as consumer:
            consumer.assign([TopicPartition(self.topic, index, 0) for index in range(PARTITIONS)])
            wait_until(read_more, "the whole log", interval=0)
        return log


@pytest.fixture
def start_load():
    with contextlib.ExitStack() as stack:
        yield lambda cluster: Load(cluster, stack)
