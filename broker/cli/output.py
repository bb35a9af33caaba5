"""Tables for people and JSON for scripts. What clients have written stays text on a terminal."""

import errno
import os
import sys
from collections.abc import Sequence

import click
import msgspec

from ..client.json_lines import to_json

_PIPE_CLOSED = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def printable(text: str) -> str:
    """With control characters escaped, so that they cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def write(data: bytes) -> None:
    """To standard output. If its reader has had enough, as `head` does, end quietly."""
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except OSError as error:
        if error.errno not in _PIPE_CLOSED:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(0) from None


def say(line: str = "") -> None:
    write(printable(line).encode() + b"\n")


def print_json(value: object) -> None:
    write(to_json(value) + b"\n")


def print_table(rows: Sequence[msgspec.Struct]) -> None:
    """A column for each field, and one line for each row however wide, for the sake of grep."""
    if not rows:
        return
    titles = [name.upper().replace("_", "-") for name in rows[0].__struct_fields__]
    lines = [
        titles,
        *([printable(_cell(each)) for each in msgspec.structs.astuple(row)] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)
    write(text.encode())


def show(rows: Sequence[msgspec.Struct], as_json: bool, when_empty: str) -> None:
    if as_json:
        print_json(rows)
    elif rows:
        print_table(rows)
    else:
        click.echo(when_empty, err=True)


def _cell(value: object) -> str:
    if isinstance(value, dict):
        value = " ".join(f"{key}:{_cell(each)}" for key, each in value.items())
    elif isinstance(value, list):
        value = ",".join(map(str, value))
    return "-" if value is None or value == "" else str(value)
