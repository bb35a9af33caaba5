"""The web console: page times with 1,000 topics, and what its metrics cost a Produce.

Only Klamm is measured. The goals: each page under 200 ms, and under 3% of throughput.
"""

import contextlib
import http.client
import statistics
import time

from harness.brokers import KLAMM
from harness.names import LOOPBACK, free_port

from ..bench import new_cluster
from ..measures import less, more
from ..replay import BATCHES, Load
from ..report import NO_SYNC
from .replay import produce

TOPICS = 1000
PAGES = ("/", "/topics/topic-0", "/topics/topic-0/records", "/brokers", "/clients", "/metrics")
# Longer than the console keeps what it has seen, so that each page looks afresh.
PAUSE_SECONDS = 1.5


def milliseconds_for(port, path):
    started = time.perf_counter()
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        assert reply.status == 200 and reply.read()
    return (time.perf_counter() - started) * 1000


@contextlib.contextmanager
def with_console(settings=None):
    cluster, port = new_cluster(KLAMM, NO_SYNC, settings=settings), free_port()
    usual = cluster.nodes[0].command
    cluster.nodes[0].command = lambda: [*usual(), "--http-port", port]
    with cluster:
        milliseconds_for(port, "/healthz")
        yield cluster, port


def run(bench):
    if KLAMM not in bench.kinds:
        return
    count = bench.scaled(TOPICS)
    with with_console({"create.topics": ",".join(f"topic-{n}" for n in range(count))}) as (_, port):
        for path in PAGES:
            label = f"Console page {path}, {count:,} topics"
            bench.alone(label, lambda path=path: page_time(bench, port, path))
    with new_cluster(KLAMM, NO_SYNC) as plain, with_console() as (observed, _):
        for size in ("100B", "16KB"):
            load = Load(*BATCHES[size])
            label = f"Replayed Produce with and without metrics, {load.describe()}"
            bench.alone(label, lambda load=load: cost(bench, load, plain, observed))


def page_time(bench, port, path):
    time.sleep(bench.scaled(PAUSE_SECONDS))
    return {less("ms"): milliseconds_for(port, path)}


def cost(bench, load, plain, observed):
    rates = {plain: [], observed: []}
    for cluster in (plain, observed, observed, plain):
        rates[cluster].append(produce(bench, load, load.batch(), cluster)[more("requests/s")])
    without, including = map(statistics.mean, rates.values())
    return {
        more("requests/s without"): without,
        more("requests/s with"): including,
        less("% of the time without"): 100 * without / including,
    }
