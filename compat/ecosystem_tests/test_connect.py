"""Kafka Connect in distributed mode, which keeps all of its state in the broker."""

import contextlib
import http.client
import json

import pytest
from harness.contents import committed_values, group_offsets
from harness.names import LOOPBACK, free_port, unique


def rest(port, method, path, body=None):
    """For `wait_until`, a worker that is starting or rebalancing is "not yet"."""
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=120)) as connection:
        try:
            headers = {"Content-Type": "application/json"}
            connection.request(method, path, body and json.dumps(body), headers)
        except ConnectionRefusedError as error:
            raise AssertionError(error) from error
        response = connection.getresponse()
        text = response.read()
    assert response.status < 300, text
    return json.loads(text)


def worker_settings(broker, name, port):
    settings = {
        "bootstrap.servers": broker.bootstrap,
        "group.id": name,
        "listeners": f"http://{LOOPBACK}:{port}",
        "plugin.discovery": "service_load",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.storage.StringConverter",
        "exactly.once.source.support": "enabled",
        "offset.flush.interval.ms": 200,
        "scheduled.rebalance.max.delay.ms": 0,
        "offset.storage.partitions": 2,
        "status.storage.partitions": 2,
    }
    for store in ("config", "offset", "status"):
        settings[f"{store}.storage.topic"] = f"{name}-{store}"
        settings[f"{store}.storage.replication.factor"] = 1
    for client in ("", "consumer."):
        settings[f"{client}session.timeout.ms"] = 6000
        settings[f"{client}heartbeat.interval.ms"] = 300
    return settings


@pytest.mark.timeout(600)
def test_files_are_copied_once_across_a_restart(broker, topic, start_connect, tmp_path):
    name, port = unique("connect"), free_port()
    settings = worker_settings(broker, name, port)
    source, sink = tmp_path / "source.txt", tmp_path / "sink.txt"
    sink.touch()
    connectors = {
        f"{name}-source": {
            "connector.class": "FileStreamSource",
            "file": str(source),
            "topic": topic,
        },
        f"{name}-sink": {"connector.class": "FileStreamSink", "file": str(sink), "topics": topic},
    }
    lines = [f"line {number}" for number in range(200)]

    def append(lines):
        with source.open("a") as file:
            file.writelines(f"{line}\n" for line in lines)

    def wait_for_copy(worker, lines):
        worker.wait_until(lambda: lines[-1] in sink.read_text(), "the sink's last line", 180)
        assert committed_values(broker, topic) == lines
        assert sink.read_text().splitlines() == lines

    append(lines[:100])
    with start_connect("cli.ConnectDistributed", settings) as worker:
        for connector, config in connectors.items():
            request = (port, "PUT", f"/connectors/{connector}/config", config)
            worker.wait_until(lambda request=request: rest(*request), connector, 180, 0.2)
        wait_for_copy(worker, lines[:100])
        # A sink repeats what it has not committed.
        worker.wait_until(
            lambda: group_offsets(broker, f"connect-{name}-sink").get((topic, 0), 0) >= 100,
            "the sink's commit",
        )

    # The worker was killed. Its successor finds the connectors and their positions in the broker.
    append(lines[100:])
    with start_connect("cli.ConnectDistributed", settings) as worker:
        wait_for_copy(worker, lines)

        def states():
            found = rest(port, "GET", "/connectors?expand=status").items()
            return {key: [task["state"] for task in each["status"]["tasks"]] for key, each in found}

        running = {connector: ["RUNNING"] for connector in connectors}
        worker.wait_until(lambda: states() == running, "both tasks to report", interval=0.2)
