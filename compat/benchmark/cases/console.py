"""The web console: pages with 1,000 topics, a long search, and what its metrics cost a Produce.

Only Klamm is measured. The goals: each page under 200 ms, and under 3% of throughput. A search of
a million JSON records ends in under 3 s, while a producer's p99 rises by less than 20 ms.
Option: only (some of pages, search, metrics).
"""

import contextlib
import html
import http.client
import json
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlencode

from harness.brokers import KLAMM
from harness.names import LOOPBACK, free_port
from harness.requests import Topic, batch
from harness.wire import Wire

from ..bench import cpu_seconds, new_cluster
from ..measures import less, more
from ..replay import BATCHES, Load
from ..report import NO_SYNC
from .replay import produce

TOPICS = 1000
PAGES = ("/", "/topics/topic-0", "/topics/topic-0/records", "/brokers", "/clients", "/metrics")
# Longer than the console keeps what it has seen, so that each page looks afresh.
PAUSE_SECONDS = 1.0
RECORDS, PARTITIONS, RECORDS_IN_A_BATCH = 1_000_000, 3, 100


def page_at(port, path):
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        assert reply.status == 200
        return reply.read().decode()


def milliseconds_for(port, path):
    started = time.perf_counter()
    assert page_at(port, path)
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
    parts = {part.__name__: part for part in (pages, search, metrics)}
    for name in bench.option("only", *parts) if KLAMM in bench.kinds else ():
        parts[name](bench)


def pages(bench):
    count = bench.scaled(TOPICS)
    with with_console({"create.topics": ",".join(f"topic-{n}" for n in range(count))}) as (_, port):
        for path in PAGES:
            label = f"Console page {path}, {count:,} topics"
            bench.alone(label, lambda path=path: page_time(bench, port, path))


def search(bench):
    count = bench.scaled(RECORDS)
    with with_console() as (cluster, port), Wire(cluster.node()) as wire:
        topic, other = Topic.create(wire, PARTITIONS), Topic.create(wire)
        for turn, first in enumerate(range(0, count, RECORDS_IN_A_BATCH)):
            orders = map(order, range(first, first + RECORDS_IN_A_BATCH))
            topic.append(batch(*orders), partition=turn % PARTITIONS)
        for label, query in {
            "text, oldest first": {"q": f'"id": {count - 1},', "order": "oldest"},
            "a JSON field, newest first": {"field": "customer.email=user0@example.org"},
        }.items():
            find = partial(find_one, port, f"/topics/{topic.name}/records", query)
            label = f"Console search of {count:,} JSON records for {label}"
            bench.alone(label, partial(beside_a_producer, cluster, other, find))


def order(number):
    customer = {"name": "José Müller", "email": f"user{number}@example.org"}
    items = [{"sku": f"SKU-{number % 9973}", "count": number % 7, "price": 12.5}]
    fields = {"id": number, "customer": customer, "items": items, "status": "paid"}
    return json.dumps(fields, separators=(",", ":")).encode()


def find_one(port, path, query):
    """Goes on to the end, as the page's script does. Returns the seconds."""
    started, found, onward = time.perf_counter(), 0, f"?{urlencode(query)}"
    while onward:
        page = page_at(port, path + onward)
        found += page.count('class="record ')
        more = re.search('data-more="(.*?)"', page)
        onward = more and html.unescape(more[1])
    assert found == 1
    return time.perf_counter() - started


def beside_a_producer(cluster, topic, find):
    def p99_during(work):
        waits = []
        while len(waits) < 2 or not work.done():
            started = time.perf_counter()
            topic.append(batch(b"small"))
            waits.append((time.perf_counter() - started) * 1000)
            time.sleep(0.002)
        return statistics.quantiles(waits, n=100, method="inclusive")[-1]

    with ThreadPoolExecutor(1) as thread:
        usual = p99_during(thread.submit(time.sleep, 1))
        before = cpu_seconds(cluster)
        during = p99_during(searching := thread.submit(find))
    return {
        less("s"): searching.result(),
        less("s of the broker's CPU"): cpu_seconds(cluster) - before,
        less("ms more at a producer's p99"): during - usual,
    }


def metrics(bench):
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
