"""Generates a straight-line decoder for one version of a declared struct.

In the generated code `b` is the input, `p` the position, `n` the length or count just read
and `left` the number of items that may still be decoded. `p` never moves back, so a slice
that runs past the end is caught by the next read, or by the one check after the last.

Like Kafka, a decoder ignores bytes after the message and replaces invalid UTF-8.
"""

import struct
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from msgspec import Struct
from msgspec.structs import force_setattr

from .errors import ErrorCode, MalformedMessage
from .layout import Array, Blob, Composite, Fixed, Shape, Text, layout_of
from .source import MAX_STRING_BYTES, ArrayFormats, Source

# Array items and tagged fields in one request. An item of one byte can become an object of
# a hundred, so the size of a frame does not bound the time and memory that it costs.
MAX_REQUEST_ITEMS = 250_000
UNLIMITED = sys.maxsize

_ERROR_CODES = {code.value: code for code in ErrorCode}

# Up to this many bytes, a string fits the limit even if each is replaced by three.
_SHORT_STRING = MAX_STRING_BYTES // 3


def make_decoder(
    cls: type[Struct], version: int, flexible: bool, max_items: int, header_tags: bool = False
) -> Callable[[memoryview, int], Any]:
    """Build `decode(data, position)`, which raises nothing but MalformedMessage.

    With `header_tags`, the tagged fields that end a header come first, and are skipped.
    """
    title = f"{cls.__name__} v{version}"

    def fail(reason: str) -> NoReturn:
        raise MalformedMessage(f"{title}: {reason}") from None

    source = Source(
        fail=fail,
        varint=_read_varint,
        skip_tags=_skip_tags,
        long_text=_long_text,
        error_code=_ERROR_CODES.get,
        UNKNOWN=ErrorCode.UNKNOWN_SERVER_ERROR,
        force_setattr=force_setattr,
        PAST_END=(struct.error, IndexError),
    )
    writer = _DecoderWriter(source, flexible)
    source.line(f"end = len(b); left = {max_items}")
    with source.block("try"):
        if header_tags:
            writer.skip_tags()
        result = writer.read(layout_of(cls, version), "message")
        writer.flush()
        source.line(f"if p <= end: return {result}")
    source.line("except PAST_END: pass")
    source.line("fail('it ends too soon')")
    return source.build(f"decoder of {title}", "b, p")


class _DecoderWriter:
    """Fixed-width reads wait in a run, which becomes one `unpack_from` when one is needed."""

    def __init__(self, source: Source, flexible: bool) -> None:
        self._source = source
        self._flexible = flexible
        self._run: list[tuple[str, str]] = []

    def flush(self) -> None:
        run, self._run = self._run, []
        if run == [("B", "n")]:
            self._source.line("n = b[p]; p += 1")
        elif run:
            packed = struct.Struct(">" + "".join(format for format, _ in run))
            targets = "".join(f"{target}, " for _, target in run)
            unpack = self._source.constant(packed.unpack_from)
            self._source.line(f"{targets}= {unpack}(b, p); p += {packed.size}")

    def read(self, shape: Shape, name: str) -> str:
        """Emit the reading of a value; the expression returned holds it after a flush."""
        target = self._source.variable()
        match shape:
            case Fixed():
                self._run.append((shape.format, target))
                return f"error_code({target}, UNKNOWN)" if shape.is_error_code else target
            case Composite(null_marker=None):
                return self._read_struct(shape)
            case Composite():
                self._read_n("b")
                self._source.line(f"if n <= {shape.null_marker}: {target} = None")
                with self._source.block("else"):
                    value = self._read_struct(shape)
                    self.flush()
                    self._source.line(f"{target} = {value}")
            case _:
                self._read_sized(shape, target, name)
        return target

    def skip_tags(self) -> None:
        self._read_n("B")
        self._source.line("if n: p, left = skip_tags(b, p - 1, left)")

    def _read_n(self, format: str) -> None:
        self._run.append((format, "n"))
        self.flush()

    def _read_sized(self, shape: Text | Blob | Array, target: str, name: str) -> None:
        line = self._source.line
        if self._flexible:
            self._read_n("B")
            line("if n > 127: n, p = varint(b, p - 1)")
            line("n -= 1")
        else:
            self._read_n("h" if isinstance(shape, Text) else "i")
        # Kafka reads every negative length as null.
        on_null = f"{target} = None" if shape.nullable else f"fail('{name} is null')"
        line(f"if n < 0: {on_null}")
        with self._source.block("else"):
            match shape:
                case Text():
                    short = "str(b[p:p + n], 'utf-8', 'replace')"
                    line(f"{target} = {short} if n <= {_SHORT_STRING} else long_text(b[p:p + n])")
                    line("p += n")
                case Blob():
                    line(f"{target} = b[p:p + n]{'' if shape.is_records else '.tobytes()'}; p += n")
                case Array():
                    self._read_items(shape.item, target, name)

    def _read_items(self, item: Shape, target: str, name: str) -> None:
        source = self._source
        source.line("left -= n")
        source.line(f"if left < 0 or n > end - p: fail('{name} has too many items')")
        if isinstance(item, Fixed) and not item.is_error_code:
            formats = source.constant(ArrayFormats(item.format))
            width = struct.calcsize(">" + item.format)
            source.line(f"{target} = [*{formats}[n].unpack_from(b, p)]; p += n * {width}")
            return
        source.line(f"{target} = []")
        with source.block("for _ in range(n)"):
            value = self.read(item, name)
            self.flush()
            source.line(f"{target}.append({value})")

    def _read_struct(self, shape: Composite) -> str:
        source = self._source
        arguments = ", ".join(f"{f.name}={self.read(f.shape, f.name)}" for f in shape.fields)
        value = f"{source.constant(shape.cls)}({arguments})"
        if not self._flexible:
            return value
        if not shape.tagged:
            self.skip_tags()
            return value

        target = source.variable()
        self._read_n("B")
        source.line(f"{target} = {value}")
        with source.block("if n"):
            source.line("n, p = varint(b, p - 1); left -= n")
            source.line("if left < 0: fail('too many tagged fields')")
            with source.block("for _ in range(n)"):
                source.line("tag, p = varint(b, p); n, p = varint(b, p)")
                for number, field in shape.tagged.items():
                    # Like Kafka, read a known field by its type, whatever size it claims.
                    with source.block(f"if tag == {number}"):
                        value = self.read(field.shape, field.name)
                        self.flush()
                        source.line(f"force_setattr({target}, '{field.name}', {value}); continue")
                source.line("p += n")
        return target


def _read_varint(data: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for shift in (0, 7, 14, 21, 28):
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise MalformedMessage("a varint is longer than five bytes")


def _skip_tags(data: memoryview, position: int, items_left: int) -> tuple[int, int]:
    count, position = _read_varint(data, position)
    if count > items_left:
        raise MalformedMessage("too many tagged fields")
    for _ in range(count):
        _, position = _read_varint(data, position)
        size, position = _read_varint(data, position)
        position += size
    return position, items_left - count


def _long_text(data: memoryview) -> str:
    """Accept only a string that can be written again, in a reply or a record."""
    if len(data) <= MAX_STRING_BYTES:
        text = str(data, "utf-8", "replace")
        if len(text.encode()) <= MAX_STRING_BYTES:
            return text
    raise MalformedMessage(f"a string is longer than {MAX_STRING_BYTES} bytes")
