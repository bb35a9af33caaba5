"""The matrix's command line."""

import contextlib
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
from harness.brokers import KLAMM

from . import report, targets
from .clients import CLIENTS, WITNESS
from .runner import Run
from .scenarios import SCENARIOS


def _chosen(everything, prefixes: tuple[str, ...], option: str) -> list:
    for prefix in prefixes:
        if not any(each.name.startswith(prefix) for each in everything):
            names = "; ".join(each.name for each in everything)
            raise click.BadParameter(f"{prefix!r} begins none of: {names}", param_hint=option)
    return [each for each in everything if each.name.startswith(prefixes or "")]


def _targets(kinds, bootstrap, stop, start, ca_file, tls, **login) -> list:
    """A context manager for each, the one on trial first."""
    if bootstrap is None and any((stop, start, ca_file, tls, *login.values())):
        raise click.UsageError("the login and failover options go with --bootstrap")
    if any(login.values()) and not all(login.values()):
        raise click.UsageError("--mechanism, --user and --password go together")
    if bool(stop) != bool(start):
        raise click.UsageError("--stop and --start go together")
    kinds = sorted(dict.fromkeys(kinds), key=lambda kind: kind != KLAMM)
    if bootstrap is None:
        return [targets.started(kind) for kind in kinds or [KLAMM]]
    endpoint = targets.Endpoint(bootstrap, tls or bool(ca_file), ca_file, **login)
    own = contextlib.nullcontext(targets.given(endpoint, stop, start))
    return [own, *map(targets.started, kinds)]


def _play(waiting, clients, scenarios, jobs: int, logs: Path | None) -> list[report.Cell]:
    print("Installing the clients", file=sys.stderr)
    needed = list(dict.fromkeys((WITNESS, *clients)))
    with ThreadPoolExecutor(3) as pool:
        installed = pool.map(lambda client: client.install(client.version), needed)
        commands = dict(zip(needed, installed, strict=True))
    cells = []
    for number, each in enumerate(waiting, 1):
        with each as target, tempfile.TemporaryDirectory() as scratch:
            print(f"Playing on {target.title}", file=sys.stderr)
            folder = logs / str(number) if logs else Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            cells += Run(target, commands, folder).play(clients, scenarios, jobs)
    return cells


@click.command()
@click.option(
    "--broker",
    "kinds",
    type=click.Choice(list(targets.TITLES)),
    multiple=True,
    help="Start three of these. Without --bootstrap the default is klamm.",
)
@click.option("--bootstrap", metavar="HOST:PORT,...", help="Brokers that are already running.")
@click.option("--mechanism", type=click.Choice(targets.MECHANISMS), help="How to log in to them.")
@click.option("--user")
@click.option("--password", envvar="MATRIX_PASSWORD", show_envvar=True)
@click.option("--tls", is_flag=True, help="Connect to them with TLS.")
@click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="Connect with TLS, and trust this PEM file.",
)
@click.option("--stop", metavar="COMMAND", help="Stops the broker {id}, for the failover.")
@click.option("--start", metavar="COMMAND", help="Starts the broker {id} again, and returns.")
@click.option("--client", "client_names", metavar="PREFIX", multiple=True, help="Only these.")
@click.option("--scenario", "scenario_names", metavar="PREFIX", multiple=True, help="Only these.")
@click.option("--jobs", default=8, type=click.IntRange(1), help="Cells to play at once.")
@click.option("--junit", type=click.File("w", "utf-8", lazy=False), help="Write JUnit XML here.")
@click.option(
    "--logs",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Keep the clients' own output in this folder.",
)
def main(client_names, scenario_names, jobs, junit, logs, **where):
    """Has many Kafka clients play the same scenarios, and prints the results as Markdown.

    It fails if a cell fails. With several brokers, it fails if a cell passes on any other but not
    on the one on trial: that of --bootstrap, or else Klamm.
    """
    clients = _chosen(CLIENTS, client_names, "--client")
    scenarios = _chosen(SCENARIOS, scenario_names, "--scenario")
    waiting = _targets(**where)
    try:
        cells = _play(waiting, clients, scenarios, jobs, logs)
    except (FileNotFoundError, ConnectionError) as error:
        raise click.ClickException(str(error)) from None
    print(report.as_markdown(cells))
    if junit:
        junit.write(report.as_junit(cells))
    on_trial = cells[0].broker
    if faults := report.faults(cells, on_trial):
        listed = "".join(f"\n  {cell.client}, {cell.scenario}" for cell in faults)
        raise click.ClickException(f"these fail on {on_trial}:{listed}")
