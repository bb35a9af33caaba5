"""Samples, their medians and ratios, as Markdown and as JSON."""

import os
import platform
import statistics

import msgspec
import psutil
from harness.brokers import KAFKA, KLAMM
from harness.java import KAFKA_VERSION

RUNS = 5

ANY = "any"
NO_SYNC = "no-sync"
SYNC = "sync"
DEFAULTS = "defaults"

_HEADINGS = {
    ANY: "Work that does not depend on syncing",
    NO_SYNC: "Neither syncs",
    SYNC: "Both sync before they answer",
    DEFAULTS: "Defaults: Klamm syncs and Kafka does not",
}


class Result(msgspec.Struct):
    case: str
    label: str
    durability: str
    unit: str
    more_is_better: bool | None
    samples: dict[str, list[float]] = {}

    def median(self, kind: str) -> float | None:
        return statistics.median(self.samples[kind]) if kind in self.samples else None

    @property
    def others(self) -> list[str]:
        """What Klamm was measured beside."""
        return [kind for kind in self.samples if kind != KLAMM]

    def ratio(self, other: str = KAFKA) -> float | None:
        """How many times better Klamm is."""
        ours, theirs = self.median(KLAMM), self.median(other)
        if not ours or not theirs or self.more_is_better is None:
            return None
        return ours / theirs if self.more_is_better else theirs / ours


def with_defaults(results: list[Result]) -> list[Result]:
    """Adds Klamm's syncing runs against Kafka's other ones."""
    compared = [each for each in results if each.ratio()]
    unsynced = {(each.label, each.unit): each for each in compared if each.durability == NO_SYNC}
    pairs = [(each, unsynced.get((each.label, each.unit))) for each in compared]
    return results + [
        msgspec.structs.replace(
            ours, durability=DEFAULTS, samples=ours.samples | {KAFKA: theirs.samples[KAFKA]}
        )
        for ours, theirs in pairs
        if ours.durability == SYNC and theirs
    ]


def machine() -> str:
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"Python {platform.python_version()}, Apache Kafka {KAFKA_VERSION}"
    )


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _cell(result: Result, kind: str) -> str:
    median = result.median(kind)
    if median is None:
        return ""
    samples = result.samples[kind]
    spread = f" ({number(min(samples))} to {number(max(samples))})" if len(samples) > 1 else ""
    return number(median) + spread


def as_markdown(results: list[Result]) -> str:
    results = with_defaults(results)
    lines = [f"{machine()}. Medians, with ranges. A ratio above 1 is in Klamm's favour."]
    for durability, heading in _HEADINGS.items():
        if rows := [result for result in results if result.durability == durability]:
            lines += ["", f"### {heading}", "", "| Work | Unit | Klamm | Beside | | Ratio |"]
            lines.append("|---|---|--:|---|--:|--:|")
        for row in rows:
            for other in row.others or [""]:
                ratio = f"{row.ratio(other):.2f}" if row.ratio(other) else ""
                cells = (row.label, row.unit, _cell(row, KLAMM), other, _cell(row, other), ratio)
                lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


class _File(msgspec.Struct):
    machine: str
    results: list[Result]


def as_json(results: list[Result]) -> str:
    return msgspec.json.format(msgspec.json.encode(_File(machine(), results)).decode(), indent=1)


def from_json(data: bytes) -> list[Result]:
    return msgspec.json.decode(data, type=_File).results
