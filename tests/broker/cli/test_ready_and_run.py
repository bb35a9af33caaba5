"""`klamm ready` and `klamm run`."""

import re
import signal
import socket
import subprocess
import sys

import pytest
from support.process import ServeProcess, clean_environment, heed_hang_ups, klamm_command, run_klamm

SHOW_CLUSTER = """
import os, sys
from confluent_kafka.admin import AdminClient
admin = AdminClient({"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]})
cluster = admin.list_topics(timeout=60)
print(len(cluster.brokers), len(cluster.topics["orders"].partitions), sys.argv[1:])
sys.exit(7)
"""

WRITES_BY_HTTP = """
import os, sys, urllib.request as web
url = os.environ["KLAMM_API_URL"] + "/topics/orders/records"
web.build_opener(web.ProxyHandler({})).open(url, b'{"records": [{"value": "tea"}]}')
sys.exit(int(sys.argv[1]))
"""

NEEDS_THE_BROKER_TO_STOP = """
import os, signal, socket, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
print("started", flush=True)
number = signal.sigwait([signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
socket.create_connection(os.environ["KAFKA_BOOTSTRAP_SERVERS"].split(":")).close()
sys.exit(number)
"""


def test_ready_tells_a_serving_broker_from_a_silent_port():
    with ServeProcess("--ephemeral") as broker, socket.create_server(("127.0.0.1", 0)) as silent:
        assert run_klamm("ready", broker.bootstrap_servers, "--timeout", 60).returncode == 0
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        result = run_klamm("ready", address, "--timeout", 0.2)
    assert result.returncode == 1
    assert result.stderr == f"Error: No broker is ready on {address}: it does not answer\n"


def test_ready_refuses_what_is_no_address():
    result = run_klamm("ready", "localhost")
    assert result.returncode == 2
    assert "is not HOST:PORT" in result.stderr


def test_run_gives_the_command_a_cluster_and_leaves_nothing(tmp_path):
    env = clean_environment() | {"TMPDIR": str(tmp_path), "KAFKA_LISTENERS": "not for us"}
    command = (sys.executable, "-c", SHOW_CLUSTER, "--topic", "$HOME")
    result = run_klamm(
        "run", "--brokers", 2, "--topic", "orders:3", *command, env=env, cwd=tmp_path
    )
    assert (result.returncode, result.stdout) == (7, "2 3 ['--topic', '$HOME']\n"), result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("status", [0, 3])
def test_run_offers_the_api_and_reports_a_failure(status):
    result = run_klamm("run", "--chaos", sys.executable, "-c", WRITES_BY_HTTP, status)
    assert result.returncode == status, result.stderr
    [seed] = re.findall(r"Klamm runs with --chaos-seed (\d+)", result.stderr)
    for line in ("orders-0 at 0: key None, value b'tea'", f"Chaos with seed {seed} "):
        assert (line in result.stderr) == bool(status)


def test_run_refuses_a_directory_that_it_would_not_keep(tmp_path):
    result = run_klamm("run", "--override", f"log.dirs={tmp_path}", "true")
    assert result.returncode == 1
    assert "does not take log.dirs" in result.stderr


@pytest.mark.parametrize(
    ("command", "status"),
    [(["no-such-program"], 127), (["sh", "-c", "kill -9 $$"], 137), (["grep", "-qx", "typed"], 0)],
)
def test_run_exits_as_a_shell_would(command, status):
    assert run_klamm("run", "--", *command, input="typed\n").returncode == status


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_run_passes_a_signal_on_and_serves_until_the_command_ends(number, tmp_path):
    command = klamm_command("run", "--", sys.executable, "-c", NEEDS_THE_BROKER_TO_STOP)
    options = {"env": clean_environment() | {"TMPDIR": str(tmp_path)}, "preexec_fn": heed_hang_ups}
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, **options
    ) as process:
        assert process.stdout.readline() == b"started\n"
        process.send_signal(number)
        assert process.wait(60) == number
    assert not list(tmp_path.iterdir())
