"""Runs the billing service's test under many seeds."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import click

from .billing import BUGS, SYMPTOMS
from .scenario import CLIENTS, failure_of


@click.command()
@click.option("--client", "clients", type=click.Choice(list(CLIENTS)), multiple=True)
@click.option("--bug-seeds", default=10, show_default=True, help="Seeds for each bug.")
@click.option("--seeds", default=100, show_default=True, help="Seeds for the corrected service.")
@click.option("--jobs", default=4, show_default=True, help="Runs at a time. They mostly wait.")
def main(clients, bug_seeds, seeds, jobs):
    """Fails if a bug shows without chaos or hides from it, or if the corrected service fails."""
    logging.disable(logging.ERROR)  # Both sides log each fault.
    is_sound = True
    with ThreadPoolExecutor(jobs) as threads:
        for client in clients or CLIENTS:
            for bug in BUGS if bug_seeds else ():
                tried = [None, *range(1, bug_seeds + 1)]
                calm, *failures = threads.map(partial(failure_of, client, bug), tried)
                found = [n for n, it in enumerate(failures, 1) if it and SYMPTOMS[bug] in it]
                click.echo(f"{client}, {bug}: {calm or 'passes without chaos'}; found by {found}")
                is_sound &= bool(found) and not calm
            passed = 0
            for failure in threads.map(partial(failure_of, client, None), range(1, seeds + 1)):
                passed += failure is None
                if failure:
                    click.echo(failure)
            click.echo(f"{client}, corrected: passes {passed} of {seeds} seeds")
            is_sound &= passed == seeds
    raise SystemExit(not is_sound)
