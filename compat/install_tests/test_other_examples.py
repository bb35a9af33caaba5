"""The examples that need more than a broker: another language, or a state that the page assumes."""

import json
import re
import sys
from contextlib import ExitStack

import pytest
from confluent_kafka import Producer
from harness.manual import ADDRESS, COMMAND, blocks, klamm_lines, runs_anywhere, stays_here
from harness.processes import Process, run
from klamm import LocalCluster
from klamm.broker.config import load_settings
from matrix.clients import CLIENTS
from matrix.installing import go_test, node_program
from support.embedded import Clients

KLAMM = f"{sys.executable} -m klamm"
VERSIONS = {client.library: client.version for client in CLIENTS}
# These need another machine, the reader's own files, or a log that is damaged in a certain way.
# Only their words and options are checked here. The tests of each command run it.
OUT_OF_REACH = re.compile(r"\.properties|/var/lib|\.aside|--commit |--offset |\[")
AUTHORIZING = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}


def written_in(wanted):
    return [pytest.param(code, id=place) for place, kind, code, _ in blocks() if kind == wanted]


def run_beside_a_broker(*command):
    return run(sys.executable, "-m", "klamm", "run", "--", *command).stdout


@pytest.mark.parametrize("code", written_in("go"))
def test_go(code, tmp_path):
    (package := tmp_path / "example").mkdir()
    (package / "example_test.go").write_text(code)
    program = go_test(package, f"github.com/twmb/franz-go@v{VERSIONS['franz-go']}")
    assert "--- PASS" in run_beside_a_broker(*program, "-test.v")


@pytest.mark.parametrize("code", written_in("js"))
def test_node(code, tmp_path):
    (script := tmp_path / "example.test.js").write_text(code)
    *node, _ = node_program(script, f"kafkajs@{VERSIONS['kafkajs']}")
    assert re.search(r"pass [1-9]", run_beside_a_broker(*node, "--test", script))


# Those of migrating.md are MirrorMaker's, which test_mirror_maker.py runs.
@pytest.mark.parametrize(
    "code", [it for it in written_in("properties") if "migrating" not in it.id]
)
def test_settings_are_taken(code, tmp_path, caplog):
    (tmp_path / "server.properties").write_text(code)
    load_settings(str(tmp_path / "server.properties"), {"STORE_PASSWORD": "secret"}, {})
    assert not caplog.messages


def commands_by_page():
    pages = {}
    for place, language, code, _ in blocks():
        for line in klamm_lines(code):
            if not runs_anywhere(language, line):
                pages.setdefault(place.partition(":")[0], []).append(line.partition(" #")[0])
    return [pytest.param(page, lines, id=page) for page, lines in pages.items()]


def set_the_scene(page, folder, stack):
    """Returns a running cluster in the state that the page assumes."""
    with LocalCluster(data_dir=folder / "klamm-data") as stopped:
        stopped.produce("orders", "tea")
    brokers = 4 if page == "clusters.md" else 1
    settings = AUTHORIZING if page == "command-line.md" else {}
    cluster = stack.enter_context(
        LocalCluster(brokers, topics=["orders", "jobs"], settings=settings)
    )
    total = {"name": "total", "type": "int"}
    note = {"name": "note", "type": "string", "default": ""}
    for name, fields in (("order.avsc", [total]), ("changed.avsc", [total, note])):
        (folder / name).write_text(
            json.dumps({"type": "record", "name": "Order", "fields": fields})
        )
    if page == "share-groups.md":
        stack.enter_context(Clients(cluster)).share_member("jobs", "workers")
        cluster.wait_for_group("workers")
    if page == "transactions.md":
        producer = Producer(cluster.client_settings() | {"transactional.id": "billing"})
        stack.callback(producer.purge)  # It lives as long as the scene.
        producer.init_transactions()
        producer.begin_transaction()
        producer.produce("ledger", "entry")
        producer.flush()
    return cluster


@pytest.mark.parametrize(("page", "lines"), commands_by_page())
def test_commands(page, lines, tmp_path):
    with ExitStack() as stack:
        cluster = set_the_scene(page, tmp_path, stack)
        for line in lines:
            verb = COMMAND.match(line)["verb"]
            line = line.replace("host1:9092", "localhost:9092")
            line = line.replace(" --registry http://localhost:8081", "")
            line = re.sub(r"(--[\w-]*port)[ =]\d+", r"\1 0", line).replace("klamm ", f"{KLAMM} ", 1)
            if OUT_OF_REACH.search(line) or not stays_here(line):
                run("sh", "-c", f"{line.partition(' [')[0]} --help", cwd=tmp_path)
            elif verb == "serve":
                with Process("sh", "-c", f"exec {line} --port 0", cwd=tmp_path) as server:
                    server.wait_for_output("Klamm is ready on")
                    assert server.stop() == 0
            else:
                if " unregister " in line:
                    cluster.faults.stop_broker(4)
                if verb not in ("schemas", "log", "backup", "restore") and not ADDRESS.search(line):
                    line += " --bootstrap-server localhost:9092"
                line = ADDRESS.sub(cluster.bootstrap_servers, line)
                if verb in ("schemas", "produce", "consume"):
                    line += f" --registry {cluster.schema_registry_url}"
                run("sh", "-c", line, cwd=tmp_path, input="a password\n")
