"""The schema registry: what it costs a test, its start with many schemas, and its calls.

Only Klamm is measured. The goals: a process's first use through the fixture under 300 ms, and
each later cluster's under 10 ms; 10,000 schemas loaded in under a second.
"""

import contextlib
import http.client
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

from harness.brokers import KLAMM
from harness.names import LOOPBACK, free_port
from klamm import LocalCluster

from ..bench import new_cluster
from ..measures import Meter, less
from ..report import NO_SYNC

STORED = 10_000
CALLS = 1000
LATER_USES = 11


def schema(name, optional_fields=0):
    fields = [{"name": f"field{n}", "type": "string"} for n in range(10)]
    fields += [{"name": f"extra{n}", "type": "long", "default": 0} for n in range(optional_fields)]
    return json.dumps({"type": "record", "name": name, "fields": fields})


def connect(url):
    return contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc))


def call(connection, path, text=None):
    body = text and json.dumps({"schema": text}).encode()
    connection.request("POST" if body else "GET", path, body)
    reply = connection.getresponse()
    answer = json.loads(reply.read())
    assert reply.status == 200, answer
    return answer


def run(bench):
    if KLAMM not in bench.kinds:
        return
    bench.alone("The fixture's registry, from its URL to a registered Avro schema", uses)
    count = bench.scaled(STORED)
    bench.alone(f"The registry's first answer, with {count:,} schemas", lambda: load(count))
    cluster, port = new_cluster(KLAMM, NO_SYNC), free_port()
    usual = cluster.nodes[0].command
    cluster.nodes[0].command = lambda: [*usual(), "--registry-port", port]
    with cluster:
        calls(bench, cluster, f"http://{LOOPBACK}:{port}")


def use():
    with LocalCluster() as cluster:
        started = time.perf_counter()
        with connect(cluster.schema_registry_url) as connection:
            call(connection, "/subjects/orders-value/versions", schema("Order"))
        return (time.perf_counter() - started) * 1000


def uses():
    """In a new process, which has yet to import the registry."""
    script = f"from {__name__} import use; print([use() for _ in range({1 + LATER_USES})])"
    compat = Path(__file__).parents[2]
    first, *later = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=compat))
    return {less("ms, first"): first, less("ms, later"): statistics.median(later)}


def load(count):
    """From a restart of the broker, so that neither imports nor the takeover count."""
    with LocalCluster() as cluster, connect(cluster.schema_registry_url) as connection:
        cluster.create_topic("_schemas", configs={"cleanup.policy": "compact"})
        for id in range(1, count + 1):
            place = {"subject": f"subject-{id}", "version": 1}
            key = json.dumps({"keytype": "SCHEMA", **place, "magic": 1}, separators=(",", ":"))
            value = json.dumps(place | {"id": id, "schema": schema(f"R{id}"), "deleted": False})
            cluster.produce("_schemas", value, key=key)
        call(connection, "/schemas/ids/1")
        cluster.faults.restart_broker()
        started, cpu = time.perf_counter(), time.process_time()
        call(connection, f"/schemas/ids/{count}")
        return {
            less("ms"): (time.perf_counter() - started) * 1000,
            less("CPU ms"): (time.process_time() - cpu) * 1000,
        }


def calls(bench, cluster, url):
    count = bench.scaled(CALLS)
    # By label: the path and the schema for a subject's name. The later ones need the first.
    kinds = {
        "a first version": lambda name: (f"/subjects/{name}/versions", schema(name)),
        "a second version": lambda name: (f"/subjects/{name}/versions", schema(name, 1)),
        "a look-up by content": lambda name: (f"/subjects/{name}", schema(name)),
        "a look-up by id": lambda name: ("/schemas/ids/1",),
    }
    with connect(url) as connection:
        call(connection, "/subjects/warm/versions", schema("Warm"))
    for label, request in kinds.items():

        def trial(request=request, rounds=iter(range(bench.runs))):  # noqa: B008
            turn = next(rounds)
            requests = [request(f"S{turn}_{n}") for n in range(count)]
            with connect(url) as connection, Meter(cluster) as meter:
                for each in requests:
                    call(connection, *each)
            return meter.rate(count, "call")

        bench.alone(f"The registry on one connection: {label}", trial)
