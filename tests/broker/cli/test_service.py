"""What a broker that runs as a service tells: its log, its metrics, and that it is ready."""

import json
import shutil
import socket
import sys
import uuid
from urllib.request import Request, urlopen

import pytest
from click.testing import CliRunner
from klamm.broker.cli import main
from prometheus_client.parser import text_string_to_metric_families
from support.process import ServeProcess, clean_environment

linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="It needs systemd's socket or /proc"
)


def on(broker, *arguments, input=None):
    result = CliRunner().invoke(main, [*arguments, "-b", broker.bootstrap_servers], input)
    assert result.exit_code == 0, result.output


@linux_only
def test_each_change_is_one_line_of_json_however_many_brokers_see_it():
    options = "--ephemeral", "--brokers", "3", "--http-port", "0", "-v", "--log-format", "json"
    group = 'two\n"lines"'
    with ServeProcess(*options) as broker:
        console = broker.process.stdout.readline().split()[-1].rstrip("/")
        on(broker, "topics", "create", "t", "-p", "3", "-r", "3")
        on(broker, "topics", "alter", "t", "-p", "4", "-c", "retention.ms=123456")
        on(broker, "produce", "t", input="a\n")
        consume = "--topic", "t", "--group", group, "--from-beginning", "--max-messages", "1"
        on(broker, "script", "kafka-console-consumer", *consume)
        on(broker, "groups", "delete", group)
        stop = b'{"action": "stop"}', {"Content-Type": "application/json"}
        urlopen(Request(f"{console}/api/brokers/2", *stop)).close()
        on(broker, "topics", "delete", "t")
        assert broker.stop() == 0
        log = broker.log()

    lines = [json.loads(line) for line in log.splitlines()]

    def found(event, **fields):
        wanted = {"event": event, **fields}.items()
        return [line for line in lines if wanted <= line.items()]

    assert len(found("broker_started")) == 3
    for event, fields in {
        "topic_created": {"topic": "t", "partitions": 3, "replicas": 3},
        "topic_grown": {"topic": "t", "partitions": 4},
        "settings_changed": {"kind": "topic", "name": "t", "keys": ["retention.ms"]},
        "group_stable": {"group": group},
        "group_empty": {"group": group},
        "group_deleted": {"group": group},
        "broker_left": {"broker": 2},
        "topic_deleted": {"topic": "t"},
        "stopping": {"signal": "SIGTERM"},
    }.items():
        assert len(found(event, **fields)) == 1, event
    assert found("group_rebalancing", group=group, epoch=1)
    assert {line["leader"] for line in found("leader_changed", topic="t")} <= {1, 3}
    assert found("leader_changed", topic="t") and found("isr_changed", topic="t", isr=[1, 3])
    assert lines[-1]["event"] == "stopped"
    assert "123456" not in log
    assert not any("\n" in line["message"] for line in lines)


@linux_only
def test_systemd_hears_of_the_start_and_metrics_show_disk_logs_and_memory(tmp_path):
    name = f"klamm-test-{uuid.uuid4()}"
    environment = clean_environment() | {"NOTIFY_SOCKET": f"@{name}"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        with ServeProcess(
            "--http-port", "0", "--topic", "t:2", cwd=tmp_path, env=environment
        ) as broker:
            assert systemd.recv(100) == b"READY=1"
            console = broker.process.stdout.readline().split()[-1].rstrip("/")
            for index in "01":
                on(broker, "produce", "t", "-p", index, input="some\nrecords\n")
            with urlopen(f"{console}/metrics") as reply:
                families = text_string_to_metric_families(reply.read().decode())
            values = {
                (it.name, *it.labels.values()): it.value for f in families for it in f.samples
            }
            broker.stop()

    stored = sum(path.stat().st_size for path in tmp_path.glob("klamm-data/t-*/*.log"))
    assert values["klamm_log_bytes", "1", "t"] == stored > 0
    assert values["klamm_disk_size_bytes", "1"] == shutil.disk_usage(tmp_path).total
    assert 0 < values["klamm_disk_free_bytes", "1"] < values["klamm_disk_size_bytes", "1"]
    assert 10e6 < values["process_resident_memory_bytes",] < 1e9
