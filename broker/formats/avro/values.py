"""JSON values, to and from the values that fastavro reads and writes.

A union's value is plain. Where the branch matters, it can be named as in Avro's own JSON:
`{"long": 1}`. Bytes are a string with one character for each byte, as in a default.
"""

import math
import struct
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ..errors import DataError
from ..json_text import brief
from ..limits import CpuBudget
from . import logical
from .types import INTEGERS, NO_DEFAULT, Type

_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_KINDS = {
    type(None): ("null",),
    bool: ("boolean",),
    int: ("int", "long"),
    float: ("float", "double"),
    str: ("string",),
    bytes: ("bytes",),
    list: ("array",),
    dict: ("map",),
}


def to_json(type: Type, raw: Any, budget: CpuBudget) -> Any:
    budget.spend()
    match type.kind:
        case "record":
            return {name: to_json(f.type, raw[name], budget) for name, f in type.fields.items()}
        case "array":
            return [to_json(type.members[0], item, budget) for item in raw]
        case "map":
            return {key: to_json(type.members[0], item, budget) for key, item in raw.items()}
        case "enum":
            if not 0 <= (index := raw["index"]) < len(type.symbols):
                raise DataError(f"The payload is not Avro of this schema: no symbol is at {index}")
            return type.symbols[index]
        case "union" if isinstance(raw, tuple):
            return to_json(next(b for b in type.members if b.name == raw[0]), raw[1], budget)
        case "union":
            fitting = [b for b in type.members if b.kind in _KINDS[raw.__class__]]
            # fastavro does not say whether an int or a long was read, so that stays a number.
            return to_json(fitting[0] if len(fitting) == 1 else Type("double"), raw, budget)
    if type.properties:
        raw = logical.shown(type, raw)
    if isinstance(raw, float) and not math.isfinite(raw):
        return _NOT_FINITE[str(raw)]
    return raw.decode("latin-1") if isinstance(raw, bytes) else raw


class _Misfit(Exception):
    def __init__(self, path: str, reason: str) -> None:
        self.path = path
        self.reason = reason


def from_json(type: Type, value: Any) -> Any:
    try:
        return _Converter().convert(type, value, type.short_name or "value")
    except _Misfit as misfit:
        raise DataError(f"{misfit.path}: {misfit.reason}") from None


class _Converter:
    def __init__(self) -> None:
        self._budget = CpuBudget(DataError, "Encoding the value")

    def convert(self, type: Type, value: Any, path: str) -> Any:
        self._budget.spend()
        match type.kind, value:
            case "union", _:
                return self._union(type, value, path)
            case "record", Mapping():
                return self._record(type, value, path)
            case "array", list() | tuple():
                items = enumerate(value)
                return [self.convert(type.members[0], item, f"{path}[{n}]") for n, item in items]
            case "map", Mapping() if all(isinstance(key, str) for key in value):
                inner = type.members[0]
                return {key: self.convert(inner, value[key], f"{path}.{key}") for key in value}
        try:
            return _scalar(type, logical.underlying(type, value) if type.properties else value)
        except (ValueError, OverflowError) as error:
            wanted = type.properties.get("logicalType", type.label)
            detail = f": {error}" if str(error) else ""
            raise _Misfit(path, f"{brief(value)} is not a valid {wanted}{detail}") from None

    def _record(self, type: Type, value: Mapping[Any, Any], path: str) -> dict[str, Any]:
        for name in value:
            if name not in type.fields:
                raise _Misfit(path, f"its schema has no field {name!r}")
        converted = {}
        for name, field in type.fields.items():
            place = f"{path}.{name}"
            if name in value:
                converted[name] = self.convert(field.type, value[name], place)
            elif field.default is not NO_DEFAULT:
                converted[name] = self.convert(
                    field.type, _default(field.type, field.default), place
                )
            else:
                raise _Misfit(path, f"the field {name!r} is missing, and has no default")
        return converted

    def _union(self, type: Type, value: Any, path: str) -> tuple[str, Any]:
        # A float would round a number that another branch holds exactly.
        branches = sorted(type.members, key=lambda b: {"double": 1, "float": 2}.get(b.kind, 0))
        attempts = [(branch, value) for branch in branches]
        if isinstance(value, Mapping) and len(value) == 1:
            attempts += [(b, value[b.label]) for b in branches if b.label in value]
        misfits = []
        for branch, inner in attempts:
            try:
                return branch.label, self.convert(branch, inner, path)
            except _Misfit as misfit:
                if branch.kind != "null":
                    misfits.append(misfit)
        deepest = max(misfits, key=lambda misfit: len(misfit.path), default=None)
        if deepest and (len(misfits) == 1 or deepest.path != path):
            raise deepest
        labels = ", ".join(branch.label for branch in type.members)
        raise _Misfit(path, f"{brief(value)} fits none of {labels}")


def _default(type: Type, value: Any) -> Any:
    """A default is written as the underlying type, so that of a decimal is its bytes."""
    match type.kind, value:
        case "union", _ if type.members:
            return _default(type.members[0], value)
        case "bytes" | "fixed", str():
            return value.encode("latin-1", "replace")
        case "array", list():
            return [_default(type.members[0], item) for item in value]
        case "map", dict():
            return {key: _default(type.members[0], item) for key, item in value.items()}
        case "record", dict():
            return {n: _default(f.type, value[n]) for n, f in type.fields.items() if n in value}
        case "float" | "double", str() if value not in _NOT_FINITE.values():
            return float(value) if value.replace(".", "", 1).lstrip("-").isdecimal() else value
    return value


def _is_exactly_whole(number: float | Decimal) -> bool:
    """Such as the 1.0 that a spreadsheet writes. A larger float may have been rounded."""
    return math.isfinite(number) and -(2**53) < number < 2**53 and number == int(number)


def _scalar(type: Type, value: Any) -> Any:
    match type.kind, value:
        case ("null", None) | ("boolean", bool()):
            return value
        case _, bool():
            pass
        case "string", str():
            value.encode()
            return value
        case "int" | "long", int() if int(value) in INTEGERS[type.kind]:
            return int(value)
        case "int" | "long", float() | Decimal() if _is_exactly_whole(value):
            return _scalar(type, int(value))
        case "float" | "double", int() | float() | Decimal() | "NaN" | "Infinity" | "-Infinity":
            if type.kind == "float":
                struct.pack("<f", float(value))  # raises if it is too large
            return float(value)
        case "enum", str():
            if value not in type.symbols:
                raise ValueError(f"its symbols are {brief(type.symbols)}")
            return value
        case "bytes" | "fixed", str() | bytes():
            raw = value.encode("latin-1") if isinstance(value, str) else value
            if type.kind == "fixed" and len(raw) != type.size:
                raise ValueError(f"it must have {type.size} bytes")
            return raw
    raise ValueError
