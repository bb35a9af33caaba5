"""Three members share six partitions through a join, a death and a restart of the broker."""

import contextlib
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, Producer
from harness import java
from harness.admin import admin_client, create_topic
from harness.names import unique
from harness.processes import Process
from harness.waiting import wait_until

HERE = Path(__file__).parent
PARTITIONS = 6
EAGER, COOPERATIVE, STATIC = MODES = ("eager", "cooperative", "static")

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

    def join(self, name, session_timeout_ms=45_000):
        settings = {
            "bootstrap.servers": self.broker.bootstrap,
            "group.id": self.group,
            "partition.assignment.strategy": ASSIGNORS[self.client][self.mode == COOPERATIVE],
            "session.timeout.ms": session_timeout_ms,
            "heartbeat.interval.ms": 100,
            "reconnect.backoff.max.ms": 200,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": "false",
        }
        if self.mode == STATIC:
            settings["group.instance.id"] = name
        if self.client == "java":
            program = java.program(HERE / "Member.java")
        else:
            program = [sys.executable, HERE / "member.py"]
        member = Member(*program, self.topic, *(f"{k}={v}" for k, v in settings.items()))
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


def before_the_restart(scene):
    first, second = scene.join("first"), scene.join("second")
    scene.wait_until_even()
    scene.check_that_records_flow()

    if scene.mode == STATIC:
        share, revocations = second.owned(), first.revocations()
        second.kill()
        second = scene.join("second")
        scene.wait_until_even()
        scene.check_that_records_flow()
        assert (second.owned(), first.revocations()) == (share, revocations)

    revocations = first.revocations()
    third = scene.join("third", session_timeout_ms=4000)
    scene.wait_until_even()
    assert first.revocations() - revocations == (1 if scene.mode == COOPERATIVE else 3)
    scene.check_that_records_flow()

    third.kill()
    scene.wait_until_even()
    scene.check_that_records_flow()


def after_the_restart(scene):
    # A new member can only have its offsets from the restarted broker.
    scene.join("fourth")
    scene.wait_until_even()
    scene.check_that_records_flow()


@pytest.mark.parametrize("client", ASSIGNORS)
def test_eager_cooperative_and_static_groups(broker, client):
    # The groups mostly wait, so they run side by side and share one restart.
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        scenes = [Scene(broker, client, mode, stack) for mode in MODES]
        list(pool.map(before_the_restart, scenes))
        broker.restart()
        list(pool.map(after_the_restart, scenes))
