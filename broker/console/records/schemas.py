"""Decodes the records that a visitor sees, and encodes those that a visitor sends."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ....protocol.records import Record
from ...client.reader import size_of
from ...coordinators.schemas.calls import CallingUser
from ...formats import DataError, SchemaError
from ...formats.catalog import Encoded, SubjectEncoder
from ...formats.framing import PARTS, Part, unframe
from ...host import Pool
from ...http.access import Visitor
from ...sandbox.schemas import catalog_of
from .side_process import LARGE_BYTES, SideProcess

# Someone who looks at records during an outage would rather see them undecoded than wait.
_PATIENCE_SECONDS = 1
_MOST_HEADERS_ON_THE_LOOP = 10_000


class Decoded(NamedTuple):
    #: With JSON in place of each key or value that was decoded.
    record: Record
    #: For each that names a schema: which, or why it is not decoded.
    notes: dict[Part, str]
    #: The JSON of those that were decoded.
    texts: dict[str, bytes]

    @property
    def is_whole(self) -> bool:
        return len(self.texts) == len(self.notes)


class RecordSchemas:
    """For one request about one topic. It knows the schemas that the visitor's ACLs allow."""

    def __init__(self, visitor: Visitor, topic: str, side_process: SideProcess) -> None:
        user = CallingUser(visitor.principal, visitor.client_host)
        self._catalog = catalog_of(visitor.broker, _PATIENCE_SECONDS, user)
        self._in_thread = partial(visitor.broker.host.workers.run, Pool.CPU)
        self._topic = topic
        self._side_process = side_process

    async def decode(self, records: list[Record]) -> dict[int, Decoded]:
        """By offset, those of one partition's records that name a schema."""
        # Only the first look through a record's many headers takes long.
        is_light = all(len(each.headers) <= _MOST_HEADERS_ON_THE_LOOP for each in records)
        named = _named(records) if is_light else await self._in_thread(partial(_named, records))
        if not named:
            return {}
        await self._catalog.load(self._topic, named)
        small = [each for each in named if size_of(each) <= LARGE_BYTES]
        found = await self._in_thread(
            lambda: {each.offset: _decode(self._encoded(each)) for each in small}
        )
        decoded = {}
        for record in named:
            notes, texts = found.get(record.offset) or await self._side_process.run(
                partial(_decode, self._encoded(record))
            )
            decoded[record.offset] = Decoded(replace(record, **texts), notes, texts)
        return decoded

    def _encoded(self, record: Record) -> dict[Part, Encoded]:
        find = partial(self._catalog.find, self._topic, record)
        return {part: encoded for part in PARTS if (encoded := find(part))}

    async def encoders(self) -> dict[Part, SubjectEncoder]:
        """Those of the topic's own subjects, for the form that sends a record."""
        found = {}
        for part in PARTS:
            with suppress(SchemaError):
                if encoder := await self._catalog.encoder(f"{self._topic}-{part}"):
                    found[part] = encoder
        return found

    async def encode(self, part: Part, text: bytes, message: str | None = None) -> bytes:
        """Raises ValueError."""
        subject = f"{self._topic}-{part}"
        if (encoder := await self._catalog.encoder(subject, None, message)) is None:
            raise ValueError(f"The schema registry has no subject {subject}.")
        run = self._in_thread if len(text) <= LARGE_BYTES else self._side_process.run
        return await run(partial(encoder.of_text, text))


def _named(records: list[Record]) -> list[Record]:
    """Those that name a schema. It looks at both parts of each."""
    return [
        each
        for each in records
        if (unframe(each.key, each.headers, "key"), unframe(each.value, each.headers, "value"))
        != (None, None)
    ]


def _decode(parts: Mapping[Part, Encoded]) -> tuple[dict[Part, str], dict[str, bytes]]:
    notes: dict[Part, str] = {}
    texts: dict[str, bytes] = {}
    for part, encoded in parts.items():
        try:
            texts[part], notes[part] = encoded.text(), f"schema {encoded.id}"
        except DataError as error:
            notes[part] = f"not decoded: {error}"
    return notes, texts
