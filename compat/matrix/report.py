"""The cells, as a Markdown table and as JUnit XML."""

import collections
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

PASSED = "passed"
FAILED = "failed"
UNSUPPORTED = "not supported by the client"
NOT_RUN = "not run"

_MARKS = {PASSED: "✓", UNSUPPORTED: "", NOT_RUN: "·"}


class Cell(NamedTuple):
    broker: str
    client: str
    scenario: str
    outcome: str
    reason: str = ""
    seconds: float = 0


def _grouped(cells: Iterable[Cell], field: str) -> dict[str, list[Cell]]:
    groups = collections.defaultdict(list)
    for cell in cells:
        groups[getattr(cell, field)].append(cell)
    return groups


def faults(cells: Sequence[Cell], on_trial: str) -> list[Cell]:
    """That broker's failures, less those that every other broker in the run shares."""
    others = [cell for cell in cells if cell.broker != on_trial]
    possible = {(cell.client, cell.scenario) for cell in others if cell.outcome == PASSED}
    return [
        cell
        for cell in cells
        if (cell.broker, cell.outcome) == (on_trial, FAILED)
        and (not others or (cell.client, cell.scenario) in possible)
    ]


def _one_line(text: str) -> str:
    """Brokers' words are in it, and XML has no way to write most control characters."""
    return re.sub(r"[\x00-\x1f]", " ", text)


def _mark(cells: Sequence[Cell]) -> str:
    """Of one client and scenario, on each broker."""
    failing = [cell.broker for cell in cells if cell.outcome == FAILED]
    if not failing:
        return _MARKS[cells[0].outcome]
    return "✗" if len(failing) == len(cells) else f"✗ {', '.join(failing)}"


def as_markdown(cells: Sequence[Cell]) -> str:
    rows = [["Scenario", *(" ".join(name.rsplit("-", 1)) for name in _grouped(cells, "client"))]]
    for scenario, row in _grouped(cells, "scenario").items():
        rows.append([scenario, *map(_mark, _grouped(row, "client").values())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    lines += ["", "✓ passed, ✗ failed, · not run, blank: the client lacks the feature", ""]
    for broker, own in _grouped(cells, "broker").items():
        counts = collections.Counter(cell.outcome for cell in own)
        outcomes = (PASSED, FAILED, UNSUPPORTED, NOT_RUN)
        lines.append(f"- {broker}: {', '.join(f'{counts[each]} {each}' for each in outcomes)}")
    if failed := [cell for cell in cells if cell.outcome == FAILED]:
        lines += ["", "Failures:", ""]
        lines += [f"- {c.broker}, {c.client}, {c.scenario}: {_one_line(c.reason)}" for c in failed]
    return "\n".join(lines)


def as_junit(cells: Sequence[Cell]) -> str:
    root = ElementTree.Element("testsuites")
    for broker, own in _grouped(cells, "broker").items():
        counts = collections.Counter(cell.outcome for cell in own)
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name=broker,
            tests=str(len(own)),
            failures=str(counts[FAILED]),
            skipped=str(counts[UNSUPPORTED] + counts[NOT_RUN]),
        )
        for cell in own:
            names = {"classname": cell.client, "name": cell.scenario}
            case = ElementTree.SubElement(suite, "testcase", names, time=f"{cell.seconds:.3f}")
            if cell.outcome != PASSED:
                tag = "failure" if cell.outcome == FAILED else "skipped"
                ElementTree.SubElement(case, tag, message=_one_line(cell.reason))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"
