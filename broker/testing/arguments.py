"""Tests are rarely type-checked, and a wrong argument would fail deep inside a broker."""

from types import UnionType


def check_types(expected: type | UnionType, /, **arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, expected):
            wanted = expected if isinstance(expected, UnionType) else expected.__name__
            raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}.")
