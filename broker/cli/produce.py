"""klamm produce."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader

import click

from ...protocol.errors import KafkaError
from ...protocol.records import Codec, Record
from ..client.client import ClusterClient, Refusal
from ..client.topics import wait_until_known
from ..client.writer import Writer
from .completion import complete_topic
from .connecting import on_cluster, pairs
from .record_json import decode_record
from .registry.options import RegistryOptions, registry_options

#: Gives None for a line to skip.
Parser = Callable[[bytes], Record | None]

_READ_BYTES = 512 * 1024
# No broker takes a larger request by default.
_LARGEST_RECORD = 100 * 1024 * 1024
_PROGRESS_FROM_BYTES = 16 * 1024 * 1024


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
    parse: Parser = _parser(key, key_separator, headers, as_json)
    if subject is None and (
        schema_version or message or (registry.is_explicit and not key_subject)
    ):
        subject = f"{topic}-value"
    if subject is not None or key_subject is not None:
        from .registry.records import encoding

        parse = await encoding(
            parse, registry.catalog(), subject, schema_version, message, key_subject
        )
    if create:
        await client.metadata([topic], create=True)
        await wait_until_known(client, topic)
    writer = Writer(client, topic, compression, partition)
    await writer.start()
    if file.isatty():
        click.echo("Type a record on each line, and end with Ctrl-D.", err=True)
    try:
        with _progress(file) as advance:
            first_line = 1
            for values in _whole(file) if whole else _lines(file):
                await _write(writer, parse, values, first_line)
                first_line += len(values)
                advance()
    except (KafkaError, OSError, Refusal) as error:
        raise Refusal(f"{error} Records written so far: {writer.written}.") from error
    if sys.stderr.isatty():
        click.echo(f"Records written to {topic}: {writer.written}", err=True)


async def _write(writer: Writer, parse: Parser, lines: list[bytes], first_line: int) -> None:
    parsed: list[Record | None] = []
    try:
        parsed.extend(map(parse, lines))
    except ValueError as error:
        # So that the input can be resumed at the line that is named.
        await writer.write(list(filter(None, parsed)))
        reason = str(error).removesuffix(".")
        raise Refusal(f"Line {first_line + len(parsed)} is not a record: {reason}.") from error
    await writer.write(list(filter(None, parsed)))


def _parser(
    key: str | None, separator: str | None, given: list[tuple[str, str]], as_json: bool
) -> Callable[[bytes], Record]:
    headers = [(name, os.fsencode(value)) for name, value in given]
    same_key = None if key is None else os.fsencode(key)
    between = os.fsencode(separator or "")

    def from_json(line: bytes) -> Record:
        record = decode_record(line)
        record.headers = [*record.headers, *headers]
        return record

    def with_key(line: bytes) -> Record:
        own_key, found, value = line.partition(between)
        if not found:
            raise ValueError(f"it has no {separator!r} after its key")
        return Record(own_key, value, headers)

    if as_json:
        return from_json
    return with_key if between else lambda line: Record(same_key, line, headers)


def _whole(file: BufferedReader) -> Iterator[list[bytes]]:
    value = file.read(_LARGEST_RECORD + 1)
    _check_size(len(value))
    yield [value]


def _lines(file: BufferedReader) -> Iterator[list[bytes]]:
    """Those that have arrived, without their ends, so that a slow pipe is not held back."""
    begun = bytearray()
    while data := file.read1(_READ_BYTES):
        done, end, rest = data.rpartition(b"\n")
        if end:
            yield (bytes(begun) + done + end).replace(b"\r\n", b"\n").split(b"\n")[:-1]
            begun.clear()
        begun += rest
        _check_size(len(begun))
    if begun:
        yield [bytes(begun)]


def _check_size(size: int) -> None:
    if size > _LARGEST_RECORD:
        raise Refusal(f"A record is larger than {_LARGEST_RECORD >> 20} MiB.")


@contextmanager
def _progress(file: BufferedReader) -> Iterator[Callable[[], None]]:
    status = os.fstat(file.fileno()) if sys.stderr.isatty() else None
    if not status or not stat.S_ISREG(status.st_mode) or status.st_size < _PROGRESS_FROM_BYTES:
        yield lambda: None
        return
    with click.progressbar(length=status.st_size, file=sys.stderr) as bar:
        yield lambda: bar.update(file.tell() - bar.pos)
