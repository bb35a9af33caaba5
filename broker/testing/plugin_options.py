"""The plugin's --kafka-chaos and --kafka-hold."""

import os
import random
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .local_cluster import LocalCluster

_CHAOS = "--kafka-chaos"
#: Tells xdist's workers the seed that was drawn.
_DRAWN_SEED = "KLAMM_DRAWN_CHAOS_SEED"
CHAOS_SEED = pytest.StashKey[int]()


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("klamm")
    group.addoption(
        _CHAOS,
        nargs="?",
        const="",
        metavar="SEED",
        help="make clusters do, at random, what a healthy Kafka does in production",
    )
    group.addoption(
        "--kafka-hold",
        action="store_true",
        help="when a test fails, keep its cluster open in the web console until Enter is pressed",
    )


def choose_chaos_seed(config: pytest.Config, args: list[str]) -> None:
    """Before pytest has parsed `args` for good."""
    given = config.known_args_namespace.kafka_chaos
    if given is None:
        return
    if given.isdecimal():
        config.stash[CHAOS_SEED] = int(given)
        return
    if _CHAOS not in args:
        raise pytest.UsageError(f"The seed of {_CHAOS} is a whole number, not {given!r}.")
    if given:  # It is a path that follows the bare option.
        config.known_args_namespace.file_or_dir.append(given)
    inherited = "PYTEST_XDIST_WORKER" in os.environ and os.environ.get(_DRAWN_SEED)
    seed = config.stash[CHAOS_SEED] = int(inherited or random.SystemRandom().randrange(10**6))
    args[:] = [f"{_CHAOS}={seed}" if each == _CHAOS else each for each in args]
    patch = pytest.MonkeyPatch()
    patch.setenv(_DRAWN_SEED, str(seed))
    config.add_cleanup(patch.undo)


def check_hold(config: pytest.Config) -> None:
    if config.getoption("kafka_hold") and config.getoption("numprocesses", None):
        raise pytest.UsageError("--kafka-hold needs the terminal, so it cannot go with -n.")


def hold(config: pytest.Config, report: pytest.TestReport, of: Sequence["LocalCluster"]) -> None:
    """Shows the failure, and waits for Enter."""
    from ..config import ConfigError

    terminal = config.pluginmanager.get_plugin("terminalreporter")
    capture = config.pluginmanager.get_plugin("capturemanager")
    if terminal is None or not of:
        return
    if capture is not None:
        capture.suspend_global_capture(in_=True)
    terminal.write_sep("=", f"Holding the cluster of {report.nodeid}")
    terminal.write_line(report.longreprtext)
    for cluster in of:
        try:
            text = f"The console of {cluster.bootstrap_servers} is on {cluster.console_url}"
        except (RuntimeError, ConfigError) as error:  # It is stopped, or allows no console.
            text = str(error)
        terminal.write_line(text)
    terminal.write_line("Press Enter to go on.")
    terminal.flush()
    sys.stdin.readline()
