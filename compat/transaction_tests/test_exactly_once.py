"""Real clients, and Kafka's own tools, with transactions."""

import contextlib
import sys
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from harness import java
from harness.admin import create_topic, partitions_of, wait_until_in_sync
from harness.names import unique
from harness.processes import Process, run
from harness.requests import LATEST
from harness.waiting import wait_until
from klamm.broker.coordinators.placement import partition_for
from support.leftovers import closing_producer
from support.transaction_requests import READ_COMMITTED

HERE = Path(__file__).parent
OUTPUT_PARTITIONS = 3
QUICK_TO_RECOVER = {"reconnect.backoff.max.ms": 500, "topic.metadata.refresh.interval.ms": 1000}
DURABLE = {"min.insync.replicas": 2}
INPUT = [b"%d" % number for number in range(10_000)]


class Reader:
    """A read_committed consumer that stays at the end of a topic."""

    def __init__(self, cluster, topic, partitions=1):
        self._consumer = Consumer(
            client_settings(cluster)
            | {"group.id": unique(), "enable.auto.commit": False, "fetch.wait.max.ms": 50}
        )
        self._consumer.assign([TopicPartition(topic, index, 0) for index in range(partitions)])
        self.values = []

    def poll(self):
        messages = self._consumer.consume(10_000, 0.02)
        self.values += [each.value() for each in messages if not each.error()]
        return self.values

    def close(self):
        self._consumer.close()


def client_settings(cluster):
    return QUICK_TO_RECOVER | {"bootstrap.servers": cluster.bootstrap, "log_level": 0}


def transactional(cluster, name):
    producer = Producer(client_settings(cluster) | {"transactional.id": name, "linger.ms": 0})
    producer.init_transactions(60)
    return producer


def begin_and_send(producer, topic, value):
    producer.begin_transaction()
    producer.produce(topic, value)
    assert producer.flush(60) == 0


def test_a_live_reader_sees_nothing_of_aborted_transactions(broker, topic):
    producer = transactional(broker, unique("txn"))
    producer.list_topics(topic, timeout=60)
    with contextlib.closing(Reader(broker, topic)) as reader:
        for round_number in range(2):
            for _ in range(5):
                begin_and_send(producer, topic, b"aborted")
                reader.poll()
                producer.abort_transaction(60)
            begin_and_send(producer, topic, b"committed")
            producer.commit_transaction(60)
            wait_until(lambda count=round_number: len(reader.poll()) > count)
        assert reader.values == [b"committed"] * 2


def test_librdkafka_learns_that_it_is_fenced(broker, topic):
    old = transactional(broker, topic)
    old.list_topics(topic, timeout=60)
    begin_and_send(old, topic, b"old")
    transactional(broker, topic)
    with closing_producer(old), pytest.raises(KafkaException) as raised:
        old.commit_transaction(60)
    assert raised.value.args[0].code() == KafkaError._FENCED


def test_the_transactions_tool_shows_and_aborts_a_transaction(broker, producer, log):
    def tool(*arguments):
        command = (*java.tool("transactions"), "--bootstrap-server", broker.bootstrap, *arguments)
        return [line.split() for line in run(*command).stdout.splitlines()[1:]]

    writer = producer()
    writer.write(log.name, b"x")
    assert [writer.name, "1", str(writer.id), "Ongoing"] in tool("list")
    [described] = tool("describe", "--transactional-id", writer.name)
    assert described[1:5] == [writer.name, str(writer.id), "0", "Ongoing"]
    assert described[-1] == f"{log.name}-0"
    partition = ("--topic", log.name, "--partition", 0)
    [state] = tool("describe-producers", *partition)
    assert (state[0], state[-1]) == (str(writer.id), "0")

    tool("abort", *partition, "--start-offset", 0)
    assert log.list_offset(LATEST, isolation_level=READ_COMMITTED).offset == 2
    tool("forceTerminateTransaction", "--transactionalId", writer.name)
    assert writer.state().producer_epoch > writer.epoch


class Job:
    """A copier that is started again whenever it has ended, and a reader of its output."""

    def __init__(self, cluster, command):
        self.name = create_topic(cluster, OUTPUT_PARTITIONS, DURABLE)
        self.reader = Reader(cluster, self.name, OUTPUT_PARTITIONS)
        self._command = command
        self.transaction_size = 2  # So that the input lasts through the kills.
        self._start()

    def _start(self):
        self.process = Process(*self._command(self.name, self.transaction_size))

    def copied(self):
        if not self.process.running:
            print(self.process.output()[-1000:])
            self.process.close()
            self._start()
        return len(self.reader.poll())

    def await_copies(self, count):
        try:
            wait_until(lambda: self.copied() >= min(count, len(INPUT)), f"{count} copies", 120)
        except TimeoutError:
            print(f"{len(self.reader.values)} are there.", self.process.output()[-4000:])
            raise

    def close(self):
        self.process.close()
        self.reader.close()


def await_progress(jobs):
    """By more than a transaction that had ended already."""
    for job, count in [(job, job.copied()) for job in jobs]:
        job.await_copies(count + 10)


def coordinator_of(cluster, name):
    partitions = wait_until(lambda: partitions_of(cluster, "__transaction_state"))
    return cluster.node(partitions[partition_for(name, len(partitions))].leader)


def test_copiers_copy_each_input_once_while_everything_is_killed(cluster):
    source = create_topic(cluster, configs=DURABLE)
    feeder = Producer(client_settings(cluster) | {"enable.idempotence": True})
    for value in INPUT:
        feeder.produce(source, value)
    assert feeder.flush(120) == 0

    def in_java(name, size):
        return (
            *java.tool("TransactionalMessageCopier"),
            *("--broker-list", cluster.bootstrap, "--input-topic", source, "--output-topic", name),
            *("--input-partition", 0, "--consumer-group", name, "--transactional-id", name),
            *("--transaction-size", size, "--enable-random-aborts"),
            # It reads its offset before it fences its predecessor, so it waits for this long.
            *("--transaction-timeout", 5000),
        )

    def in_c(name, size):
        return sys.executable, HERE / "copier.py", cluster.bootstrap, source, name, size

    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(contextlib.closing(Job(cluster, c))) for c in (in_java, in_c)]
        await_progress(jobs)
        for job in jobs:
            # It also leads partitions of the outputs, and may lead the input or coordinate a group.
            victim = coordinator_of(cluster, job.name)
            victim.kill()
            await_progress(jobs)
            job.process.kill()
            victim.start()
            await_progress(jobs)
            for topic in (source, "__transaction_state", "__consumer_offsets"):
                wait_until_in_sync(cluster, topic)
        for job in jobs:
            job.transaction_size = 500
            job.process.kill()
            job.copied()
        for job in jobs:
            job.await_copies(len(INPUT))
            assert sorted(job.reader.values, key=int) == INPUT
