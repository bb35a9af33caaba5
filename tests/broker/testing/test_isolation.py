"""A cluster leaves its process as it found it, and the process cannot stall it."""

import gc
import os
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import threading

import pytest
from freezegun import freeze_time
from klamm import ConfigError, LocalCluster
from support.embedded import PATIENCE, Clients, values

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


def run_python(code, **environ):
    command = [sys.executable, "-I", "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, env=os.environ | environ, capture_output=True, text=True, timeout=PATIENCE
    )
    assert (done.returncode, done.stderr) == (0, "")


def address(cluster):
    host, port = cluster.bootstrap_servers.split(",")[0].split(":")
    return host, int(port)


def test_kafka_variables_are_ignored(monkeypatch):
    monkeypatch.setenv("KAFKA_NUM_PARTITIONS", "5")
    monkeypatch.setenv("KAFKA_LISTENERS", "not a listener")
    with LocalCluster(topics="orders") as cluster:
        assert cluster.topics() == {"orders": 1}


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="this system does not list descriptors")
def test_nothing_is_left_behind(tmp_path, monkeypatch):
    def holdings():
        handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
        return set(threading.enumerate()), set(os.listdir("/dev/fd")), handlers

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    gc.collect()
    threads, descriptors, handlers = holdings()
    gc.disable()  # The collector must not be what closes them.
    try:
        with LocalCluster(3) as cluster, socket.create_connection(bound := address(cluster)):
            assert holdings()[2] == handlers
            cluster.produce("orders", "a")
            cluster.faults.restart_broker(2, kill=True)
            cluster.advance_time(1)
            with pytest.raises(ConfigError, match="Cannot listen"):
                LocalCluster(port=bound[1]).start()
        after = holdings()
    finally:
        gc.enable()
    assert after[0] <= threads
    assert len(after[1]) <= len(descriptors)
    assert list(tmp_path.iterdir()) == []
    socket.create_server(bound).close()


def test_a_forgotten_cluster_ends_with_the_process(tmp_path):
    code = "import klamm; klamm.LocalCluster(3).start().produce('orders', 'a')"
    run_python(code, TMPDIR=str(tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_freezing_time_stops_no_timer(kafka_cluster):
    with freeze_time("2090-01-01"), Clients(kafka_cluster) as clients:
        kafka_cluster.faults.delay("Produce", 0.01)
        assert clients.producer().send("orders", "a", timestamp=3_786_912_000_000) == [None]
        with pytest.raises(TimeoutError):
            kafka_cluster.wait_for_records("orders", 2, timeout=0.01)


def test_time_may_be_frozen_before_klamm_is_imported():
    run_python("""
        import freezegun
        with freezegun.freeze_time("2001-01-01"):
            from klamm import LocalCluster
            with LocalCluster(3) as cluster:
                assert cluster.produce("orders", "a")[0].timestamp > 1.5e12
                try:
                    cluster.wait_for_records("orders", 2, timeout=0.01)
                except TimeoutError:
                    raise SystemExit(0)
        raise SystemExit(1)
    """)


@needs_fork
def test_a_child_holds_no_port_or_connection_and_its_exit_harms_nothing():
    run_python("""
        import os, socket, sys, warnings
        from klamm import LocalCluster

        warnings.simplefilter("ignore", DeprecationWarning)  # Of forking with threads.
        with LocalCluster() as cluster:
            cluster.produce("orders", "a")
            host, port = cluster.bootstrap_servers.split(":")
            client = socket.create_connection((host, int(port)))
            client.sendall(bytes.fromhex("0000000a 0012 0000 00000001 ffff"))  # ApiVersions
            assert client.recv(65536)
            parents_end, childs_end = socket.socketpair()
            if not (child := os.fork()):
                try:
                    cluster.topics()
                except RuntimeError:
                    childs_end.send(b"!")
                    childs_end.recv(1)
                    sys.exit(0)  # Through the with block and atexit.
                os._exit(1)
            parents_end.recv(1)
            cluster.faults.restart_broker()
            assert client.recv(1) == b""
            parents_end.send(b"!")
            assert os.waitpid(child, 0)[1] == 0
            cluster.faults.restart_broker()
            assert [record.value for record in cluster.records("orders")] == [b"a"]
    """)


def test_clusters_side_by_side_share_nothing():
    with LocalCluster() as one, LocalCluster() as other, Clients(other) as clients:
        one.faults.drop_connection()
        assert clients.producer().send("orders", "a") == [None]
        assert (one.topics(), values(other.records("orders"))) == ({}, [b"a"])
