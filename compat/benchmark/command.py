"""The benchmark's command line."""

import importlib
import pkgutil
import sys
import tempfile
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
@click.option("--resume", is_flag=True, help="Skip the cases that the --json file has.")
@click.option("--publish", is_flag=True, help="Rewrite docs/performance.md's figures and chart.")
def main(names, quick, runs, broker, durability, options, json_path, resume, publish):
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
    if resume and not json_path:
        raise click.UsageError("--resume needs --json")
    if publish and not json_path:
        json_path = Path(tempfile.mkdtemp(prefix="klamm-benchmark-"), "results.json")
    earlier = report.from_json(json_path.read_bytes()) if json_path and json_path.exists() else []
    done = {result.case for result in earlier}
    names = [name for name in names or CASES if not (resume and name in done)]
    if publish and (missing := set(CASES) - set(names) - done):
        raise click.UsageError(f"--publish needs the cases {', '.join(sorted(missing))} too")
    kept = [result for result in earlier if result.case not in names]
    failed = []
    with bench:
        for name in names:
            if not _run_case(bench, name):
                failed.append(name)
            elif json_path:
                whole = [result for result in bench.results if result.case not in failed]
                json_path.write_text(report.as_json(kept + whole))
    print(report.as_markdown(bench.results))
    if failed:
        advice = f". To run only them, add --resume --json {json_path}" if json_path else ""
        raise click.ClickException(f"these cases failed: {', '.join(failed)}{advice}")
    if bench.unused_options and not resume:
        raise click.UsageError(f"no case has the option {', '.join(bench.unused_options)}")
    if publish:
        page.publish(kept + bench.results)


def _run_case(bench: Bench, name: str) -> bool:
    """Whether it worked. One that fails must not cost the others their figures."""
    bench.case, started = name, time.monotonic()
    try:
        importlib.import_module(f"{cases.__name__}.{name}").run(bench)
    except Exception:
        traceback.print_exc()
        bench.close_shared()  # It may have left them dead, or full of its topics.
        return False
    finally:
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    return True
