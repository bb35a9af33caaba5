"""What a new user does first, through the installed command and this system's own shell."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from confluent_kafka import Producer
from klamm import LocalCluster
from support.process import ServeProcess, clean_environment

README = (Path(__file__).parents[1] / "README.md").read_text("utf-8")


def first_block(language, holding):
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", README, re.MULTILINE | re.DOTALL)
    return next(block for block in blocks if holding in block)


def run(command, cwd):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    result = subprocess.run(
        command,
        shell=isinstance(command, str),
        cwd=cwd,
        env=clean_environment() | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_readmes_commands(tmp_path):
    with ServeProcess(cwd=tmp_path) as broker:
        for line in first_block("sh", "klamm consume").splitlines():
            output = run(f"{line} --bootstrap-server {broker.bootstrap_servers}", tmp_path)
        assert output.strip() == "hello"
    assert (tmp_path / "klamm-data" / "meta.properties").exists()


@pytest.mark.parametrize("holding", ["kafka_cluster", "AvroSerializer"])
def test_the_readmes_tests(tmp_path, holding):
    (tmp_path / "test_orders.py").write_text(first_block("python", holding))
    assert "1 passed" in run([sys.executable, "-m", "pytest"], tmp_path)


def test_what_was_acknowledged_survives_kills_under_a_producer(tmp_path):
    acknowledged, sent = {}, 0

    def note(error, message):
        if error is None:
            acknowledged[message.offset()] = message.value()

    small_segments = ("--override", "log.segment.bytes=1048576")
    for kills in range(2):
        with ServeProcess("--data-dir", tmp_path, "--topic", "orders", *small_segments) as broker:
            producer = Producer(
                {"bootstrap.servers": broker.bootstrap_servers, "enable.idempotence": True}
            )
            while len(acknowledged) < 1500 * (kills + 1):
                while len(producer) < 200:
                    producer.produce("orders", b"%1000d" % sent, on_delivery=note)
                    sent += 1
                producer.poll(1)
            broker.kill()
            producer.purge()
            producer.flush()

    with LocalCluster(data_dir=tmp_path) as cluster:
        stored = {record.offset: record.value for record in cluster.records("orders")}
    assert stored.items() >= acknowledged.items()
    numbers = [int(value) for value in stored.values()]
    assert numbers == sorted(set(numbers))
