"""What the commands that start brokers have in common."""

import signal
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import click
import trio

from ...storage.errors import DataDirectoryError
from ..cluster.store import ClusterError
from ..config import ConfigError, Settings
from ..config.releases import RELEASES
from ..host.failures import first_cause
from ..launch import Seeder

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
seed_option = click.option(
    "--seed",
    "seed_file",
    metavar="FILE.toml",
    help="Add the topics, records, schemas and all else that this file describes.",
)
like_option = click.option(
    "--like-kafka",
    type=click.Choice(list(RELEASES)),
    help="Take this release's API versions and defaults, and refuse what it refuses.",
)
override_option = click.option(
    "--override",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="A setting under Kafka's name, which beats any other source. May be repeated.",
)


@contextmanager
def one_line_failures(*also: type[Exception]) -> Iterator[None]:
    """Report what keeps a broker from running, wherever among its tasks that came up."""
    expected: tuple[type[Exception], ...] = (ConfigError, DataDirectoryError, ClusterError, *also)
    try:
        yield
    except* expected as group:
        raise click.ClickException(str(first_cause(group))) from None


def _stop_signals() -> list[signal.Signals]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform == "win32":
        numbers.append(signal.SIGBREAK)
    elif signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # Under nohup it stays ignored.
        numbers.append(signal.SIGHUP)
    return numbers


def unwind_on_signals() -> None:
    """Until `listening_for_signals`, each acts as Ctrl-C does, so temporary files are deleted."""
    for number in _stop_signals():
        signal.signal(number, signal.default_int_handler)


@contextmanager
def listening_for_signals() -> Iterator[AsyncIterator[int]]:
    """One that comes after the block does not cut the clean-up short."""
    numbers = _stop_signals()
    for number in numbers:
        signal.signal(number, lambda *_: None)
    with trio.open_signal_receiver(*numbers) as signals:
        yield signals


def given_settings(overrides: tuple[str, ...], like_kafka: str | None) -> dict[str, str]:
    return dict(map(_key_and_value, overrides)) | ({"like.kafka": like_kafka} if like_kafka else {})


def read_seed(file: str | None, given: dict[str, str]) -> tuple[Seeder | None, dict[str, str]]:
    """Also the given settings, on top of those of the seed that only a start can set."""
    if file is None:
        return None, given
    from ..seed.local import LocalSeed

    seed = LocalSeed(file, given)
    return seed, dict(seed.start_settings)


def _key_and_value(override: str) -> tuple[str, str]:
    key, equals, value = override.partition("=")
    if not equals:
        raise ConfigError(f"--override takes KEY=VALUE, not {override!r}.")
    return key.strip(), value


def with_topics(settings: Settings, topics: tuple[str, ...]) -> Settings:
    if not topics:
        return settings
    return settings.replace({"create.topics": ",".join((*settings.create_topics, *topics))})
