"""Parsing and comparing the versions of a subject. It runs in a thread, apart from the state."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from time import thread_time

from ...formats import Schema, SchemaError
from ...formats.recent import parse_once
from .contracts import property_of
from .errors import Code, RegistryError
from .records import Config, Place, Version

#: Whether the new schema must read old data, and whether old schemas must read new data.
LEVELS = {
    "NONE": (False, False),
    "BACKWARD": (True, False),
    "BACKWARD_TRANSITIVE": (True, False),
    "FORWARD": (False, True),
    "FORWARD_TRANSITIVE": (False, True),
    "FULL": (True, True),
    "FULL_TRANSITIVE": (True, True),
}

_MOST_SECONDS = 10
_DEEPEST_REFERENCES = 100


@contextmanager
def schema_faults() -> Iterator[None]:
    try:
        yield
    except SchemaError as error:
        raise RegistryError(Code.INVALID_SCHEMA, f"Invalid schema: {error}") from None


class Checker:
    """For one call. Raises SchemaError. `reached` holds all that references lead to."""

    def __init__(self, reached: Mapping[Place, Version]) -> None:
        self._reached = reached
        self._targets: dict[Place, Schema] = {}
        self._end = thread_time() + _MOST_SECONDS

    def parse(self, version: Version, strict: bool = False, depth: int = 0) -> Schema:
        if thread_time() > self._end:
            raise RegistryError(Code.TIMED_OUT, f"The checks take more than {_MOST_SECONDS} s.")
        if depth > _DEEPEST_REFERENCES:
            raise SchemaError(f"References are more than {_DEEPEST_REFERENCES} deep, or circular")
        references = {}
        for reference, place in zip(version.references or (), version.targets(), strict=True):
            if place not in self._reached:
                raise SchemaError(f"The reference to version {place[1]} of {place[0]!r} is broken")
            if place not in self._targets:
                self._targets[place] = self.parse(self._reached[place], depth=depth + 1)
            references[reference.name] = self._targets[place]
        return parse_once(version.schema_type, version.schema, references, strict)

    def has_text(self, stored: Version, draft: Version) -> bool:
        """Whether it is the schema of a draft, whose text is canonical."""
        if stored.schema_type != draft.schema_type:
            return False
        # Another registry has its own canonical text, and may have let in what is no schema.
        with suppress(SchemaError):
            if stored.references == draft.references:
                return draft.schema == stored.schema or draft.schema == self.parse(stored).text
            if not draft.references:  # Avro's generated classes spell out what was a reference.
                return draft.schema == self.parse(stored).formatted("resolved")
        return False

    def has_reordered_text(self, stored: Version, draft: Version) -> bool:
        """Karapace stores a JSON Schema with its keys sorted, however clients send it."""
        alike = (stored.schema_type, stored.references) == (draft.schema_type, draft.references)
        with suppress(SchemaError):
            if stored.foreign and alike and draft.schema_type == "JSON":
                return self.parse(stored).normalized == self.parse(draft).normalized
        return False

    def incompatibilities(
        self, draft: Version, earlier: Sequence[Version], config: Config
    ) -> list[str]:
        """With the newest of the earlier versions that it does not fit."""
        level = config.compatibility_level or ""
        backward, forward = LEVELS.get(level, LEVELS["FULL"])
        if not (backward or forward):
            return []
        lenient = config.compatibility_policy == "LENIENT"
        if key := config.compatibility_group:
            group = property_of(draft.metadata, key)
            earlier = [each for each in earlier if property_of(each.metadata, key) == group]
        for version in reversed(earlier if level.endswith("TRANSITIVE") else earlier[-1:]):
            new = self.parse(draft)
            try:
                old = self.parse(version)
            except SchemaError as error:
                raise SchemaError(f"Version {version.version} cannot be read: {error}") from None
            found = new.incompatibilities(old, lenient=lenient) if backward else []
            if forward:
                found += old.incompatibilities(new, reader_is_new=False, lenient=lenient)
            if found:
                against = f"{{oldSchemaVersion: {version.version}}}"
                return [*found, against, f"{{compatibility: '{level}'}}"]
        return []
