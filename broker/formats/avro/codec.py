"""Avro's binary encoding, which fastavro reads and writes."""

from contextvars import ContextVar
from io import BytesIO
from itertools import count
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS
from fastavro.schema import SchemaParseException

from ..errors import DataError
from ..limits import CpuBudget
from .types import Type
from .values import from_json, to_json

# Five bytes can say that an array has millions of nulls. So a schema with values that take no bytes
# is read with marks in it: nulls of a logical type of ours, for which fastavro calls us back.
_MARK = {"type": "null", "logicalType": "klamm-mark"}
_BUDGET = ContextVar[CpuBudget]("budget")
LOGICAL_READERS["null-klamm-mark"] = lambda *_: _BUDGET.get().spend()

# fastavro takes a negative index to count from the end. So an enum is read as its index, which
# `to_json` checks, and a mark that looks ahead comes before each union. Where the union is not a
# field, a record of ours holds the two.
_BEFORE_INDEX = {"type": "null", "logicalType": "klamm-before-index"}
_SOURCE = ContextVar[tuple[bytes, BytesIO]]("source")


def _check_index(*_: object) -> None:
    payload, source = _SOURCE.get()
    if payload[source.tell()] & 1:  # The sign of a zigzag number.
        raise IndexError("the index of a union's branch is negative")


LOGICAL_READERS["null-klamm-before-index"] = _check_index
LOGICAL_READERS["record-klamm-union"] = lambda record, *_: record["union"]


class AvroCodec:
    def __init__(self, root: Type) -> None:
        self._root = root
        is_metered = any(
            _takes_no_bytes(child, type) for type in root.reachable() for child in type.children
        )
        try:
            self._for_writing = fastavro.parse_schema(_Layout(reads=False).of(root))
            self._for_reading = fastavro.parse_schema(_Layout(True, is_metered).of(root))
        except SchemaParseException as error:
            raise DataError(f"Values of this schema cannot be read or written: {error}") from None

    def encode(self, value: Any) -> bytes:
        output = BytesIO()
        fastavro.schemaless_writer(output, self._for_writing, from_json(self._root, value))
        return output.getvalue()

    def decode(self, payload: bytes) -> Any:
        source = BytesIO(payload)
        reading = _SOURCE.set((payload, source))
        _BUDGET.set(budget := CpuBudget(DataError, "Decoding the payload"))
        try:
            raw = fastavro.schemaless_reader(
                source, self._for_reading, None, return_named_type=True
            )
        except DataError:
            raise
        except (EOFError, ValueError, LookupError, OverflowError) as error:
            raise DataError(f"The payload is not Avro of this schema: {error!r}") from None
        finally:
            _SOURCE.reset(reading)
        if left := len(payload) - source.tell():
            raise DataError(f"The payload has {left} bytes more than its schema describes")
        return to_json(self._root, raw, budget)


def _takes_no_bytes(type: Type, parent: Type) -> bool:
    is_empty = type.kind in ("null", "record", "fixed") and not type.fields and not type.size
    return is_empty and parent.kind != "union"


class _Layout:
    """The schema with only what decides the bytes: no logical types, defaults or aliases."""

    def __init__(self, reads: bool, metered: bool = False) -> None:
        self._reads = reads
        self._metered = metered
        self._defined: set[str] = set()
        self._numbers = count()

    def of(self, type: Type) -> Any:
        if type.name in self._defined:
            return type.name
        if type.name:
            self._defined.add(type.name)
        named = {"type": type.kind, "name": type.name, "namespace": ""}
        match type.kind:
            case "record":
                fields = [each for n, f in type.fields.items() for each in self._fields(n, f.type)]
                if self._metered:
                    fields.append({"name": "-", "type": _MARK})
                return named | {"fields": fields}
            case "enum" if self._reads:
                return named | {"type": "record", "fields": [{"name": "index", "type": "long"}]}
            case "enum":
                return named | {"symbols": type.symbols}
            case "fixed":
                return named | {"size": type.size}
            case "array" if self._metered and type.members[0].kind == "null":
                return {"type": "array", "items": _MARK}
            case "array":
                return {"type": "array", "items": self.of(type.members[0])}
            case "map":
                return {"type": "map", "values": self.of(type.members[0])}
            case "union" if self._reads:
                own = {"type": "record", "name": f"union-{next(self._numbers)}", "namespace": ""}
                return own | {"logicalType": "klamm-union", "fields": self._fields("union", type)}
            case "union":
                return [self.of(branch) for branch in type.members]
        return type.kind

    def _fields(self, name: str, type: Type) -> list[Any]:
        if type.kind != "union" or not self._reads:
            return [{"name": name, "type": self.of(type)}]
        branches = [self.of(branch) for branch in type.members]
        return [{"name": f"-{name}", "type": _BEFORE_INDEX}, {"name": name, "type": branches}]
