"""The deliberate differences. The table in the docs is the list; here is how rows show in replies.

Nothing else excuses a difference, and an excuse for a row that the table lacks fails on import.
"""

import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from .comparison import ABSENT, Difference

PAGE = Path(__file__).parents[2] / "docs" / "differences.md"


def _subjects() -> list[str]:
    table = PAGE.read_text().partition("| Subject | Kafka | Klamm |")[2].partition("\n\n")[0]
    return [row.split("|")[1].strip() for row in table.splitlines()[2:]]


SUBJECTS = _subjects()
#: The settings that a row names, and that row.
SETTINGS = {name: row for row in SUBJECTS for name in re.findall(r"`([a-z.]+)`", row)}


class Excuse(msgspec.Struct):
    subject: str
    paths: re.Pattern
    applies: Callable[[Difference], object]
    like_kafka: bool
    parts_ways: bool


_EXCUSES: list[Excuse] = []


def excuse(subject: str, paths: str, *, like_kafka: bool = True, parts_ways: bool = False):
    """Declares where the row whose subject starts so may show. `paths` is a regular expression.

    `like_kafka=False` is for a row that `--like-kafka` takes away. With `parts_ways`, the brokers
    hold different states afterwards, so the case ends there.
    """
    rows = [row for row in SUBJECTS if row.startswith(subject)]
    if len(rows) != 1:
        raise LookupError(f"{PAGE} has {len(rows)} rows on {subject!r}, which {__file__} excuses")

    def declare(applies):
        _EXCUSES.append(Excuse(rows[0], re.compile(paths), applies, like_kafka, parts_ways))
        return applies

    return declare


def excuse_for(difference: Difference, like_kafka: bool) -> Excuse | None:
    for each in _EXCUSES:
        in_force = each.like_kafka or not like_kafka
        if in_force and each.paths.fullmatch(difference.path) and each.applies(difference):
            return each
    return None


def _unserved(*keys: int):
    return lambda d: d.klamm is ABSENT and d.kafka["api_key"] in keys


excuse("Cluster metadata", "ApiVersions.api_keys")(_unserved(4, 5, 6, 7, 55, 56, 80, 81, 94))
excuse("Delegation tokens", "ApiVersions.api_keys")(_unserved(38, 39, 40, 41))
excuse("Tiered storage", "ApiVersions.api_keys")(_unserved(88, 89, 93))
