"""Replayed Produce and Fetch frames over TLS 1.3, on one connection. Neither broker syncs.

Options: batch (100B, 16KB, 1MB). The client decrypts in Python, so on large fetches read the
broker's CPU time beside the rate.
"""

import contextlib
import ssl
import tempfile
import time
from pathlib import Path

from harness.brokers import KAFKA
from harness.names import LOOPBACK
from klamm.broker.config import Settings
from klamm.broker.security.throwaway import Throwaway

from ..bench import new_cluster, scratch_topic, warm_up
from ..measures import Meter, recycle_page_cache
from ..replay import Load, fetching, producing
from ..report import NO_SYNC
from .replay import BATCHES, FETCHED_BYTES, MAX_BYTES, MAX_REQUESTS, SECONDS, figures

# The JVM's ciphers are many times slower until they are compiled.
_WARM_UP_SECONDS = 20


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
        if KAFKA in clusters and not bench.quick:
            warm_up(clusters[KAFKA])
        for size in bench.option("batch", *BATCHES):
            for work in ("Produce", "Fetch"):

                def trial(kind, load=Load(*BATCHES[size]), work=work):  # noqa: B008
                    return measure(bench, clusters[kind], context, load, work)

                until = time.monotonic() + _WARM_UP_SECONDS
                while KAFKA in clusters and not bench.quick and time.monotonic() < until:
                    trial(KAFKA)
                bench.alternate(f"Replayed {work} over TLS, {size} batches", trial, NO_SYNC)


def measure(bench, cluster, context, load, work):
    batch = load.batch()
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
