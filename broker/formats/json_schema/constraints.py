"""Compares the keywords of two nodes that hold no schema: bounds, patterns and lists of values."""

import math
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from ..json_text import brief
from ..schema import Incompatibility
from .nodes import SchemaNode

_UPPER = ("maxLength", "maximum", "exclusiveMaximum", "maxItems", "maxContains", "maxProperties")
_LOWER = ("minLength", "minimum", "exclusiveMinimum", "minItems", "minContains", "minProperties")


def tightened(reader: SchemaNode, writer: SchemaNode, path: str) -> Iterator[Incompatibility]:
    for keyword, demand in reader.keywords.items():
        before = writer.keywords.get(keyword)
        if change := _change(keyword, demand, before):
            name = re.sub("(?=[A-Z])", "_", keyword).upper()
            had = "none" if before is None else brief(before)
            reason = f"the <reader> {keyword} is {brief(demand)}, and the <writer> schema has {had}"
            yield Incompatibility(f"{name}_{change}", f"{path}/{keyword}", reason)
    if "integer" in reader.keywords and "integer" not in writer.keywords:
        reason = "the <reader> type is integer, and the <writer> type is number"
        yield Incompatibility("TYPE_NARROWED", path, reason)
    if "enum" in reader.keywords:
        read, written = (
            {_hashable(value): value for value in node.keywords["enum"]}
            for node in (reader, writer)
        )
        if lost := [value for key, value in written.items() if key not in read]:
            kind = "ENUM_ARRAY_NARROWED" if read.keys() < written.keys() else "ENUM_ARRAY_CHANGED"
            reason = f"the <reader> schema lacks the <writer> values {brief(lost)}"
            yield Incompatibility(kind, f"{path}/{reader.kind}", reason)
    for name, needed in reader.dependent_names.items():
        had_names = writer.dependent_names.get(name, set())
        if added := sorted(needed - had_names):
            change = "ADDED" if not had_names else "EXTENDED" if had_names < needed else "CHANGED"
            reason = f"only the <reader> schema requires {brief(added)} with this property"
            yield Incompatibility(
                f"DEPENDENCY_ARRAY_{change}", f"{path}/dependencies/{name}", reason
            )


def _change(keyword: str, demand: Any, before: Any) -> str | None:
    """How the keyword demands more than before, in Confluent's word for it."""
    if keyword == "uniqueItems":
        return "ADDED" if demand and not before else None
    # Confluent does not compare draft 4's exclusiveMinimum and exclusiveMaximum, which are flags.
    if keyword not in (*_UPPER, *_LOWER, "pattern", "multipleOf") or isinstance(demand, bool):
        return None
    if before is None or isinstance(before, bool):
        return "ADDED"
    if demand == before:
        return None
    if keyword in _UPPER:
        return "DECREASED" if demand < before else None
    if keyword in _LOWER:
        return "INCREASED" if demand > before else None
    if keyword == "pattern":
        return "CHANGED"
    if _divides(before, demand):
        return "EXPANDED"
    return None if _divides(demand, before) else "CHANGED"


def _divides(divisor: float, number: float) -> bool:
    if divisor == 0 or any(
        isinstance(n, float) and not math.isfinite(n) for n in (divisor, number)
    ):
        return False
    return Fraction(str(number)) % Fraction(str(divisor)) == 0


def _hashable(value: Any) -> Any:
    """Equal for equal JSON: 1 is 1.0, but is not true."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value
