"""The benchmark's command line."""

import importlib
import pkgutil
import sys
import time
import traceback
from pathlib import Path

import click
from harness.brokers import KAFKA, KLAMM

from . import cases, page, report
from .bench import NO_SYNC, SYNC, Bench

CASES = [module.name for module in pkgutil.iter_modules(cases.__path__)]


@click.command(epilog=f"Cases: {', '.join(CASES)}.")
@click.argument("names", metavar="[CASE]...", nargs=-1, type=click.Choice(CASES))
@click.option("--quick", is_flag=True, help="One short run without warm-up: a check, not a figure.")
@click.option("--runs", default=report.RUNS, type=click.IntRange(1), help="Runs on each broker.")
@click.option("--broker", type=click.Choice([KLAMM, KAFKA]), help="Measure only this one.")
@click.option("--durability", type=click.Choice([NO_SYNC, SYNC]), help="Measure only this mode.")
@click.option("--set", "options", metavar="NAME=A,B", multiple=True, help="A case's option.")
@click.option("--json", "json_path", type=Path, help="Keep every sample here, beside other cases'.")
@click.option("--publish", is_flag=True, help="Rewrite docs/performance.md's figures and chart.")
def main(names, quick, runs, broker, durability, options, json_path, publish):
    """Measures Klamm beside Apache Kafka, and prints medians as Markdown."""
    if not all("=" in option for option in options):
        raise click.BadParameter("expected NAME=VALUE", param_hint="--set")
    bench = Bench(
        kinds=[broker] if broker else [KLAMM, KAFKA],
        durabilities=[durability] if durability else [NO_SYNC, SYNC],
        runs=1 if quick else runs,
        quick=quick,
        options=dict(option.split("=", 1) for option in options),
    )
    names = names or CASES
    earlier = report.from_json(json_path.read_bytes()) if json_path and json_path.exists() else []
    kept = [result for result in earlier if result.case not in names]
    if publish and (missing := set(CASES) - set(names) - {result.case for result in kept}):
        raise click.UsageError(f"--publish needs the cases {', '.join(sorted(missing))} too")
    failed = []
    with bench:
        for name in names:
            bench.case, started = name, time.monotonic()
            try:
                importlib.import_module(f"{cases.__name__}.{name}").run(bench)
            except Exception:
                # The other cases' figures took minutes, and still hold.
                traceback.print_exc()
                failed.append(name)
            print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
            if json_path:
                json_path.write_text(report.as_json(kept + bench.results))
    print(report.as_markdown(bench.results))
    if failed:
        raise click.ClickException(f"these cases failed: {', '.join(failed)}")
    if bench.unused_options:
        raise click.UsageError(f"no case has the option {', '.join(bench.unused_options)}")
    if publish:
        page.publish(kept + bench.results)
