"""The three-broker tutorial of Kafka's ZooKeeper days, with the tools of Kafka 2.6."""

import contextlib
import sys

from harness.faults.ensemble import Ensemble
from harness.java import java, with_logger
from harness.names import LOOPBACK, free_port
from harness.processes import Process, run
from harness.waiting import wait_until


def old_tool(name, *arguments, **options):
    classpath = with_logger("org.apache.kafka:kafka_2.13:2.6.3")
    return run(*java(name, classpath), *arguments, **options).stdout


def test_three_properties_files_and_the_old_tools(tmp_path):
    with contextlib.ExitStack() as stack:
        zookeeper = stack.enter_context(contextlib.closing(Ensemble(tmp_path)))
        zookeeper.start()
        addresses = [f"{LOOPBACK}:{free_port()}" for _ in range(3)]
        brokers = []
        for number, address in enumerate(addresses):
            file = tmp_path / f"server-{number}.properties"
            file.write_text(
                f"broker.id={number}\n"
                f"listeners=PLAINTEXT://{address}\n"
                f"log.dirs={tmp_path}/kafka-logs-{number}\n"
                f"zookeeper.connect={zookeeper.address}\n"
            )
            brokers.append(
                stack.enter_context(Process(sys.executable, "-m", "klamm", "serve", file))
            )
        for broker in brokers:
            broker.wait_for_output("Klamm is ready")
        topic = "--topic", "my-replicated-topic"

        def topics(*arguments):
            return old_tool(
                "kafka.admin.TopicCommand", "--zookeeper", zookeeper.address, *arguments
            )

        def shows(*texts):
            described = topics("--describe", *topic)
            assert all(text in described for text in texts), described
            return True

        topics("--create", *topic, "--replication-factor", 3, "--partitions", 1)
        assert topics("--list").split() == ["my-replicated-topic"]
        wait_until(lambda: shows("PartitionCount: 1\tReplicationFactor: 3", "Leader: "))
        lines = "my test message 1\nmy test message 2\n"
        old_tool("kafka.tools.ConsoleProducer", "--broker-list", addresses[0], *topic, input=lines)

        topics("--alter", *topic, "--partitions", 2, "--config", "retention.ms=86400000")
        leader = int(topics("--describe", *topic).split("Leader: ")[1][0])
        brokers[leader].kill()
        survivor = "--bootstrap-server", addresses[leader - 1]
        consumer = "kafka.tools.ConsoleConsumer", *survivor, *topic, "--from-beginning"
        assert old_tool(*consumer, "--max-messages", 2) == lines
        described = old_tool("kafka.admin.TopicCommand", *survivor, "--describe", *topic)
        assert "PartitionCount: 2" in described
        assert "retention.ms=86400000" in described
        wait_until(
            lambda: f"Leader: {leader}" not in topics("--describe", *topic), "the new leader"
        )

        topics("--delete", *topic)
        wait_until(lambda: "my-replicated-topic" not in topics("--list"), "the deletion")
