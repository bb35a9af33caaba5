"""klamm serve."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click
import trio

from ...storage.data_dir import DataDirectoryError
from ..cluster.store import ClusterError
from ..config import ConfigError, Settings, load_settings
from ..launch import Brokers, with_ports


@click.command()
@click.argument("file", required=False, metavar="[FILE.properties]")
@click.option(
    "--port", type=click.IntRange(0, 65535), help="The first listener's port; 0 picks a free one."
)
@click.option("--data-dir", metavar="DIR", help="Where to keep data.  [default: ./klamm-data]")
@click.option("--ephemeral", is_flag=True, help="Never sync, and delete all data on exit.")
@click.option(
    "--brokers",
    "count",
    type=click.IntRange(1, 100),
    default=1,
    help="Run a cluster of this many brokers, on consecutive ports.",
)
@click.option(
    "--topic",
    "topics",
    multiple=True,
    metavar="NAME[:PARTITIONS[:REPLICAS]]",
    help="Create this topic unless it exists. May be repeated.",
)
@click.option(
    "--override",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="A setting under Kafka's name. Beats the file and KAFKA_* variables. May be repeated.",
)
@click.option(
    "--ignore-zookeeper", is_flag=True, help="Run alone, whatever zookeeper.connect says."
)
@click.option("--verbose", "-v", is_flag=True, help="Log more than warnings and errors.")
def serve(
    file: str | None,
    port: int | None,
    data_dir: str | None,
    ephemeral: bool,
    count: int,
    topics: tuple[str, ...],
    overrides: tuple[str, ...],
    ignore_zookeeper: bool,
    verbose: bool,
) -> None:
    """Run a broker, on 127.0.0.1:9092 unless told otherwise, until it is interrupted."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("klamm").setLevel(logging.DEBUG if verbose else logging.WARNING)
    with one_line_failures(), ExitStack() as cleanup:
        changes = dict(map(_key_and_value, overrides))
        if ephemeral:
            if data_dir is not None:
                raise ConfigError("--ephemeral deletes its data, so it cannot go with --data-dir.")
            import tempfile

            data_dir = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="klamm-"))
        if data_dir is not None:
            if "," in data_dir or not data_dir.strip():
                raise ConfigError(f"The data directory {data_dir!r} is empty or has a comma in it.")
            changes["log.dirs"] = data_dir
        if ignore_zookeeper:
            changes["zookeeper.connect"] = ""
        settings = _adjust(load_settings(file, os.environ, changes), port, topics)
        _allow_many_connections()
        trio.run(_serve_until_signal, settings, count, not ephemeral)


@contextmanager
def one_line_failures() -> Iterator[None]:
    """Report what keeps a broker from running, wherever among its tasks that came up."""
    try:
        yield
    except* (ConfigError, DataDirectoryError, ClusterError) as group:
        cause: BaseException = group
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        raise click.ClickException(str(cause)) from None


def _key_and_value(override: str) -> tuple[str, str]:
    key, equals, value = override.partition("=")
    if not equals:
        raise ConfigError(f"--override takes KEY=VALUE, not {override!r}.")
    return key.strip(), value


def _adjust(settings: Settings, port: int | None, topics: tuple[str, ...]) -> Settings:
    if port is not None:
        settings = with_ports(settings, {settings.client_listeners[0].name: port})
    if topics:
        settings = settings.replace({"create.topics": ",".join((*settings.create_topics, *topics))})
    return settings


def _allow_many_connections() -> None:
    """As the JVM does, lift the soft limit on descriptors, which is often only 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


async def _serve_until_signal(settings: Settings, count: int, durable: bool) -> None:
    """The first signal stops the brokers cleanly. One during the start, or a second, cuts short."""
    brokers = Brokers(settings, count, durable=durable)
    ready = trio.Event()

    async def run(scope: trio.CancelScope) -> None:
        async with trio.open_nursery() as nursery:
            await nursery.start(brokers.run)
            gc.freeze()  # What the start made stays, so no collection need look at it again.
            click.echo(f"Klamm is ready on {brokers.bootstrap_servers}")
            ready.set()
        scope.cancel()

    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run, nursery.cancel_scope)
            await anext(signals)
            if ready.is_set():
                brokers.stop()
                await anext(signals)
            nursery.cancel_scope.cancel()
