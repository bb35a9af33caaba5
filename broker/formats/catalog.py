"""The schemas that records name, from any registry. All that shows or writes records uses it."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from functools import partial
from typing import Any, NamedTuple, Protocol

import msgspec

from .errors import DataError, SchemaError
from .framing import PARTS, Framed, Headers, Part, frame, unframe
from .limits import MAX_NESTING
from .recent import parse_once
from .schema import Schema

_MOST_KEPT = 10_000


class Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class Registered(msgspec.Struct, rename="camel"):
    """A schema as a registry's API gives it. Asked for by id, it has no subject or version."""

    schema: str
    schema_type: str = "AVRO"
    references: list[Reference] | None = None
    id: int = 0
    subject: str = ""
    version: int = 0


class SchemaSource(Protocol):
    """Both give None for what the registry lacks. A SchemaError leaves one record undecoded."""

    async def by_id(self, id: int | str, subject: str) -> Registered | None:
        """By id or GUID. The subject says in which context to look first."""

    async def version(
        self, subject: str, version: int | None = None, *, deleted: bool = False
    ) -> Registered | None:
        """By default the latest. `deleted` includes what is soft-deleted."""


class Content(Protocol):
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Headers: ...


class Encoded(NamedTuple):
    """A key or a value that names a schema. Its methods raise DataError."""

    framed: Framed
    schema: Schema | str  # or why it is not to be had

    @property
    def id(self) -> int | str:
        return self.framed.schema

    def value(self) -> Any:
        return self._schema().decode(self.framed.payload)

    def text(self) -> bytes:
        return self._schema().decode_text(self.framed.payload)

    def _schema(self) -> Schema:
        if isinstance(self.schema, str):
            raise DataError(self.schema)
        return self.schema


class SubjectEncoder(NamedTuple):
    """Writes under one version of a subject. Its methods raise DataError."""

    id: int
    schema: Schema
    message: str | None

    def of_value(self, value: Any) -> bytes:
        return frame(self.id, self.schema.encode(value, self.message))

    def of_text(self, text: bytes) -> bytes:
        return frame(self.id, self.schema.encode_text(text, self.message))


class Catalog:
    """`load` fetches what some records need, after which `find` does not wait."""

    def __init__(
        self, source: SchemaSource, in_thread: Callable[[Callable[[], Schema]], Awaitable[Schema]]
    ) -> None:
        self._source = source
        self._in_thread = in_thread
        self._by_id: dict[tuple[str, Part, int | str], Schema | str] = {}

    async def load(
        self, topic: str, records: Iterable[Content], parts: Collection[Part] = PARTS
    ) -> None:
        if len(self._by_id) > _MOST_KEPT:  # binary data can look like any number of ids
            self._by_id = {key: s for key, s in self._by_id.items() if not isinstance(s, str)}
        for record in records:
            for part in parts:
                framed = unframe(getattr(record, part), record.headers, part)
                if framed and (key := (topic, part, framed.schema)) not in self._by_id:
                    self._by_id[key] = await self._fetch(framed.schema, f"{topic}-{part}")

    def find(self, topic: str, record: Content, part: Part) -> Encoded | None:
        """None if that part of the record names no schema."""
        if framed := unframe(getattr(record, part), record.headers, part):
            schema = self._by_id.get((topic, part, framed.schema), _unknown(framed.schema))
            return Encoded(framed, schema)
        return None

    async def encoder(
        self, subject: str, version: int | None = None, message: str | None = None
    ) -> SubjectEncoder | None:
        """None if there is no such subject or version. Raises SchemaError."""
        if (found := await self._source.version(subject, version)) is None:
            return None
        return SubjectEncoder(found.id, await self._parsed(found, subject, {}), message)

    async def _fetch(self, id: int | str, subject: str) -> Schema | str:
        try:
            found = await self._source.by_id(id, subject)
            return _unknown(id) if found is None else await self._parsed(found, subject, {})
        except SchemaError as error:
            return f"The schema {id} cannot be used: {error}"

    async def _parsed(
        self, found: Registered, subject: str, met: dict[tuple[str, int], Schema], depth: int = 0
    ) -> Schema:
        if depth > MAX_NESTING:
            raise SchemaError(f"Its references are nested more than {MAX_NESTING} levels deep")
        references = {}
        for each in found.references or ():
            key = _in_context_of(found.subject or subject, each.subject), each.version
            if key not in met:
                if (target := await self._source.version(*key, deleted=True)) is None:
                    raise SchemaError(f"It refers to version {key[1]} of {key[0]}, which is gone")
                met[key] = await self._parsed(target, key[0], met, depth + 1)
            references[each.name] = met[key]
        work = partial(parse_once, found.schema_type, found.schema, references, False)
        return await self._in_thread(work)


def _unknown(id: int | str) -> str:
    return f"The registry has no schema {id}"


def _in_context_of(owner: str, subject: str) -> str:
    """A subject in a context is written :.context:subject. A reference keeps to its owner's."""
    if owner.startswith(":.") and not subject.startswith(":."):
        return f":.{owner[2:].partition(':')[0]}:{subject}"
    return subject
