"""What `consume` and `produce` do with a schema registry."""

import json
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import click
import trio
from msgspec.structs import replace

from ....protocol.records import Record
from ...client.client import CommandError
from ...formats import DataError
from ...formats.catalog import Catalog, SubjectEncoder
from ...formats.framing import PARTS, Part, unframe
from ..output import printable
from .options import RegistryOptions

_ASK_AGAIN_SECONDS = 5


class Decoding:
    """What cannot be decoded stays as it is, and standard error says why, once for each schema.

    Any binary data can look as if it named a schema. So a registry that only the environment names
    is used for keys or values only if it has the topic's subject for them.
    """

    def __init__(self, registry: RegistryOptions, topic: str) -> None:
        self._registry = registry
        self._topic = topic
        self._parts = set(PARTS if registry.is_explicit else ())
        self._ask_at = dict.fromkeys(PARTS, -math.inf)
        self._reported: set[tuple[Part, int | str]] = set()

    @cached_property
    def _catalog(self) -> Catalog:
        return self._registry.catalog()

    async def load(self, records: list[Record]) -> None:
        for part in PARTS:
            if (
                part not in self._parts
                and trio.current_time() >= self._ask_at[part]
                and any(unframe(getattr(each, part), each.headers, part) for each in records)
            ):
                await self._look_for_subject(part)
        if self._parts:
            await self._catalog.load(self._topic, records, self._parts)

    async def _look_for_subject(self, part: Part) -> None:
        try:
            if await self._registry.client().has_subject(f"{self._topic}-{part}"):
                self._parts.add(part)
            self._ask_at[part] = trio.current_time() + _ASK_AGAIN_SECONDS
        except (CommandError, OSError, ValueError) as error:
            self._ask_at = dict.fromkeys(PARTS, math.inf)
            click.echo(printable(f"SCHEMA_REGISTRY_URL is not used to decode. {error}"), err=True)

    def as_text(self, record: Record, with_key: bool) -> Record:
        key = self._text(record, "key") if with_key else None
        value = self._text(record, "value")
        return replace(record, key=key or record.key, value=value or record.value)

    def fields(self, record: Record) -> dict[str, Any]:
        """Those that `consume --json` adds."""
        texts = {f"decoded_{part}": self._text(record, part) for part in PARTS}
        return {name: json.loads(text) for name, text in texts.items() if text}

    def _text(self, record: Record, part: Part) -> bytes | None:
        if part not in self._parts:
            return None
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
) -> SubjectEncoder:
    if (encoder := await catalog.encoder(subject, version, message)) is None:
        missing = f"version {version} of {subject}" if version else f"subject {subject}"
        raise CommandError(f"The registry has no {missing}.")
    return encoder
