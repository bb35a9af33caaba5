"""Kafka's value types: how each is read from text and written back."""

import re
from collections.abc import Callable
from enum import IntEnum
from typing import Any

INT_MAX = 2**31 - 1
LONG_MAX = 2**63 - 1

Check = Callable[[Any], None]
"""Raises ValueError, saying what is expected, for a value that is not allowed."""


class ConfigError(Exception):
    """A setting that cannot be used. The message is one line that names it."""


class ValueType(IntEnum):
    """The types, numbered as DescribeConfigs reports them."""

    BOOLEAN = 1
    STRING = 2
    INT = 3
    SHORT = 4
    LONG = 5
    DOUBLE = 6
    LIST = 7
    CLASS = 8
    PASSWORD = 9


_LARGEST = {ValueType.SHORT: 2**15 - 1, ValueType.INT: INT_MAX, ValueType.LONG: LONG_MAX}


def read_value(kind: ValueType, text: str) -> Any:
    """The value that `text` spells. Raises ValueError."""
    text = text.strip()
    if kind in _LARGEST:
        # int() alone would also take "1_000", which Kafka does not.
        if not re.fullmatch(r"[+-]?[0-9]{1,30}", text):
            raise ValueError("must be a whole number")
        if not -_LARGEST[kind] - 1 <= int(text) <= _LARGEST[kind]:
            raise ValueError(f"is outside the range of type {kind.name}")
        return int(text)
    if kind is ValueType.DOUBLE:
        if not re.fullmatch(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?", text):
            raise ValueError("must be a number")
        return float(text)
    if kind is ValueType.BOOLEAN:
        if text.lower() not in ("true", "false"):
            raise ValueError("must be true or false")
        return text.lower() == "true"
    if kind is ValueType.LIST:
        return split_list(text)
    return text


def split_list(text: str) -> tuple[str, ...]:
    """The distinct items of a comma-separated list, in order."""
    if not text.strip():
        return ()
    return tuple(dict.fromkeys(item.strip() for item in text.split(",")))


def write_value(value: object) -> str | None:
    """A value as Kafka prints it."""
    if value is None:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return ",".join(value)
    if isinstance(value, float):
        return repr(value).replace("e+", "E")
    return str(value)


def at_least(least: float) -> Check:
    def check(value: float) -> None:
        if value < least:
            raise ValueError(f"must be at least {least}")

    return check


def between(least: float, most: float) -> Check:
    def check(value: float) -> None:
        if not least <= value <= most:
            raise ValueError(f"must be from {least} to {most}")

    return check


def one_of(*choices: object) -> Check:
    def check(value: object) -> None:
        if value not in choices:
            raise ValueError(f"must be one of {', '.join(map(str, choices))}")

    return check


def each(check_item: Check) -> Check:
    def check(items: tuple[str, ...]) -> None:
        for item in items:
            check_item(item)

    return check


def matching(pattern: str, expected: str) -> Check:
    def check(value: str) -> None:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"must be {expected}")

    return check


POSITIVE = at_least(1)
NOT_NEGATIVE = at_least(0)
