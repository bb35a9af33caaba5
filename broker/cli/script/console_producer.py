"""kafka-console-producer."""

import os
import sys
from io import BufferedReader
from typing import cast

import click

from ....protocol.records import Codec, Record
from ...client.client import ClusterClient
from ...client.topics import auto_create
from ...client.writer import IdempotentWriter
from ..connecting import pairs, with_options
from ..records.input import Parser, write_input
from .common import Script, connected, is_true, refuse_others

_DEFAULTS = {
    "key.separator": "\t",
    "headers.delimiter": "\t",
    "headers.separator": ",",
    "headers.key.separator": ":",
}
_PROPERTIES = (*_DEFAULTS, "parse.key", "parse.headers", "ignore.error", "null.marker")
# They only tune Java's producer. This one always waits for all replicas.
_TUNING = (
    "request-required-acks batch-size message-send-max-retries "
    "request-timeout-ms max-block-ms timeout"
)


@click.command("kafka-console-producer", cls=Script)
@click.option("--topic", required=True)
@click.option("--property", "--reader-property", "reading", multiple=True, callback=pairs)
@click.option(
    "--compression-codec",
    "codec",
    type=click.Choice(Codec, case_sensitive=False),
    is_flag=False,
    flag_value="gzip",
)
@click.option("--sync", is_flag=True, expose_value=False)
@with_options(*(click.option(f"--{name}", expose_value=False) for name in _TUNING.split()))
@connected("producer")
async def kafka_console_producer(
    client: ClusterClient,
    properties: dict[str, str],
    topic: str,
    reading: list[tuple[str, str]],
    codec: Codec | None,
) -> None:
    """Write a record for each line of standard input."""
    parse = _parser(dict(reading))
    if codec is None:
        codec = click.Choice(Codec, False)(properties.get("compression.type", "none"))
    await auto_create(client, topic)
    writer = IdempotentWriter(client, topic, codec, None)
    await writer.start()
    await write_input(writer, cast(BufferedReader, sys.stdin.buffer), parse)


def _parser(properties: dict[str, str]) -> Parser:
    refuse_others(properties, _PROPERTIES)
    texts = {key: os.fsencode(text) for key, text in (_DEFAULTS | properties).items()}
    has_key, has_headers, is_lenient = (
        is_true(properties, key) for key in ("parse.key", "parse.headers", "ignore.error")
    )

    def or_null(data: bytes | None) -> bytes | None:
        return None if data == texts.get("null.marker") else data

    def split(data: bytes, separator: str) -> tuple[bytes | None, bytes]:
        before, found, after = data.partition(texts[separator])
        if found:
            return before, after
        if is_lenient:
            return None, data
        raise ValueError(f"it has no {separator} {os.fsdecode(texts[separator])!r}")

    def header(data: bytes) -> tuple[str, bytes | None]:
        name, value = split(data, "headers.key.separator")
        return (data.decode(), None) if name is None else (name.decode(), or_null(value))

    def parse(line: bytes) -> Record | None:
        if not line and (has_key or has_headers) and not is_lenient:
            return None
        listed, line = split(line, "headers.delimiter") if has_headers else (None, line)
        key, line = split(line, "key.separator") if has_key else (None, line)
        entries = listed.split(texts["headers.separator"]) if listed and or_null(listed) else []
        return Record(or_null(key), or_null(line), list(map(header, entries)))

    return parse
