"""An Avro schema as a graph of types, with every name resolved."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..errors import SchemaError
from ..json_text import brief
from ..limits import checked_name

PRIMITIVES = frozenset(["null", "boolean", "int", "long", "float", "double", "bytes", "string"])
INTEGERS = {"int": range(-(2**31), 2**31), "long": range(-(2**63), 2**63)}
NO_DEFAULT: Any = object()

_NAMED = ("record", "error", "enum", "fixed")
_TYPE_KEYS = {"type", "name", "namespace", "doc", "aliases"}
_TYPE_KEYS |= {"fields", "items", "values", "symbols", "size"}
_FIELD_KEYS = {"name", "type", "doc", "default", "order", "aliases"}
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_UNICODE_NAME = re.compile(r"[^\W\d]\w*")


@dataclass(eq=False, repr=False)
class Type:
    kind: str  # a primitive, or record, enum, fixed, array, map or union
    name: str = ""  # in full, and only of a record, an enum or a fixed
    doc: str | None = None
    aliases: list[str] = field(default_factory=list)
    properties: dict[str, Any] = field(default_factory=dict)
    fields: dict[str, "RecordField"] = field(default_factory=dict)
    is_error: bool = False  # a record that was declared with "error"
    members: list["Type"] = field(default_factory=list)  # branches, or the one type of items
    symbols: list[str] = field(default_factory=list)
    default_symbol: str | None = None
    size: int = 0

    @property
    def label(self) -> str:
        return self.name or self.kind

    @property
    def namespace(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def children(self) -> list["Type"]:
        return self.members or [each.type for each in self.fields.values()]

    def reachable(self) -> Iterator["Type"]:
        """This type and all that it is made of, once each."""
        seen, waiting = {self}, [self]
        while waiting:
            yield (type := waiting.pop())
            for child in type.children:
                if child not in seen:
                    seen.add(child)
                    waiting.append(child)


@dataclass(eq=False, repr=False)
class RecordField:
    name: str
    type: Type
    doc: str | None
    default: Any
    order: str
    aliases: list[str]
    properties: dict[str, Any]


class TypeBuilder:
    """Makes the types of one schema from its JSON."""

    def __init__(self, imported: dict[str, Type], strict: bool) -> None:
        self.defined: dict[str, Type] = {}
        self._imported = imported
        self._strict = strict
        self._awaited: dict[str, Type] = {}  # named before their definition

    def build(self, document: Any) -> Type:
        root = self._type(document, "")
        for name in self._awaited:
            raise SchemaError(f"The type {name!r} is neither defined nor in a reference")
        return root

    def _type(self, node: Any, namespace: str) -> Type:
        if isinstance(node, str):
            return Type(node) if node in PRIMITIVES else self._find(node, namespace)
        if isinstance(node, list):
            return self._union(node, namespace)
        if not isinstance(node, dict):
            raise SchemaError(f"{brief(node)} is not a type")
        kind = _required(node, "type", str)
        properties = {key: value for key, value in node.items() if key not in _TYPE_KEYS}
        if kind in PRIMITIVES:
            return Type(kind, properties=properties)
        if kind in ("array", "map"):
            inner = _required(node, "items" if kind == "array" else "values", object)
            return Type(kind, properties=properties, members=[self._type(inner, namespace)])
        if kind in _NAMED:
            return self._define(node, kind, namespace, properties)
        return self._find(kind, namespace)

    def _find(self, name: str, namespace: str) -> Type:
        full = _qualified(name, namespace)
        for candidate in (full, name):
            if found := self.defined.get(candidate) or self._imported.get(candidate):
                return found
        return self._awaited.setdefault(full, Type("", full))

    def _union(self, branches: list[Any], namespace: str) -> Type:
        members = [self._type(branch, namespace) for branch in branches]
        if any(member.kind == "union" for member in members):
            raise SchemaError(f"The union {brief(branches)} has a union directly inside it")
        _refuse_repeats([member.label for member in members], f"The union {brief(branches)}")
        return Type("union", members=members)

    def _define(
        self, node: dict[str, Any], kind: str, namespace: str, properties: dict[str, Any]
    ) -> Type:
        own_namespace = _optional_text(node, "namespace")
        name = _qualified(
            _required(node, "name", str), namespace if own_namespace is None else own_namespace
        )
        # Older registries did not check namespaces.
        for part in name.split(".")[0 if self._strict else -1 :]:
            self._check_name(part, name)
        if name in PRIMITIVES:
            raise SchemaError(f"A type may not be named {name!r}, as a primitive is")
        if name in self.defined:
            raise SchemaError(f"The type {name!r} is defined twice")
        type = self.defined[name] = self._awaited.pop(name, Type("", name))
        type.is_error = kind == "error"
        type.kind = "record" if type.is_error else kind
        type.doc = _optional_text(node, "doc")
        type.aliases = [_qualified(alias, type.namespace) for alias in _aliases(node)]
        type.properties = properties
        if kind == "enum":
            self._fill_enum(type, node)
        elif kind == "fixed":
            type.size = _required(node, "size", int)
            if isinstance(type.size, bool) or not 0 <= type.size < 2**31:
                raise SchemaError(f"The size of {name} cannot be {brief(type.size)}")
        else:
            fields = [self._field(each, type) for each in _required(node, "fields", list)]
            _refuse_repeats([each.name for each in fields], f"The record {name}")
            type.fields = {each.name: each for each in fields}
        return type

    def _fill_enum(self, type: Type, node: dict[str, Any]) -> None:
        type.symbols = _required(node, "symbols", list)
        for symbol in type.symbols:
            self._check_name(symbol, type.name)
        _refuse_repeats(type.symbols, f"The enum {type.name}")
        type.properties.pop("default", None)
        type.default_symbol = _optional_text(node, "default")
        if type.default_symbol not in (None, *type.symbols):
            raise SchemaError(f"The default of {type.name} is not one of its symbols")

    def _field(self, node: Any, record: Type) -> RecordField:
        if not isinstance(node, dict):
            raise SchemaError(f"{brief(node)} in the record {record.name} is not a field")
        name = _required(node, "name", str)
        self._check_name(name, record.name)
        order = str(node.get("order", "ascending")).lower()
        if order not in ("ascending", "descending", "ignore"):
            raise SchemaError(f"The order of {record.name}.{name} cannot be {order!r}")
        return RecordField(
            name,
            self._type(_required(node, "type", object), record.namespace),
            _optional_text(node, "doc"),
            node.get("default", NO_DEFAULT),
            order,
            _aliases(node),
            {key: value for key, value in node.items() if key not in _FIELD_KEYS},
        )

    def _check_name(self, name: Any, within: str) -> None:
        pattern = _NAME if self._strict else _UNICODE_NAME
        if not isinstance(name, str) or not pattern.fullmatch(name):
            raise SchemaError(
                f"{brief(name)} in {within} is not a name: use letters, digits and _, "
                "and do not start with a digit"
            )


def _qualified(name: str, namespace: str) -> str:
    is_full = "." in name or not namespace
    return checked_name(name.removeprefix(".") if is_full else f"{namespace}.{name}")


def _required(node: dict[str, Any], key: str, expected: type) -> Any:
    if key not in node:
        raise SchemaError(f'{brief(node)} has no "{key}"')
    if not isinstance(node[key], expected):
        wanted = {str: "a string", list: "an array", int: "an integer"}[expected]
        raise SchemaError(f'The "{key}" of {brief(node)} must be {wanted}')
    return node[key]


def _optional_text(node: dict[str, Any], key: str) -> str | None:
    value = node.get(key)
    return value if isinstance(value, str) else None


def _aliases(node: dict[str, Any]) -> list[str]:
    aliases = node.get("aliases", [])
    if not isinstance(aliases, list) or not all(isinstance(alias, str) for alias in aliases):
        raise SchemaError(f'The "aliases" of {brief(node)} must be an array of strings')
    return list(dict.fromkeys(aliases))


def _refuse_repeats(names: list[str], owner: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise SchemaError(f"{owner} has {name!r} twice")
        seen.add(name)
