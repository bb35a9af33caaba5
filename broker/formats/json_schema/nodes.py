"""A schema as Confluent compares it: each node makes one kind of demand.

`{"type": "string", "enum": ["a"]}` is two nodes, under an allOf that its text does not have.
"""

from dataclasses import dataclass, field
from typing import Any

from referencing.exceptions import Unresolvable

from ..errors import SchemaError
from ..json_text import brief
from ..limits import CpuBudget
from .documents import DRAFTS
from .patterns import compiled

COMBINED = ("allOf", "anyOf", "oneOf")
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_NUMBER = (int, float)
_SCHEMA = (dict, bool)
_JSON_NAMES = {dict: "an object", list: "an array", str: "a string", bool: "true or false"}

# The keywords that imply each type, with the JSON types of their values.
_KEYWORDS: dict[str, dict[str, tuple[type, ...]]] = {
    "array": {
        "items": (*_SCHEMA, list),
        **dict.fromkeys(["additionalItems", "contains"], _SCHEMA),
        **dict.fromkeys(["minItems", "maxItems"], _NUMBER),
        "uniqueItems": (bool,),
    },
    "object": {
        **dict.fromkeys(["properties", "patternProperties", "dependencies"], (dict,)),
        **dict.fromkeys(["additionalProperties", "propertyNames"], _SCHEMA),
        **dict.fromkeys(["minProperties", "maxProperties"], _NUMBER),
        "required": (list,),
    },
    "number": {
        **dict.fromkeys(["minimum", "maximum", "multipleOf"], _NUMBER),
        **dict.fromkeys(["exclusiveMinimum", "exclusiveMaximum"], (*_NUMBER, bool)),
    },
    "string": {
        **dict.fromkeys(["minLength", "maxLength"], _NUMBER),
        **dict.fromkeys(["pattern", "format"], (str,)),
    },
}
_MODERN_KEYWORDS = {
    "array": _KEYWORDS["array"]
    | {"prefixItems": (list,), "unevaluatedItems": _SCHEMA}
    | dict.fromkeys(["minContains", "maxContains"], _NUMBER),
    "object": _KEYWORDS["object"]
    | {"unevaluatedProperties": _SCHEMA, "dependentRequired": (dict,), "dependentSchemas": (dict,)},
    "number": _KEYWORDS["number"],
    "string": {key: types for key, types in _KEYWORDS["string"].items() if key != "format"},
}


@dataclass(eq=False, repr=False)
class SchemaNode:
    kind: str  # a type, one of COMBINED, or any, never, enum, const, not, if or $ref
    keywords: dict[str, Any] = field(default_factory=dict)
    members: list["SchemaNode"] = field(default_factory=list)  # of COMBINED, not and $ref
    has_default: bool = False
    is_connect_bytes: bool = False
    # An object's properties by name, or the leading items of an array by position.
    slots: dict[str, "SchemaNode"] = field(default_factory=dict)
    patterns: dict[str, "SchemaNode"] = field(default_factory=dict)
    additional: "SchemaNode | bool" = True  # what fits no slot and no pattern
    unevaluated: "SchemaNode | None" = None
    items: "SchemaNode | None" = None  # of an array whose items are all alike
    dependent_names: dict[str, set[str]] = field(default_factory=dict)
    dependent_schemas: dict[str, "SchemaNode"] = field(default_factory=dict)


class NodeBuilder:
    def __init__(self, draft: str) -> None:
        self._specification = DRAFTS[draft]
        self._is_modern = draft.startswith("draft/")
        self._keywords = _MODERN_KEYWORDS if self._is_modern else _KEYWORDS
        self._nodes: dict[int, SchemaNode] = {}  # by the id() of their JSON
        self._unresolved: list[tuple[SchemaNode, str, Any]] = []
        self._budget = CpuBudget(SchemaError, "Parsing the schema")

    def build(self, resolver: Any) -> SchemaNode:
        root = SchemaNode("$ref")
        self._unresolved.append((root, "#", resolver))
        # One by one, so that a long chain of definitions does not use up the stack.
        for node, reference, scope in self._unresolved:
            self._budget.check()
            try:
                found = scope.lookup(reference)
            except (Unresolvable, ValueError, TypeError, AttributeError):
                raise SchemaError(
                    f"The $ref {reference!r} is in neither the schema nor its references"
                ) from None
            node.members = [self._node(found.contents, found.resolver, entered=True)]
        return root

    def _node(self, schema: Any, resolver: Any, entered: bool = False) -> SchemaNode:
        self._budget.spend()
        if isinstance(schema, bool):
            return SchemaNode("any" if schema else "never")
        if not isinstance(schema, dict):
            raise SchemaError(f"{brief(schema)} is not a schema: use an object, true or false")
        if id(schema) not in self._nodes:
            if not entered and isinstance(schema.get("$id", schema.get("id")), str):
                resolver = resolver.in_subresource(self._specification.create_resource(schema))
            parts = self._parts(schema, resolver) or [SchemaNode("any")]
            node = parts[0] if len(parts) == 1 else SchemaNode("allOf", members=parts)
            node.has_default = "default" in schema
            node.is_connect_bytes = schema.get("connect.type") == "bytes"
            self._nodes[id(schema)] = node
        return self._nodes[id(schema)]

    def _parts(self, schema: dict[str, Any], resolver: Any) -> list[SchemaNode]:
        parts = []
        for key in ("$ref", "$dynamicRef", "$recursiveRef") if self._is_modern else ("$ref",):
            if key in schema:
                parts.append(SchemaNode("$ref"))
                self._unresolved.append((parts[-1], _checked(schema, key, (str,)), resolver))
        if parts and not self._is_modern:
            return parts  # up to draft 7, the keywords beside a $ref do not count
        if "enum" in schema:
            parts.append(SchemaNode("enum", {"enum": _checked(schema, "enum", (list,))}))
        if "const" in schema:
            parts.append(SchemaNode("const", {"enum": [schema["const"]]}))
        for key in COMBINED:
            if key in schema:
                distinct = {repr(each): each for each in _checked(schema, key, (list,))}
                parts.append(
                    SchemaNode(key, members=[self._node(s, resolver) for s in distinct.values()])
                )
        if "not" in schema:
            parts.append(SchemaNode("not", members=[self._node(schema["not"], resolver)]))
        declared = _checked(schema, "type", (str, list)) if "type" in schema else []
        names = [declared] if isinstance(declared, str) else declared
        typed = [self._typed(name, schema, resolver) for name in names]
        if typed:
            parts.append(
                typed[0] if isinstance(declared, str) else SchemaNode("anyOf", members=typed)
            )
        for name, keywords in self._keywords.items():
            if not keywords.keys().isdisjoint(schema) and all(node.kind != name for node in typed):
                parts.append(self._typed(name, schema, resolver))
        if conditions := [schema[key] for key in ("if", "then", "else") if key in schema]:
            parts.append(
                SchemaNode("if", members=[self._node(each, resolver) for each in conditions])
            )
        return parts

    def _typed(self, name: Any, schema: dict[str, Any], resolver: Any) -> SchemaNode:
        if name not in _TYPES:
            raise SchemaError(f"The type {brief(name)} is not one of {', '.join(_TYPES)}")
        kind = "number" if name == "integer" else name
        allowed = self._keywords.get(kind, {})
        keywords = {key: _checked(schema, key, allowed[key]) for key in schema if key in allowed}
        node = SchemaNode(kind, keywords)
        if name == "integer":
            keywords["integer"] = True
        elif "pattern" in keywords:
            self._check_pattern(keywords["pattern"])
        elif kind == "object":
            self._fill_object(node, resolver)
        elif kind == "array":
            self._fill_array(node, resolver)
        for key in ("contains", "propertyNames"):
            if key in keywords:
                self._node(keywords[key], resolver)  # checked, though never compared
        return node

    def _check_pattern(self, pattern: str) -> None:
        self._budget.check()
        compiled(pattern)

    def _fill_object(self, node: SchemaNode, resolver: Any) -> None:
        keywords = node.keywords
        _names(keywords.get("required", []), "required")
        for name, schema in keywords.get("properties", {}).items():
            node.slots[name] = self._node(schema, resolver)
        for pattern, schema in keywords.get("patternProperties", {}).items():
            self._check_pattern(pattern)
            node.patterns[pattern] = self._node(schema, resolver)
        for key in ("dependencies", "dependentRequired", "dependentSchemas"):
            for name, needed in keywords.get(key, {}).items():
                if not isinstance(needed, list):
                    node.dependent_schemas[name] = self._node(needed, resolver)
                elif needed:
                    node.dependent_names[name] = _names(needed, key)
        self._fill_rest(node, "additionalProperties", "unevaluatedProperties", resolver)

    def _fill_array(self, node: SchemaNode, resolver: Any) -> None:
        keywords = node.keywords
        items = keywords.get("items")
        leading = items if isinstance(items, list) else keywords.get("prefixItems", [])
        node.slots = {str(n): self._node(schema, resolver) for n, schema in enumerate(leading)}
        rest = "additionalItems"
        if items is not None and not isinstance(items, list):
            if self._is_modern and (leading or isinstance(items, bool)):
                rest = "items"
            else:
                node.items = self._node(items, resolver)
        if self._is_modern and "contains" in keywords:
            keywords.setdefault("minContains", 1)
        self._fill_rest(node, rest, "unevaluatedItems", resolver)

    def _fill_rest(
        self, node: SchemaNode, additional: str, unevaluated: str, resolver: Any
    ) -> None:
        rest = node.keywords.get(additional, True)
        node.additional = rest if isinstance(rest, bool) else self._node(rest, resolver)
        if unevaluated in node.keywords:
            node.unevaluated = self._node(node.keywords[unevaluated], resolver)


def _checked(schema: dict[str, Any], key: str, types: tuple[type, ...]) -> Any:
    value = schema[key]
    if type(value) not in types:
        wanted = " or ".join(dict.fromkeys(_JSON_NAMES.get(each, "a number") for each in types))
        raise SchemaError(f'"{key}" must be {wanted}, and not {brief(value)}')
    return value


def _names(names: list[Any], key: str) -> set[str]:
    if not all(isinstance(name, str) for name in names):
        raise SchemaError(f'"{key}" must list the names of properties, and not {brief(names)}')
    return set(names)
