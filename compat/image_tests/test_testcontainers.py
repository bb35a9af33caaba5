"""The image under what each Testcontainers module does, in its default mode and with KRaft.

A module starts an idle shell, copies in a script once it knows the mapped port, and waits. The
steps here are those of testcontainers-java 2.0.2, -python 4.15.0, -go 0.40.0 and -node 12.2.0.
"""

import re
from dataclasses import dataclass

import pytest
from harness.containers import Container

pytestmark = [pytest.mark.xdist_group("image"), pytest.mark.timeout(900)]

CONFLUENT = "/etc/confluent/docker"
RUNNING = r".*Transitioning from RECOVERY to RUNNING.*"
CLUSTER_ID = "4L6g3nShT-eMCtK--X86sw"
PROTOCOLS = "BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT"
COMMON = {
    "KAFKA_LISTENERS": "PLAINTEXT://0.0.0.0:9093,BROKER://0.0.0.0:9092",
    "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": PROTOCOLS,
    "KAFKA_INTER_BROKER_LISTENER_NAME": "BROKER",
    "KAFKA_BROKER_ID": "1",
    "KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR": "1",
    "KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS": "1",
    "KAFKA_TRANSACTION_STATE_LOG_MIN_ISR": "1",
    "KAFKA_LOG_FLUSH_INTERVAL_MESSAGES": str(2**63 - 1),
    "KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS": "0",
}
KRAFT = COMMON | {
    "KAFKA_LISTENERS": f"{COMMON['KAFKA_LISTENERS']},CONTROLLER://0.0.0.0:9094",
    "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": f"{PROTOCOLS},CONTROLLER:PLAINTEXT",
    "KAFKA_NODE_ID": "1",
    "KAFKA_PROCESS_ROLES": "broker,controller",
    "KAFKA_CONTROLLER_LISTENER_NAMES": "CONTROLLER",
    "KAFKA_CONTROLLER_QUORUM_VOTERS": "1@localhost:9094",
}
JAVA = KRAFT | {
    "CLUSTER_ID": CLUSTER_ID,
    "KAFKA_LISTENERS": "PLAINTEXT://0.0.0.0:9092,BROKER://0.0.0.0:9093,CONTROLLER://0.0.0.0:9094",
}

ADVERTISE = "export KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:{},BROKER://{}"
START_ZOOKEEPER = [
    "echo 'clientPort=2181' > zookeeper.properties",
    "echo 'dataDir=/var/lib/zookeeper/data' >> zookeeper.properties",
    "echo 'dataLogDir=/var/lib/zookeeper/log' >> zookeeper.properties",
    "zookeeper-server-start zookeeper.properties &",
]
SKIP_CHECKS = f"echo '' > {CONFLUENT}/ensure"
LAUNCH = [f"{CONFLUENT}/configure", f"{CONFLUENT}/launch"]
PYTHON_LAUNCH = [
    ADVERTISE.format(9093, "$(hostname -i):9092"),
    f". {CONFLUENT}/bash-config",
    *LAUNCH,
]


def format_storage(cluster_id):
    command = (
        f"kafka-storage format --ignore-formatted -t {cluster_id} -c /etc/kafka/kafka.properties"
    )
    return [
        f"sed -i '/KAFKA_ZOOKEEPER_CONNECT/d' {CONFLUENT}/configure",
        f"echo '{command}' >> {CONFLUENT}/configure",
    ]


@dataclass
class Module:
    variables: dict
    script: list
    awaited: str | None
    """A pattern in the log. Without one it waits for the health check, or for open ports."""
    port: int = 9093
    path: str = "/tmp/testcontainers_start.sh"
    shell: str = ""
    mode: int = 0o777
    keeps_entry_point: bool = False


MODULES = {
    "java": Module(
        JAVA, [ADVERTISE.format(9092, "kafka:9093"), "/etc/kafka/docker/run "], RUNNING, 9092
    ),
    "java-confluent": Module(
        JAVA, [ADVERTISE.format(9092, "kafka:9093"), f"{CONFLUENT}/run "], RUNNING, 9092
    ),
    "python": Module(
        COMMON,
        [*START_ZOOKEEPER, "export KAFKA_ZOOKEEPER_CONNECT='localhost:2181'", *PYTHON_LAUNCH],
        r".*\[KafkaServer id=\d+\] started.*",
        path="/tc-start.sh",
        shell="sh",
        mode=0o644,
        keeps_entry_point=True,
    ),
    "python-kraft": Module(
        KRAFT | {"CLUSTER_ID": CLUSTER_ID},
        [*format_storage(CLUSTER_ID), *PYTHON_LAUNCH],
        r".*Kafka Server started.*",
        path="/tc-start.sh",
        shell="sh",
        mode=0o644,
        keeps_entry_point=True,
    ),
    "go": Module(
        KRAFT | {"KAFKA_REST_BOOTSTRAP_SERVERS": KRAFT["KAFKA_LISTENERS"]},
        [
            f"source {CONFLUENT}/bash-config",
            ADVERTISE.format(9093, "kafka:9092"),
            *format_storage('"$(kafka-storage random-uuid)"'),
            SKIP_CHECKS,
            *LAUNCH,
        ],
        RUNNING,
        path="/usr/sbin/testcontainers_start.sh",
        shell="bash",
        mode=0o755,
    ),
    "node": Module(
        COMMON
        | {
            "KAFKA_ADVERTISED_LISTENERS": "BROKER://localhost:9092",
            "KAFKA_CONFLUENT_SUPPORT_METRICS_ENABLE": "false",
            "KAFKA_ZOOKEEPER_CONNECT": "localhost:2181",
        },
        [ADVERTISE.format(9093, "kafka:9092"), SKIP_CHECKS, *START_ZOOKEEPER, f"{CONFLUENT}/run "],
        None,
    ),
}


@pytest.mark.parametrize("module", MODULES.values(), ids=MODULES)
def test_module(module, network, round_trip):
    container = Container(network, module.variables)
    idle = f"while [ ! -f {module.path} ]; do sleep 0.1; done; {module.shell} {module.path}"
    if module.keeps_entry_point:
        process = container.start("sh", "-c", idle)
    else:
        process = container.start("-c", idle, entry_point=["sh"])
    container.copy_in(module.path, "\n".join(["#!/bin/bash", *module.script]), module.mode)
    if module.awaited:
        process.wait_until(lambda: re.search(module.awaited, process.output()), module.awaited)
    else:
        process.wait_until(container.is_healthy, "the health check")
        for port in (2181, module.port):
            container.run("bash", "-c", f"</dev/tcp/localhost/{port}")
    round_trip(f"localhost:{module.port}")
    assert not re.search("not found|denied|Error", process.output())
