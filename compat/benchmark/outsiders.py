"""Servers that are neither Klamm nor Kafka, in the shape that the replay client needs."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from harness.processes import Process

PROGRAMS = Path(__file__).with_name("programs")


class Outsider:
    """Stands for a cluster and for its only node."""

    def __init__(self, port: int):
        self.ports = {"PLAINTEXT": port}
        self.cluster, self.release = self, None

    def node(self) -> "Outsider":
        return self


@contextlib.contextmanager
def outsider(*command: object) -> Iterator[Outsider]:
    """Runs a program that prints "ready on PORT." once it listens on loopback."""
    with Process(*command) as process:
        ready = process.wait_until(
            lambda: re.search(r"ready on (\d+)\.", process.output()), "a port"
        )
        yield Outsider(int(ready[1]))
