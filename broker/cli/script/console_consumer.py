"""kafka-console-consumer."""

import math
import os
import signal
import sys
from collections.abc import Callable

import click
import trio

from ....protocol.records import Record
from ...client.client import ClusterClient
from ...client.member import GroupMember
from ...client.offsets import EARLIEST, LATEST, Position, resolve
from ...client.reader import Reader
from ...client.topics import auto_create
from ..connecting import pairs
from ..output import printable, write
from .common import Script, connected, flags, is_true, refuse_others, topics_matching

_FIELDS = ("timestamp", "partition", "offset", "headers", "key", "value")
_DEFAULTS = {
    "key.separator": "\t",
    "line.separator": "\n",
    "headers.separator": ",",
    "null.literal": "null",
}
_DESERIALIZERS = ("key.deserializer", "value.deserializer")
_AS_TEXT = "org.apache.kafka.common.serialization.StringDeserializer"
_FORMATTERS = (
    "kafka.tools.DefaultMessageFormatter",
    "org.apache.kafka.tools.consumer.DefaultMessageFormatter",
)


@click.command("kafka-console-consumer", cls=Script)
@click.option("--topic")
@click.option("--include", "--whitelist", "pattern", help="The topics that match at the start.")
@click.option("--group")
@click.option("--partition", type=click.IntRange(0))
@click.option("--offset", help="With --partition: earliest, latest or a number.")
@click.option("--max-messages", type=click.IntRange(-1), default=-1)
@click.option("--timeout-ms", type=click.IntRange(0))
@click.option("--isolation-level", type=click.Choice(["read_committed", "read_uncommitted"]))
@click.option("--property", "--formatter-property", "printing", multiple=True, callback=pairs)
@click.option("--formatter", type=click.Choice(_FORMATTERS), expose_value=False)
@click.option("--key-deserializer", type=click.Choice([_AS_TEXT]), expose_value=False)
@click.option("--value-deserializer", type=click.Choice([_AS_TEXT]), expose_value=False)
@flags("from-beginning")
@connected("consumer")
async def kafka_console_consumer(
    client: ClusterClient,
    properties: dict[str, str],
    topic: str | None,
    pattern: str | None,
    group: str | None,
    partition: int | None,
    offset: str | None,
    max_messages: int,
    timeout_ms: int | None,
    isolation_level: str | None,
    printing: list[tuple[str, str]],
    from_beginning: bool,
) -> None:
    """Print records until it is interrupted. In a group, it commits what it has printed."""
    group = group or properties.get("group.id")
    if (topic is None) == (pattern is None):
        raise click.UsageError("Give one of --topic and --include.")
    if (offset and partition is None) or (partition is not None and (group or pattern)):
        raise click.UsageError("--offset needs --partition, which needs --topic and no group.")
    render = _renderer(dict(printing))
    if offset and offset not in ("earliest", "latest"):
        position = Position(offset=click.IntRange(0)(offset))
    else:
        is_early = from_beginning or "earliest" in (offset, properties.get("auto.offset.reset"))
        position = Position(EARLIEST if is_early else LATEST)
    committed = (isolation_level or properties.get("isolation.level")) == "read_committed"
    if topic is not None:
        await auto_create(client, topic)
    topics = [topic] if topic is not None else await topics_matching(client, pattern, False)
    if not topics:
        raise click.ClickException(f"No topic matches {pattern!r}.")
    commits = is_true(properties, "enable.auto.commit", True)
    member = GroupMember(client, group, topics, commits) if group else None
    most, count = sys.maxsize if max_messages < 0 else max_messages, 0
    patience = math.inf if timeout_ms is None else timeout_ms / 1000
    enough = trio.CancelScope(deadline=trio.current_time() + (patience if most else 0))

    async def read(name: str, starts: dict[int, int | None]) -> None:
        def deliver(index: int, records: list[Record]) -> None:
            nonlocal count
            if records := records[: most - count]:
                write(b"".join(render(index, record) for record in records))
                count += len(records)
                if member:
                    member.done(name, index, records[-1].offset + 1)
            enough.deadline = trio.current_time() + patience if count < most else -math.inf

        offsets = await resolve(client, name, starts, position, committed=committed)
        offsets |= {index: start for index, start in starts.items() if start is not None}
        if member:
            for index, start in offsets.items():
                member.done(name, index, start)
        reader = Reader(client, name, offsets, None, committed, deliver)
        await (reader.run() if member or partition is not None else reader.run_on_whole_topic())

    async def stop_on_signal() -> None:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            await anext(signals)
        enough.cancel()

    with enough:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(stop_on_signal)
            if member:
                await member.run(read)
            for name in topics:
                indexes = await client.partitions(name, [] if partition is None else [partition])
                nursery.start_soon(read, name, dict.fromkeys(indexes))
    if member:
        await member.leave()
    click.echo(f"Processed a total of {count} messages", err=True)


def _renderer(properties: dict[str, str]) -> Callable[[int, Record], bytes]:
    as_text = [key for key in _DESERIALIZERS if properties.get(key) == _AS_TEXT]
    refuse_others(properties, [*_DEFAULTS, *as_text, *(f"print.{name}" for name in _FIELDS)])
    texts = {key: os.fsencode(text) for key, text in (_DEFAULTS | properties).items()}
    shown = [name for name in _FIELDS if is_true(properties, f"print.{name}", name == "value")]
    on_terminal = sys.stdout.isatty()

    def text(data: bytes | None) -> bytes:
        if data is None:
            return texts["null.literal"]
        return printable(data.decode(errors="backslashreplace")).encode() if on_terminal else data

    def render(index: int, record: Record) -> bytes:
        headers = (text(name.encode()) + b":" + text(value) for name, value in record.headers)
        clock = b"LogAppendTime" if record.has_append_time else b"CreateTime"
        fields = {
            "timestamp": b"%s:%d" % (clock, record.timestamp),
            "partition": b"Partition:%d" % index,
            "offset": b"Offset:%d" % record.offset,
            "headers": texts["headers.separator"].join(headers) or b"NO_HEADERS",
            "key": text(record.key),
            "value": text(record.value),
        }
        return texts["key.separator"].join(fields[name] for name in shown) + texts["line.separator"]

    return render
