"""Checks that the default of each field is a value of its type."""

from collections.abc import Iterable
from typing import Any

from ..errors import SchemaError
from ..json_text import brief
from ..limits import CpuBudget
from .types import INTEGERS, NO_DEFAULT, Type

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


def check_defaults(types: Iterable[Type]) -> None:
    budget = CpuBudget(SchemaError, "Checking the defaults")
    for record in types:
        for field in record.fields.values():
            if field.default is not NO_DEFAULT and not _fits(field.type, field.default, budget):
                wanted = " or ".join(each.label for each in _branches(field.type))
                raise SchemaError(
                    f"The default of {record.name}.{field.name}, {brief(field.default)}, "
                    f"is not a valid {wanted}"
                )


def _branches(type: Type) -> list[Type]:
    return type.members if type.kind == "union" else [type]


def _fits(type: Type, value: Any, budget: CpuBudget) -> bool:
    budget.spend()
    match type.kind, value:
        case "union", _:
            return any(_fits(branch, value, budget) for branch in type.members)
        case kind, bool():
            return kind == "boolean"
        case "int" | "long", int():
            return value in INTEGERS[type.kind]
        case "float" | "double", str():
            return value in _NOT_FINITE or value.replace(".", "", 1).removeprefix("-").isdecimal()
        case "array", list():
            return all(_fits(type.members[0], item, budget) for item in value)
        case "map", dict():
            return all(_fits(type.members[0], item, budget) for item in value.values())
        case "record", dict():
            fields = type.fields.values()
            return all(_fits(f.type, value.get(f.name, f.default), budget) for f in fields)
        case (
            ("null", None)
            | ("float" | "double", int() | float())
            | ("string" | "bytes" | "enum" | "fixed", str())
        ):
            return True
    return False
