"""Kafka's producer and consumer performance tools, with their defaults and 100 B records."""

import re

from harness import java, processes
from harness.names import unique

from ..clients import RECORD_SIZE, compare_client

RECORDS = 500_000


def run_tool(name, cluster, topic, records, *arguments):
    # C1 alone: in a run this short, the tool's optimising compiler would take a core for itself.
    command = [*java.tool(name), "--bootstrap-server", cluster.bootstrap, "--topic", topic]
    return processes.run(*command, "--num-records", records, *arguments).stdout.splitlines()[-1]


def produce(cluster, topic, records):
    """Returns the seconds that the tool reports."""
    options = ["--record-size", RECORD_SIZE, "--throughput", -1]
    summary = run_tool("producer-perf-test", cluster, topic, records, *options)
    sent, rate = re.match(r"(\d+) records sent, ([\d.]+) records/sec", summary).groups()
    assert int(sent) == records, summary
    return records / float(rate)


def consume(cluster, topic, records):
    """Returns the seconds that the tool reports for fetching, without joining the group."""
    summary = run_tool("consumer-perf-test", cluster, topic, records, "--group", unique("perf"))
    fields = summary.split(", ")
    assert int(fields[4]) == records, summary
    return int(fields[7]) / 1000


def run(bench):
    compare_client(bench, "Kafka's perf tool", bench.scaled(RECORDS), produce, consume)
