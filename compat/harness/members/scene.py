"""A group of real consumers, each in a process of its own, on one topic."""

import re
import sys
from pathlib import Path

from confluent_kafka import ConsumerGroupTopicPartitions, Producer

from .. import java
from ..admin import admin_client, create_topic
from ..names import unique
from ..processes import Process
from ..waiting import wait_until

HERE = Path(__file__).parent
PARTITIONS = 6
EAGER, COOPERATIVE, STATIC = "eager", "cooperative", "static"
CONSUMER = "consumer"  # The protocol of KIP-848.

ASSIGNORS = {
    "librdkafka": ("range", "cooperative-sticky"),
    "java": (
        "org.apache.kafka.clients.consumer.RangeAssignor",
        "org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
    ),
}


class Member(Process):
    killed = False

    def kill(self):
        self.killed = True
        super().kill()

    def leave(self):
        self.killed = True
        self.send_line("leave")
        assert self.wait() == 0, self.output()

    def events(self, *kinds):
        return re.findall(rf"^event ({'|'.join(kinds)}) (\S+)\n", self.output(), re.MULTILINE)

    def revocations(self):
        return len(self.events("revoked"))

    def owned(self):
        latest = {int(index): kind for kind, index in self.events("assigned", "revoked")}
        return {index for index, kind in latest.items() if kind == "assigned"}


class Scene:
    def __init__(self, broker, client, mode, stack):
        self.broker, self.client, self.mode, self.stack = broker, client, mode, stack
        self.group = unique(mode)
        self.topic = create_topic(broker, PARTITIONS)
        self.members = []
        self.sent = []

    def join(self, name, session_timeout_ms=45_000, *, client=None, mode=None, pattern=False):
        client, mode = client or self.client, mode or self.mode
        settings = {
            "bootstrap.servers": self.broker.bootstrap,
            "group.id": self.group,
            "reconnect.backoff.max.ms": 200,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": "false",
        }
        if mode == CONSUMER:
            settings["group.protocol"] = "consumer"
        else:
            settings["partition.assignment.strategy"] = ASSIGNORS[client][mode == COOPERATIVE]
            settings["session.timeout.ms"] = session_timeout_ms
            settings["heartbeat.interval.ms"] = 100
        if mode == STATIC:
            settings["group.instance.id"] = name
        if client == "java":
            program = java.program(HERE / "Member.java")
        else:
            program = [sys.executable, HERE / "member.py"]
        topic = f"^{self.topic}x?" if pattern else self.topic
        member = Member(*program, topic, *(f"{k}={v}" for k, v in settings.items()))
        self.members.append(self.stack.enter_context(member))
        return member

    def wait_until_even(self):
        members = [member for member in self.members if not member.killed]

        def is_shared():
            for member in members:
                member.check_running()
            shares = [member.owned() for member in members]
            assert all(len(share) == PARTITIONS // len(members) for share in shares), shares
            return set().union(*shares) == set(range(PARTITIONS))

        wait_until(is_shared, f"an even assignment in {self.group}")

    def group_type(self):
        with admin_client(self.broker) as admin:
            return admin.describe_consumer_groups([self.group])[self.group].result().type.name

    def committed(self):
        with admin_client(self.broker) as admin:
            asked = [ConsumerGroupTopicPartitions(self.group)]
            answer = admin.list_consumer_group_offsets(asked)[self.group].result()
        return [each.offset for each in answer.topic_partitions]

    def check_that_records_flow(self):
        """New records in every partition are read and committed, and no old one is read again."""
        with Producer({"bootstrap.servers": self.broker.bootstrap}) as producer:
            producer.list_topics(self.topic, timeout=60)
            for number in range(len(self.sent), len(self.sent) + 5 * PARTITIONS):
                producer.produce(self.topic, str(number), partition=number % PARTITIONS)
                self.sent.append(number)
        ends = [len(self.sent) // PARTITIONS] * PARTITIONS
        wait_until(lambda: self.committed() == ends, f"the commits of {self.group}")
        read = [int(value) for member in self.members for _, value in member.events("read")]
        assert sorted(read) == self.sent, self.group
