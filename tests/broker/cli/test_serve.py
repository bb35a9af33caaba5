"""klamm serve as a user runs it."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from confluent_kafka.admin import AdminClient
from support.process import ServeProcess, clean_environment, heed_hang_ups, klamm_command, run_klamm

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")


def layout(broker):
    """The brokers' ids, and each topic's partition and replica counts."""
    metadata = AdminClient({"bootstrap.servers": broker.bootstrap_servers}).list_topics(timeout=60)
    return sorted(metadata.brokers), {
        name: (len(topic.partitions), len(topic.partitions[0].replicas))
        for name, topic in metadata.topics.items()
    }


def assert_refused(*arguments, naming, cwd):
    result = run_klamm("serve", *arguments, cwd=cwd)
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert naming in line


@posix_only
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly_and_its_data_is_in_the_working_directory(tmp_path, stop):
    with ServeProcess("--topic", "orders:3", "--topic", "plain", cwd=tmp_path) as broker:
        assert broker.bootstrap_servers.startswith("127.0.0.1:")
        assert (broker.stop(stop), broker.log()) == (0, "")

    with ServeProcess("--data-dir", tmp_path / "klamm-data") as broker:
        assert layout(broker) == ([1], {"orders": (3, 1), "plain": (1, 1)})


@posix_only
@pytest.mark.parametrize("stop", ["SIGTERM", "SIGHUP"])
def test_an_ephemeral_broker_leaves_nothing(tmp_path, stop):
    environment = clean_environment() | {"TMPDIR": str(tmp_path)}
    with ServeProcess(
        "--ephemeral", cwd=tmp_path, env=environment, preexec_fn=heed_hang_ups
    ) as broker:
        assert list(tmp_path.iterdir())
        assert broker.stop(signal.Signals[stop]) == 0
    assert not list(tmp_path.iterdir())


@posix_only
@pytest.mark.parametrize("stop", ["SIGTERM", "SIGHUP"])
def test_a_signal_before_the_start_leaves_nothing(tmp_path, stop):
    os.mkfifo(settings := tmp_path / "server.properties")
    with (
        subprocess.Popen(
            klamm_command("serve", settings, "--ephemeral", "--port", 0),
            env=clean_environment() | {"TMPDIR": str(tmp_path)},
            preexec_fn=heed_hang_ups,
        ) as process,
        settings.open("w") as pipe,  # Returns once the broker has opened it.
    ):
        assert len(list(tmp_path.iterdir())) == 2
        process.send_signal(signal.Signals[stop])
        pipe.close()  # A signal that came just before its read does not end that read.
        assert process.wait(60) == 1
    assert list(tmp_path.iterdir()) == [settings]


@posix_only
def test_under_nohup_a_hang_up_changes_nothing():
    def ignore():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    with ServeProcess("--ephemeral", preexec_fn=ignore) as broker:
        broker.process.send_signal(signal.SIGHUP)
        assert layout(broker) == ([1], {})
        assert broker.stop() == 0


@posix_only
def test_the_file_that_holds_scram_keys_is_for_its_owner_alone(tmp_path):
    with ServeProcess("--data-dir", tmp_path, umask=0):
        assert (tmp_path / "cluster.metadata").stat().st_mode & 0o777 == 0o600


def test_several_brokers_keep_their_cluster_and_refuse_to_be_one(tmp_path):
    with ServeProcess("--brokers", 3, "--topic", "orders:2:3", cwd=tmp_path) as broker:
        assert len(broker.bootstrap_servers.split(",")) == 3
        assert_refused("--port", 0, "--brokers", 3, naming="locked", cwd=tmp_path)

    assert_refused("--port", 0, naming="--brokers", cwd=tmp_path)
    with ServeProcess("--brokers", 3, cwd=tmp_path) as broker:
        assert layout(broker) == ([1, 2, 3], {"orders": (2, 3)})


def test_a_directory_has_one_broker_at_a_time(tmp_path):
    with ServeProcess(cwd=tmp_path):
        assert_refused("--port", 0, naming="locked", cwd=tmp_path)
    assert_refused("--port", 0, "--brokers", 2, naming="single broker", cwd=tmp_path)


def test_a_port_in_use_is_named_before_any_file_is_made(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_refused("--port", port, naming=f"127.0.0.1:{port}", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "naming"),
    [
        (["--override", "num.partitions=many"], "num.partitions"),
        (["--override", "num.partitions"], "KEY=VALUE"),
        (["--topic", "a:1:2"], "'a'"),
        (["--data-dir", "a-file/data"], "a-file"),
        (["--data-dir", "data "], "a space at one end"),
        (["--ephemeral", "--data-dir", "kept"], "--data-dir"),
        (["missing.properties"], "missing.properties"),
    ],
)
def test_what_keeps_it_from_starting_gets_one_line(tmp_path, arguments, naming):
    (tmp_path / "a-file").touch()
    assert_refused("--port", 0, *arguments, naming=naming, cwd=tmp_path)
