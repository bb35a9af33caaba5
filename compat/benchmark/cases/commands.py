"""klamm's commands beside Kafka's tools. Each runs against its own broker. Option: lines."""

import functools
import subprocess
import sys
import tempfile
import time

from harness.java import STOCK_FLAGS, tool

from ..bench import scratch_topic
from ..measures import less


def run(bench):
    bench.compare("List the topics", list_topics, writes=False)
    for lines in bench.option("lines", 1_000_000):
        count = int(bench.scaled(lines))
        text = b"".join(b"%099d\n" % number for number in range(count))
        # No warm-up: each run starts a new tool, and the shared Kafka has compiled this work.
        trial = functools.partial(pipe, count, text)
        bench.compare(f"Pipe {count:,} lines in and out", trial, warm=False)


def seconds(cluster, ours, theirs, **streams):
    if cluster.is_klamm:
        command = [sys.executable, "-m", "klamm", *ours]
    else:
        command = [*tool(theirs[0], flags=("-Xmx512m", *STOCK_FLAGS)), *theirs[1:]]
    started = time.perf_counter()
    subprocess.run(
        [*command, "--bootstrap-server", cluster.bootstrap],
        check=True,
        timeout=300,
        stderr=subprocess.DEVNULL,
        **{"stdout": subprocess.DEVNULL} | streams,
    )
    return time.perf_counter() - started


def list_topics(cluster):
    return {less("seconds"): seconds(cluster, ["topics", "list"], ["topics", "--list"])}


def pipe(count, lines, cluster):
    with (
        scratch_topic(cluster) as topic,
        tempfile.TemporaryFile() as source,
        tempfile.TemporaryFile() as copy,
    ):
        source.write(lines)
        source.seek(0)
        theirs = ["console-producer", "--topic", topic]
        producing = seconds(cluster, ["produce", topic], theirs, stdin=source)
        theirs = ["console-consumer", "--topic", topic, "--partition", "0", "--offset", "earliest"]
        theirs += ["--max-messages", str(count)]
        consuming = seconds(cluster, ["consume", topic], theirs, stdout=copy)
        copy.seek(0)
        assert copy.read() == lines
    return {less("seconds to produce"): producing, less("seconds to consume"): consuming}
