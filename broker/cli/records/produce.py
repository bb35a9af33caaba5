"""klamm produce."""

import os
import sys
from io import BufferedReader

import click

from ....protocol.records import Codec, Record
from ...client.client import ClusterClient
from ...client.json_lines import decode_record
from ...client.topics import auto_create
from ...client.writer import IdempotentWriter
from ..completion import complete_topic
from ..connecting import on_cluster, pairs
from ..registry.options import RegistryOptions, registry_options
from .input import Parser, write_input


@click.command()
@click.argument("topic", shell_complete=complete_topic)
@click.argument("file", type=click.File("rb"), default="-")
@click.option("-k", "--key", help="The key of every record.")
@click.option("-K", "--key-separator", metavar="TEXT", help="Each line is KEY, this, and VALUE.")
@click.option(
    "-H",
    "--header",
    "headers",
    multiple=True,
    callback=pairs,
    metavar="NAME=VALUE",
    help="A header for every record. May be repeated.",
)
@click.option("-p", "--partition", type=click.IntRange(0), help="[default: by key, else any]")
@click.option("-z", "--compression", type=click.Choice(Codec, case_sensitive=False), default="none")
@click.option("--whole", is_flag=True, help="All the input is one value, byte for byte.")
@click.option("--json", "as_json", is_flag=True, help="Lines are as `consume --json` prints them.")
@click.option("--create", is_flag=True, help="Let the broker create the topic if it is missing.")
@click.option("-s", "--subject", help="Values are JSON, to encode under this subject's schema.")
@click.option("--schema-version", type=click.IntRange(1), help="[default: the latest]")
@click.option("--message", metavar="NAME", help="Of a Protobuf schema. [default: the first]")
@click.option("--key-subject", metavar="SUBJECT", help="Keys are JSON, to encode likewise.")
@registry_options("Given without a subject, it stands for --subject TOPIC-value.")
@on_cluster
async def produce(
    client: ClusterClient,
    topic: str,
    file: BufferedReader,
    key: str | None,
    key_separator: str | None,
    headers: list[tuple[str, str]],
    partition: int | None,
    compression: Codec,
    whole: bool,
    as_json: bool,
    create: bool,
    subject: str | None,
    schema_version: int | None,
    message: str | None,
    key_subject: str | None,
    registry: RegistryOptions,
) -> None:
    """Write a record for each line of FILE, or of standard input."""
    if (key is not None or whole) + (key_separator is not None) + as_json > 1:
        raise click.UsageError(
            "--json and --key-separator go with no other of those, --key or --whole."
        )
    if key_separator == "":
        raise click.UsageError("--key-separator is empty.")
    parse = _parser(key, key_separator, headers, as_json)
    if subject is None and (
        schema_version or message or (registry.is_explicit and not key_subject)
    ):
        subject = f"{topic}-value"
    if subject is not None or key_subject is not None:
        from ..registry.records import encoding

        parse = await encoding(
            parse, registry.catalog(), subject, schema_version, message, key_subject
        )
    if create:
        await auto_create(client, topic)
    writer = IdempotentWriter(client, topic, compression, partition)
    await writer.start()
    await write_input(writer, file, parse, whole)
    if sys.stderr.isatty():
        click.echo(f"Records written to {topic}: {writer.written}", err=True)


def _parser(
    key: str | None, separator: str | None, given: list[tuple[str, str]], as_json: bool
) -> Parser:
    headers = [(name, os.fsencode(value)) for name, value in given]
    same_key = None if key is None else os.fsencode(key)
    between = os.fsencode(separator or "")

    def from_json(line: bytes) -> Record | None:
        if not line.strip():
            return None
        record = decode_record(line)
        record.headers = [*record.headers, *headers]
        return record

    def with_key(line: bytes) -> Record | None:
        own_key, found, value = line.partition(between)
        if found:
            return Record(own_key, value, headers)
        if line.strip():
            raise ValueError(f"it has no {separator!r} after its key")
        return None

    if as_json:
        return from_json
    return with_key if between else lambda line: Record(same_key, line, headers)
