"""Types as JSON again, with keys in the order in which Confluent's registry returns them."""

from collections.abc import Iterable
from typing import Any

from .types import NO_DEFAULT, RecordField, Type

_LOGICAL_FIRST = {"logicalType": 0, "precision": 1, "scale": 2}


class Printer:
    """Prints one schema. The types named in `known` are referred to, and not defined."""

    def __init__(self, known: Iterable[str] = (), *, normalize: bool = False) -> None:
        self._known = set(known)
        self._normalize = normalize

    def print(self, type: Type, namespace: str = "") -> Any:
        if type.name:
            return self._named(type, namespace)
        members = [self.print(member, namespace) for member in type.members]
        if type.kind == "union":
            return members
        node = {"type": type.kind}
        if members:
            node["items" if type.kind == "array" else "values"] = members[0]
        node |= self._properties(type.properties)
        return node if len(node) > 1 else type.kind

    def _named(self, type: Type, namespace: str) -> Any:
        if type.name in self._known:
            return type.short_name if type.namespace == namespace else type.name
        self._known.add(type.name)
        node: dict[str, Any] = {"type": "error" if type.is_error else type.kind}
        node["name"] = type.short_name
        if type.namespace != namespace:
            node["namespace"] = type.namespace
        node |= self._doc(type.doc)
        if type.kind == "record":
            node["fields"] = [self._field(each, type.namespace) for each in type.fields.values()]
        elif type.kind == "fixed":
            node["size"] = type.size
        else:
            node["symbols"] = type.symbols
            if type.default_symbol is not None:
                node["default"] = type.default_symbol
        aliases = [_relative(alias, type.namespace) for alias in type.aliases]
        return node | self._properties(type.properties) | self._aliases(aliases)

    def _field(self, field: RecordField, namespace: str) -> dict[str, Any]:
        node = {"name": field.name, "type": self.print(field.type, namespace)}
        node |= self._doc(field.doc)
        if field.default is not NO_DEFAULT:
            node["default"] = field.default
        if field.order != "ascending":
            node["order"] = field.order
        return node | self._aliases(field.aliases) | self._properties(field.properties)

    def _doc(self, doc: str | None) -> dict[str, Any]:
        return {} if doc is None or (self._normalize and not doc) else {"doc": doc}

    def _aliases(self, aliases: list[str]) -> dict[str, Any]:
        return {"aliases": sorted(aliases) if self._normalize else aliases} if aliases else {}

    def _properties(self, properties: dict[str, Any]) -> dict[str, Any]:
        if not self._normalize:
            return properties
        keys = sorted(properties, key=lambda key: (_LOGICAL_FIRST.get(key, 3), key))
        return {key: properties[key] for key in keys}


def _relative(name: str, namespace: str) -> str:
    own_namespace, _, short = name.rpartition(".")
    return short if own_namespace == namespace else f"{own_namespace}.{short}"
