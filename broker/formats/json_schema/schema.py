import json
from functools import cached_property
from typing import Any, Self

import msgspec

from .. import json_text
from ..errors import DataError, SchemaError
from ..limits import CpuBudget
from ..schema import Incompatibility, Schema
from .compatibility import Comparison
from .documents import draft_of, registry_of
from .nodes import NodeBuilder, SchemaNode


class JsonSchema(Schema):
    type = "JSON"

    def __init__(self, text: str, references: dict[str, Schema], *, strict: bool) -> None:
        self.references = references
        self._document = json_text.load(text)
        if not isinstance(self._document, dict | bool):
            raise SchemaError("A JSON Schema is an object, true or false")
        self._documents: dict[str, Any] = {
            name: reference._document
            for name, reference in references.items()
            if isinstance(reference, JsonSchema)
        }
        self._draft = draft_of(self._document)
        title = self._document.get("title") if isinstance(self._document, dict) else None
        self.name = title if isinstance(title, str) else None
        if strict:
            _ = self._root

    @cached_property
    def _root(self) -> SchemaNode:
        try:
            registry, uri = registry_of(self._document, self._documents, self._draft)
            return NodeBuilder(self._draft).build(registry.resolver(uri))
        except SchemaError:
            raise
        except (ValueError, TypeError, AttributeError) as error:  # from resolving a URI
            raise SchemaError(f"An $id or the name of a reference is not a URI: {error}") from None

    @cached_property
    def text(self) -> str:
        return json_text.dump(self._document)

    @cached_property
    def normalized(self) -> str:
        return json_text.dump(self._document, sort_keys=True)

    def _compare(self, writer: Self, budget: CpuBudget, lenient: bool) -> list[Incompatibility]:
        return Comparison(budget, lenient).of_roots(self._root, writer._root)

    def _encode(self, value: Any, message: str | None) -> bytes:
        from .validation import validate  # a registry that only registers never imports jsonschema

        payload = json_text.dump_value(value)
        validate(json.loads(payload), self._document, self._documents, self._draft)
        return payload

    def _decode(self, payload: bytes) -> Any:
        """Without validation: someone who reads a topic wants to see an invalid record too."""
        return json.loads(self._decode_text(payload))

    def _decode_text(self, payload: bytes) -> bytes:
        try:
            return msgspec.json.format(payload.decode(), indent=-1).encode()
        except (ValueError, msgspec.DecodeError) as error:
            raise DataError(f"The payload is not JSON: {error}") from None
