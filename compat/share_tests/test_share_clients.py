"""KafkaShareConsumer, librdkafka's share consumer, and Kafka's tools."""

import contextlib
from pathlib import Path

from confluent_kafka import AcknowledgeType, Producer, ShareConsumer
from harness import java, processes
from harness.members.shares import configure_group
from harness.requests import Topic, batch
from harness.waiting import wait_until
from support.share_requests import ACCEPT, describe_offsets, progress_in

SHARING = Path(__file__).with_name("Sharing.java")


def share_consumer(broker, group, topic, **settings):
    usual = {"bootstrap.servers": broker.bootstrap, "group.id": group, "fetch.wait.max.ms": 50}
    consumer = ShareConsumer(
        usual | {key.replace("_", "."): each for key, each in settings.items()}
    )
    consumer.subscribe([topic])
    return consumer


def transact(producer, topic, value, commit):
    producer.begin_transaction()
    producer.produce(topic, value)
    producer.flush()
    (producer.commit_transaction if commit else producer.abort_transaction)()


def test_java_acknowledges_in_every_way_under_read_committed(broker, wire, group, log, member):
    configure_group(wire, group, {"share.isolation.level": "read_committed"})
    member().leave()  # Kafka keeps the first member of a group waiting for 5 s.
    log.append(batch(b"accept", b"release", b"reject", b"renew"))
    producer = Producer({"bootstrap.servers": broker.bootstrap, "transactional.id": group})
    producer.list_topics(log.name)
    producer.init_transactions()
    transact(producer, log.name, b"aborted", commit=False)
    transact(producer, log.name, b"stop", commit=True)

    output = processes.run(*java.program(SHARING), broker.bootstrap, group, log.name).stdout
    assert sorted(output.splitlines()) == [
        "accept 1",
        "reject 1",
        "release 1",
        "release 2",
        "renew 1",
        "renew 1",
        "stop 1",
    ]
    [(_, lag)] = progress_in(wire.call(*describe_offsets(group))).values()
    assert lag <= 1  # The last marker may not have been fetched.


def test_librdkafka_consumers_share_the_work(broker, wire, group, member):
    topic = Topic.create(wire, 3)
    member(topic=topic).leave()
    values = [b"%d" % number for number in range(3000)]
    for first in range(0, 3000, 100):
        topic.append(batch(*values[first : first + 100]), partition=first // 100 % 3)
    accepted = []

    def take_turns():
        for consumer in consumers:
            for message in consumer.poll(0.02):
                assert message.error() is None
                if message.value().endswith(b"00") and message.delivery_count() == 1:
                    consumer.acknowledge(message, AcknowledgeType.RELEASE)
                else:
                    consumer.acknowledge(message, AcknowledgeType.ACCEPT)
                    accepted.append(message.value())
            consumer.commit_sync()
        return len(accepted) >= len(values)

    with contextlib.ExitStack() as stack:
        explicit = {"share_acknowledgement_mode": "explicit"}
        consumers = [
            stack.enter_context(share_consumer(broker, group, topic.name, **explicit))
            for _ in range(2)
        ]
        wait_until(take_turns, "every record", interval=0)
    assert sorted(accepted) == sorted(values)
    assert [lag for _, lag in progress_in(wire.call(*describe_offsets(group))).values()] == [0] * 3


def test_the_tools_list_describe_and_reset_a_share_group(broker, wire, group, log, member):
    def start(name, *arguments):
        command = [*java.tool(name), "--bootstrap-server", broker.bootstrap, *arguments]
        return stack.enter_context(processes.Process(*command))

    def row(tool):
        assert tool.wait() == 0, tool.output()
        [line] = [line for line in tool.output().splitlines() if line.startswith(group)]
        return line.split()[1:]

    log.append(batch(b"a", b"b"))
    log.append(batch(b"c"))
    sharer = member()
    sharer.poll()
    sharer.acknowledge((0, 1, ACCEPT))
    sharer.leave()
    wait_until(lambda: progress_in(wire.call(*describe_offsets(group))) == {(log.name, 0): (2, 1)})
    with contextlib.ExitStack() as stack:
        listing = start("groups", "--list", "--share")
        offsets = start("share-groups", "--describe", "--group", group)
        assert row(listing) == ["Share", "share"]
        assert row(offsets) == [log.name, "0", "2", "1"]
        reset = ["--reset-offsets", "--to-earliest", "--execute", "--topic", log.name]
        assert row(start("share-groups", "--group", group, *reset)) == [log.name, "0", "0"]
    assert progress_in(wire.call(*describe_offsets(group))) == {(log.name, 0): (0, 3)}
