"""Writes the tables and the chart of docs/performance.md. The page's prose stays as it is."""

import itertools
import re
import statistics
from pathlib import Path

from harness.brokers import KAFKA, KLAMM
from msgspec.structs import replace

from . import chart
from .report import ANY, DEFAULTS, NO_SYNC, SYNC, Result, machine, number, with_defaults

PAGE = Path(__file__).resolve().parents[2] / "docs" / "performance.md"
_FIRST_CASES = ("launch", "memory", "replay", "confluent", "perf_tools", "latency", "replication")
_CPU = "broker CPU"


def publish(results: list[Result], page: Path = PAGE) -> None:
    """Fills each `<!-- NAME -->` ... `<!-- end -->` of the page."""
    order = {case: place for place, case in enumerate(_FIRST_CASES)}
    results = sorted(results, key=lambda each: (order.get(each.case, len(order)), each.case))
    usual = statistics.mode(map(_runs, results))
    results = [replace(each, label=_with_runs(each, usual)) for each in results]
    compared = [each for each in with_defaults(results) if each.ratio()]
    blocks = {
        "machine": f"{machine()}.",
        "runs": _usual_runs(usual),
        "writes": _writes([each for each in compared if each.durability != ANY]),
        "reads": _reads([each for each in compared if each.durability == ANY]),
        "others": _others([each for each in results if set(each.others) - {KAFKA}]),
        "alone": _alone([each for each in results if not each.others]),
    }
    text = page.read_text()
    for name, block in blocks.items():
        before, _, after = re.split(rf"(?s)(?<=<!-- {name} -->)(.*?)(?=<!-- end -->)", text)
        text = f"{before}\n{block}\n{after}"
    page.write_text(text)
    chart.draw(
        [row for _, _, rows in _rows(compared) for row in rows[:1]], page.with_suffix(".svg")
    )


def _runs(result: Result) -> int:
    return len(result.samples[KLAMM])


def _usual_runs(runs: int) -> str:
    source = f"medians of {runs} alternating runs" if runs > 1 else "those of one run"
    return f"Figures are {source}, unless a row says otherwise."


def _with_runs(result: Result, usual: int) -> str:
    runs = _runs(result)
    return result.label if runs == usual else f"{result.label} ({runs} run{'s' * (runs > 1)})"


def _rows(results: list[Result]):
    """For each work and mode: its figures, and its CPU time if that was taken."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for each in results:
        groups.setdefault((each.label, each.durability), []).append(each)
    for key, group in groups.items():
        cpu = next((each for each in group if each.unit.startswith(_CPU)), None)
        yield key, cpu, [each for each in group if each is not cpu]


def _table(heading: str, rows) -> str:
    names = heading.split(" | ")
    rule = "|".join(
        "---" if name in ("Work", "Unit", "Beside", "Result") else "--:" for name in names
    )
    return "\n".join([f"| {heading} |", f"|{rule}|", *(f"| {' | '.join(row)} |" for row in rows)])


def _ratio(result: Result | None, other: str = KAFKA) -> str:
    if result is None:
        return ""
    ratio = result.ratio(other)
    return f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.1f}" if ratio >= 2 else f"{ratio:.2f}"


def _pair(result: Result | None) -> str:
    return f"{number(result.median(KLAMM))} / {number(result.median(KAFKA))}" if result else ""


def _figures(results: list[Result]) -> dict:
    """By work and unit, then by mode: a figure, and the CPU time beside a work's first."""
    found = {}
    for (label, durability), cpu, rows in _rows(results):
        for row in rows:
            found.setdefault((label, row.unit), {})[durability] = (
                row,
                cpu if row is rows[0] else None,
            )
    return found


def _cells(row: Result | None = None, cpu: Result | None = None) -> list[str]:
    return [_pair(row), _ratio(row), _ratio(cpu)]


def _writes(results: list[Result]) -> str:
    return _table(
        "Work | Unit | Neither syncs | Ratio | CPU | Both sync | Ratio | CPU | Defaults",
        (
            [
                *names,
                *_cells(*modes.get(NO_SYNC, ())),
                *_cells(*modes.get(SYNC, ())),
                _cells(*modes.get(DEFAULTS, ()))[1],
            ]
            for names, modes in _figures(results).items()
        ),
    )


def _reads(results: list[Result]) -> str:
    rows = ([*names, *_cells(*modes[ANY])] for names, modes in _figures(results).items())
    return _table("Work | Unit | Klamm / Kafka | Ratio | CPU", rows)


def _others(results: list[Result]) -> str:
    rows = (
        [
            each.label + (", synced" if each.durability == SYNC else ""),
            other,
            f"{number(each.median(KLAMM))} / {number(each.median(other))}",
            _ratio(each, other),
        ]
        for each in results
        for other in sorted(each.others)
    )
    return _table("Work | Beside | Requests/s | Ratio", rows)


def _alone(results: list[Result]) -> str:
    rows = (
        [label, "; ".join(f"{number(each.median(KLAMM))} {each.unit}" for each in group)]
        for label, group in itertools.groupby(results, lambda each: each.label)
    )
    return _table("Work | Result", rows)
