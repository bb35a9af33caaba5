"""Transactions of one 100 B record, back to back, from the Java client and confluent-kafka.

Options: client (java, confluent-kafka), producers, and partitions (a record goes to each).
"""

import functools
import itertools
import re
import sys
from pathlib import Path

from harness import java
from harness.names import unique
from harness.processes import Process

from ..bench import scratch_topic
from ..measures import Meter

SECONDS = 0.7
PROGRAMS = Path(__file__).parent.parent / "programs"


def run(bench):
    commands = {
        "java": lambda: java.program(PROGRAMS / "Transactions.java", flags=java.STOCK_FLAGS),
        "confluent-kafka": lambda: [sys.executable, PROGRAMS / "transactions.py"],
    }
    shapes = list(itertools.product(bench.option("producers", 1, 8), bench.option("partitions", 1)))
    for client in bench.option("client", *commands):
        # One process serves both brokers in every run, so that a JVM has compiled its code.
        with Process(*commands[client]()) as program:
            for producers, partitions in shapes:
                label = f"Transactions, {client}, producers {producers}, partitions {partitions}"
                seconds = bench.scaled(SECONDS)
                trial = functools.partial(transact, program, producers, partitions, seconds)
                bench.compare(label, trial)


def transact(program, producers, partitions, seconds, cluster):
    def tell(line):
        token = unique("step")
        program.send_line(f"{token} {line}")
        pattern = re.compile(rf"{token} done (\S+) (\S+)\n")
        answer = program.wait_until(lambda: pattern.search(program.output()), line, interval=0.02)
        return answer.groups()

    with scratch_topic(cluster, partitions) as topic:
        tell(f"open {cluster.bootstrap} {topic} {producers} {partitions}")
        with Meter(cluster) as meter:
            count, elapsed = tell(f"run {seconds}")
        tell("close")
    return meter.rate(int(count), "transaction", float(elapsed))
