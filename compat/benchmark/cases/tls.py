"""Replayed Produce and Fetch frames over TLS 1.3, on one connection. Neither broker syncs.

Options: batch (100B, 16KB, 1MB). The client decrypts in Python, so on large fetches read the
broker's CPU time beside the rate.
"""

import contextlib
import functools
import itertools
import ssl
import tempfile
import time
from pathlib import Path

from harness.brokers import KAFKA
from harness.names import LOOPBACK
from klamm.broker.config import Settings
from klamm.broker.security.throwaway import Throwaway

from ..bench import new_cluster, scratch_topic
from ..measures import Meter, recycle_page_cache
from ..replay import BATCHES, Load, fetching, producing
from ..report import NO_SYNC
from .replay import FETCHED_BYTES, MAX_BYTES, MAX_REQUESTS, SECONDS, SIZES, figures

# The JVM's ciphers are many times slower until they are compiled.
_WARM_UP_SECONDS = 45


class Encrypted:
    """What the replay client asks of a socket."""

    def __init__(self, connection: ssl.SSLSocket):
        self.fileno, self.recv_into = connection.fileno, connection.recv_into
        self._connection = connection

    def sendmsg(self, parts) -> int:
        self._connection.sendall(data := b"".join(parts))
        return len(data)


def run(bench):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        made = Throwaway(Settings({}), folder).settings.given
        keys = {name: text for name, text in made.items() if name.startswith("ssl.keystore.")}
        context = ssl.create_default_context(cafile=Path(folder, "ca.pem"))
        settings = keys | {"ssl.keystore.type": "PEM"}
        clusters = {
            kind: stack.enter_context(
                new_cluster(kind, NO_SYNC, 1, settings, listeners={"SSL": "SSL"})
            )
            for kind in bench.kinds
        }
        trials = {}
        for size, work in itertools.product(bench.option("batch", *SIZES), ("Produce", "Fetch")):
            load = Load(*BATCHES[size])
            trial = functools.partial(measure, bench, clusters, context, load, work)
            trials[f"Replayed {work} over TLS, {load.describe()}"] = trial
        until = time.monotonic() + _WARM_UP_SECONDS
        while KAFKA in clusters and not bench.quick and time.monotonic() < until:
            for trial in trials.values():
                trial(KAFKA)
        for label, trial in trials.items():
            bench.alternate(label, trial, NO_SYNC)


def measure(bench, clusters, context, load, work, kind):
    cluster, batch = clusters[kind], load.batch()
    limit = bench.scaled(min(MAX_BYTES // len(batch), MAX_REQUESTS)) + 1
    with scratch_topic(cluster) as topic:
        replay = producing(cluster, topic, load, batch)
        if work == "Fetch":
            with replay.connected() as sockets:
                stored = replay.run(sockets, 600, min(FETCHED_BYTES // len(batch), 2000))
            replay, limit = fetching(cluster, topic, load, batch, stored), 2**62
        else:
            recycle_page_cache(limit * len(batch))
        with (
            replay.connected("SSL") as [plain],
            context.wrap_socket(plain, server_hostname=LOOPBACK) as connection,
            Meter(cluster) as meter,
        ):
            requests = replay.run([Encrypted(connection)], bench.scaled(SECONDS), limit)
    return figures(meter, requests)
