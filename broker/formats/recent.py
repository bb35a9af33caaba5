"""The schemas that this process parsed lately. Threads that race here only parse twice."""

from . import parse
from .schema import Schema

_MOST_CHARACTERS_KEPT = 4_000_000


class _Recent(dict[tuple[object, ...], Schema]):
    characters = 0

    def parse(self, type: str, text: str, references: dict[str, Schema], strict: bool) -> Schema:
        named = tuple(references.items())
        if (schema := self.get((type, text, strict, named))) is None:
            schema = parse(type, text, references, strict=strict)
            self.characters += len(text)
            if self.characters > _MOST_CHARACTERS_KEPT:
                self.clear()
                self.characters = len(text)
            self[type, text, strict, named] = schema
            if strict:  # It is being registered: look-ups and the stored version will follow.
                self[type, text, False, named] = self[type, schema.text, False, named] = schema
        return schema


parse_once = _Recent().parse
