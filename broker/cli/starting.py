"""What the commands that start brokers have in common."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from ...storage.data_dir import DataDirectoryError
from ..cluster.store import ClusterError
from ..config import ConfigError, Settings

brokers_option = click.option(
    "--brokers",
    "count",
    type=click.IntRange(1, 100),
    default=1,
    help="Run a cluster of this many brokers, on consecutive ports.",
)
topic_option = click.option(
    "--topic",
    "topics",
    multiple=True,
    metavar="NAME[:PARTITIONS[:REPLICAS]]",
    help="Create this topic unless it exists. May be repeated.",
)
override_option = click.option(
    "--override",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="A setting under Kafka's name, which beats any other source. May be repeated.",
)


def log_to_stderr(verbose: bool) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("klamm").setLevel(logging.DEBUG if verbose else logging.WARNING)


@contextmanager
def one_line_failures(*also: type[Exception]) -> Iterator[None]:
    """Report what keeps a broker from running, wherever among its tasks that came up."""
    expected: tuple[type[Exception], ...] = (ConfigError, DataDirectoryError, ClusterError, *also)
    try:
        yield
    except* expected as group:
        cause: BaseException = group
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        raise click.ClickException(str(cause)) from None


def stop_signals() -> list[signal.Signals]:
    """Those to listen for. From here on a hang-up does not cut the clean-up short."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    # Under nohup it stays ignored.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        # A terminal that closes sends two, and the second may come when nobody listens any more.
        signal.signal(signal.SIGHUP, lambda *_: None)
        numbers.append(signal.SIGHUP)
    return numbers


def key_and_value(override: str) -> tuple[str, str]:
    key, equals, value = override.partition("=")
    if not equals:
        raise ConfigError(f"--override takes KEY=VALUE, not {override!r}.")
    return key.strip(), value


def with_topics(settings: Settings, topics: tuple[str, ...]) -> Settings:
    if not topics:
        return settings
    return settings.replace({"create.topics": ",".join((*settings.create_topics, *topics))})
