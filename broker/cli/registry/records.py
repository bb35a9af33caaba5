"""What `consume` and `produce` do with a schema registry."""

import json
from collections.abc import Callable
from typing import Any

import click
from msgspec.structs import replace

from ....protocol.records import Record
from ...client.client import Refusal
from ...formats import DataError
from ...formats.catalog import Catalog, Encoder
from ...formats.framing import PARTS, Part
from ..output import printable


class Decoding:
    """What cannot be decoded stays as it is, and standard error says why, once for each schema."""

    def __init__(self, catalog: Catalog, topic: str) -> None:
        self._catalog = catalog
        self._topic = topic
        self._reported: set[tuple[Part, int | str]] = set()

    async def load(self, records: list[Record]) -> None:
        await self._catalog.load(self._topic, records)

    def as_text(self, record: Record, with_key: bool) -> Record:
        key = self._text(record, "key") if with_key else None
        value = self._text(record, "value")
        return replace(record, key=key or record.key, value=value or record.value)

    def fields(self, record: Record) -> dict[str, Any]:
        """Those that `consume --json` adds."""
        texts = {f"decoded_{part}": self._text(record, part) for part in PARTS}
        return {name: json.loads(text) for name, text in texts.items() if text}

    def _text(self, record: Record, part: Part) -> bytes | None:
        if (encoded := self._catalog.find(self._topic, record, part)) is None:
            return None
        try:
            return encoded.text()
        except DataError as error:
            if (part, encoded.id) not in self._reported and len(self._reported) < 10:
                self._reported.add((part, encoded.id))
                note = f"The {part} at offset {record.offset} is not decoded. {error}"
                click.echo(printable(note), err=True)
            return None


async def encoding(
    parse: Callable[[bytes], Record | None],
    catalog: Catalog,
    subject: str | None,
    version: int | None,
    message: str | None,
    key_subject: str | None,
) -> Callable[[bytes], Record | None]:
    """`parse`, for lines whose keys or values are JSON to encode."""
    of_keys = None if key_subject is None else await _encoder(catalog, key_subject, None, None)
    of_values = None if subject is None else await _encoder(catalog, subject, version, message)

    def encode(line: bytes) -> Record | None:
        record = parse(line) if line.strip() else None
        if record and of_keys and record.key is not None:
            record.key = of_keys.of_text(record.key)
        if record and of_values and record.value is not None:
            record.value = of_values.of_text(record.value)
        return record

    return encode


async def _encoder(
    catalog: Catalog, subject: str, version: int | None, message: str | None
) -> Encoder:
    if (encoder := await catalog.encoder(subject, version, message)) is None:
        missing = f"version {version} of {subject}" if version else f"subject {subject}"
        raise Refusal(f"The registry has no {missing}.")
    return encoder
