"""A bug in work that no client waits for is logged, and ends neither the broker nor that work."""

import pkgutil
import subprocess
import sys

import pytest
import trio
from klamm.protocol.records import Record, build_batch, read_header
from support.process import READY, clean_environment
from support.simulated import simulated

OFTEN = {
    "log.retention.check.interval.ms": "1000",
    "producer.id.expiration.check.interval.ms": "1000",
    "log.cleaner.backoff.ms": "1000",
}


@pytest.mark.parametrize(
    "target",
    [
        "storage.log.log:Log.apply_retention",
        "storage.log.log:Log.expire_producers",
        "storage.compaction.cleaner:plan_cleaning",
        "storage.data_dir:DataDirectory.plan_checkpoint",
        "broker.replication.maintenance:cleaned_by_others",
        "broker.cluster.cluster:Cluster._remember_index",
        "broker.controller.controller:Controller._sweep",
        "broker.controller.controller:Controller._fence_absent",
        "broker.controller.peer_watch:PeerWatch._watch",
        "broker.controller.zookeeper_view:ZooKeeperView._update",
        "broker.server.buffers:Buffers.drop_large",
        "broker.server.server:Server._close_idle_connections",
    ],
)
def test_a_broker_serves_on_and_tries_the_job_again(target, monkeypatch, caplog):
    def bug(*arguments):
        tries.append(trio.current_time())
        raise ZeroDivisionError

    @simulated(2, OFTEN)
    async def run(cluster):
        await cluster.create_topic("t", 1, 2, {"cleanup.policy": "compact,delete"})
        for _ in range(3):
            replica = (await cluster.leader("t")).replica("t")
            batch = memoryview(build_batch([Record(b"key", b"value")], cluster.now()))
            end = replica.append(batch, read_header(batch), cluster.now(), True) + 1
            await cluster.until(lambda: replica.high_watermark == end)  # noqa: B023
            await trio.sleep(10)
        assert await cluster.values("t") == [b"value"] * 3

    tries = []
    owner, name = f"klamm.{target}".replace(":", ".").rsplit(".", 1)
    monkeypatch.setattr(pkgutil.resolve_name(owner), name, bug)
    run()
    assert tries[-1] > tries[0] + 5
    assert len(tries) < 100
    assert "ZeroDivisionError" in caplog.text


def test_a_process_outlives_a_console_that_fails():
    script = """
import signal
from klamm.broker.cli import main
from klamm.broker.console.port import ConsolePort

async def serve(port, brokers, tries=[]):
    tries.append(port)
    if len(tries) == 1:
        raise ZeroDivisionError
    signal.raise_signal(signal.SIGTERM)

ConsolePort.serve = serve
main("serve --ephemeral --port 0 --http-port 0".split())
"""
    command = [sys.executable, "-c", script]
    ended = subprocess.run(
        command, env=clean_environment(), capture_output=True, text=True, check=False, timeout=60
    )
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.startswith(READY)
    assert "The console failed. The broker carries on." in ended.stderr
