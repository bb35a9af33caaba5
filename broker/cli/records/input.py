"""Turning a file or a pipe into records, a line at a time."""

import codecs
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader

import click

from ....protocol.errors import KafkaError
from ....protocol.records import Record
from ...client.client import CommandError
from ...client.writer import IdempotentWriter

#: Gives None for a line to skip.
Parser = Callable[[bytes], Record | None]

_READ_BYTES = 512 * 1024
# No broker takes a larger request by default.
_LARGEST_RECORD = 100 * 1024 * 1024
_PROGRESS_FROM_BYTES = 16 * 1024 * 1024


async def write_input(
    writer: IdempotentWriter, file: BufferedReader, parse: Parser, whole: bool = False
) -> None:
    """With `whole`, all the input counts as one line. A failure says how far it got."""
    if file.isatty():
        click.echo("Type a record on each line, and end with Ctrl-D.", err=True)
    try:
        with _progress(file) as advance:
            first_line = 1
            for values in _whole(file) if whole else _lines(file):
                if first_line == 1 and not whole:
                    values[0] = _without_mark(values[0])
                await _write(writer, parse, values, first_line)
                first_line += len(values)
                advance()
    except (KafkaError, OSError, CommandError) as error:
        raise CommandError(f"{error} Records written so far: {writer.written}.") from error


async def _write(
    writer: IdempotentWriter, parse: Parser, lines: list[bytes], first_line: int
) -> None:
    parsed: list[Record | None] = []
    try:
        parsed.extend(map(parse, lines))
    except ValueError as error:
        # So that the input can be resumed at the line that is named.
        await writer.write(list(filter(None, parsed)))
        reason = str(error).removesuffix(".")
        raise CommandError(f"Line {first_line + len(parsed)} is not a record: {reason}.") from error
    await writer.write(list(filter(None, parsed)))


def _without_mark(line: bytes) -> bytes:
    """Windows starts a text file with a byte order mark, which is no part of its first line."""
    if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise CommandError("The input is UTF-16. Save it as UTF-8.")
    return line.removeprefix(codecs.BOM_UTF8)


def _whole(file: BufferedReader) -> Iterator[list[bytes]]:
    value = file.read(_LARGEST_RECORD + 1)
    _check_size(len(value))
    yield [value]


def _lines(file: BufferedReader) -> Iterator[list[bytes]]:
    """Those that have arrived, without their ends, so that a slow pipe is not held back."""
    begun, has_lf = bytearray(), False
    while data := file.read1(_READ_BYTES):
        done, end, rest = data.rpartition(b"\n")
        if end:
            yield (bytes(begun) + done + end).replace(b"\r\n", b"\n").split(b"\n")[:-1]
            begun.clear()
            has_lf = True
        begun += rest
        _check_size(len(begun))
    if not has_lf and b"\r" in begun[:-1]:
        raise CommandError("The input's lines end in CR alone. Save it with LF, or give --whole.")
    if begun:
        yield [bytes(begun)]


def _check_size(size: int) -> None:
    if size > _LARGEST_RECORD:
        raise CommandError(f"A record is larger than {_LARGEST_RECORD >> 20} MiB.")


@contextmanager
def _progress(file: BufferedReader) -> Iterator[Callable[[], None]]:
    status = os.fstat(file.fileno()) if sys.stderr.isatty() else None
    if not status or not stat.S_ISREG(status.st_mode) or status.st_size < _PROGRESS_FROM_BYTES:
        yield lambda: None
        return
    with click.progressbar(length=status.st_size, file=sys.stderr) as bar:
        yield lambda: bar.update(file.tell() - bar.pos)
