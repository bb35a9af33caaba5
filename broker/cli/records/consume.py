"""klamm consume."""

import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click
import trio

from ....protocol.records import Record
from ...client.client import ClusterClient
from ...client.json_lines import encode_record
from ...client.offsets import LATEST, Position, list_offsets, resolve
from ...client.reader import Reader
from ..completion import complete_topic
from ..connecting import PositionType, on_cluster
from ..output import printable, write
from ..registry.options import RegistryOptions, registry_options

if TYPE_CHECKING:
    from ..registry.records import Decoding

_EPOCH = datetime.fromtimestamp(0, UTC)
_YEAR_9999_MS = 253_370_764_800_000


@click.command()
@click.argument("topic", shell_complete=complete_topic)
@click.option("--from", "position", type=PositionType(), default="start", help=PositionType.HELP)
@click.option(
    "-p", "--partition", "indexes", type=click.IntRange(0), multiple=True, help="[default: all]"
)
@click.option("-f", "--follow", is_flag=True, help="Wait for more records at the end.")
@click.option("-n", "--count", type=click.IntRange(1), help="Stop after this many records.")
@click.option("-v", "--verbose", is_flag=True, help="Also place, time, key and headers.")
@click.option("--json", "as_json", is_flag=True, help="A line of JSON for each record, whole.")
@click.option("--raw", is_flag=True, help="The values byte for byte, with nothing between them.")
@click.option("--uncommitted", is_flag=True, help="Also records of open and aborted transactions.")
@registry_options("Show as JSON the keys and values whose schemas this registry has.")
@on_cluster
async def consume(
    client: ClusterClient,
    topic: str,
    position: Position,
    indexes: tuple[int, ...],
    follow: bool,
    count: int | None,
    verbose: bool,
    as_json: bool,
    raw: bool,
    uncommitted: bool,
    registry: RegistryOptions,
) -> None:
    """Print a topic's records, a line each, up to its present end. It joins no group."""
    if verbose + as_json + raw > 1:
        raise click.UsageError("Give only one of --verbose, --json and --raw.")
    if raw and registry.is_explicit:
        raise click.UsageError("--raw does not decode, so it does not go with --registry.")
    committed = not uncommitted
    wanted = await client.partitions(topic, indexes)
    starts = await resolve(client, topic, wanted, position, committed=committed)
    all_ends = await list_offsets(client, topic, wanted, LATEST)
    ends = await list_offsets(client, topic, wanted, LATEST, committed=committed)
    for index, end in ends.items():
        if end < all_ends[index]:
            click.echo(
                f"An open transaction holds back {topic}-{index} from offset {end}. "
                "--uncommitted reads past it.",
                err=True,
            )
    decoding = None
    if registry.url and not raw:
        from ..registry.records import Decoding

        decoding = Decoding(registry, topic)
    render = _renderer(topic, verbose, as_json, raw, decoding)
    left = count or sys.maxsize

    async def deliver(index: int, records: list[Record]) -> None:
        nonlocal left
        if decoding:
            await decoding.load(records[:left])
        if records := records[:left]:
            left -= len(records)
            write(render(index, records))
        if not left:
            enough.cancel()

    def missed(index: int, offsets: range) -> None:
        click.echo(
            f"Offsets {offsets[0]} to {offsets[-1]} of {topic}-{index} were deleted "
            "before they could be read.",
            err=True,
        )

    until = None if follow else ends
    reader = Reader(client, topic, starts, until, committed, deliver, missed=missed)
    with trio.CancelScope() as enough:
        await (reader.run_on_whole_topic() if follow and not indexes else reader.run())


def _renderer(
    topic: str, verbose: bool, as_json: bool, raw: bool, decoding: "Decoding | None"
) -> Callable[[int, list[Record]], bytes]:
    on_terminal = sys.stdout.isatty()

    def render(index: int, records: list[Record]) -> bytes:
        if decoding and not as_json:
            records = [decoding.as_text(record, with_key=verbose) for record in records]
        if decoding and as_json:
            lines = [encode_record(topic, index, each, **decoding.fields(each)) for each in records]
        elif as_json:
            lines = [encode_record(topic, index, record) for record in records]
        elif verbose:
            lines = [_describe(index, record).encode() for record in records]
        elif on_terminal:
            lines = [_text(record.value).encode() for record in records]
        elif raw:
            return b"".join(record.value or b"" for record in records)
        else:
            lines = [record.value or b"" for record in records]
        return b"\n".join(lines) + b"\n"

    return render


def _text(data: bytes | None) -> str:
    return "(null)" if data is None else printable(data.decode(errors="backslashreplace"))


def _describe(index: int, record: Record) -> str:
    time = str(record.timestamp)
    if 0 <= record.timestamp < _YEAR_9999_MS:
        time = (_EPOCH + timedelta(milliseconds=record.timestamp)).isoformat("T", "milliseconds")
    headers = ",".join(f"{printable(name)}={_text(value)}" for name, value in record.headers)
    fields = (
        f"{index}:{record.offset}",
        time,
        _text(record.key),
        headers or "-",
        _text(record.value),
    )
    return "\t".join(fields)
