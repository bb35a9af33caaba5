"""Generates a straight-line encoder for one version of a declared struct.

The generated code appends pieces to the list `out`, which the caller joins once. `n` is the
length about to be written. A value that does not fit its field raises, as it is our own bug.
"""

import struct
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from .layout import Array, Blob, Composite, Field, Fixed, Shape, Text, layout_of
from .source import MAX_STRING_BYTES, ArrayFormats, Source

Encoder = Callable[[Any, list[Any]], list[int]]


def make_encoder(cls: type[Struct], version: int, flexible: bool) -> Encoder:
    """Build `encode(value, out)`, which returns the places in `out` of opaque payloads."""
    source = Source(
        varint=_varint,
        string_length=_string_length,
        wrap_tag=_wrap_tag,
        BUFFERS=(bytes, bytearray, memoryview),
        BYTE=[bytes([value]) for value in range(128)],
    )
    writer = _EncoderWriter(source, flexible)
    source.line("opaque = []")
    writer.write(layout_of(cls, version), "value")
    writer.flush()
    source.line("return opaque")
    return source.build(f"encoder of {cls.__name__} v{version}", "value, out")


class _EncoderWriter:
    """Fixed-width values wait in a run, which becomes one `pack` before the next other piece."""

    def __init__(self, source: Source, flexible: bool) -> None:
        self._source = source
        self._flexible = flexible
        self._run: list[tuple[str, str]] = []

    def flush(self) -> None:
        self._emit(self._take_run())

    def write(self, shape: Shape, value: str) -> None:
        """Emit the writing of the expression `value`."""
        match shape:
            case Fixed():
                self._run.append((shape.format, value))
            case Composite(null_marker=None):
                self._write_struct(shape, self._bind(value))
            case Composite():
                value = self._bind(value)
                self._run.append(("b", f"{shape.null_marker} if {value} is None else 1"))
                self.flush()
                with self._source.block(f"if {value} is not None"):
                    self._write_struct(shape, value)
                    self.flush()
            case _ if shape.nullable:
                value = self._bind(value)
                run = self._take_run()
                with self._source.block(f"if {value} is None"):
                    null = ("B", "0") if self._flexible else (_length_format(shape), "-1")
                    self._emit([*run, null])
                with self._source.block("else"):
                    self._write_sized(shape, value, run)
            case _:
                empty = {Text: "''", Blob: "b''", Array: "()"}[type(shape)]
                self._write_sized(shape, f"({value} or {empty})", self._take_run())

    def _take_run(self) -> list[tuple[str, str]]:
        run, self._run = self._run, []
        return run

    def _emit(self, run: list[tuple[str, str]]) -> None:
        if len(run) == 1 and run[0][0] == "B":
            self._source.line(f"out.append(BYTE[{run[0][1]}])")
        elif run:
            pack = struct.Struct(">" + "".join(format for format, _ in run)).pack
            values = ", ".join(value for _, value in run)
            self._source.line(f"out.append({self._source.constant(pack)}({values}))")

    def _bind(self, value: str) -> str:
        if value.isidentifier():
            return value
        name = self._source.variable()
        self._source.line(f"{name} = {value}")
        return name

    def _write_sized(
        self, shape: Text | Blob | Array, value: str, run: list[tuple[str, str]]
    ) -> None:
        source = self._source
        value = self._bind(f"{value}.encode()" if isinstance(shape, Text) else value)
        source.line(f"n = len({value})")
        if self._flexible:
            with source.block("if n < 127"):
                self._emit([*run, ("B", "n + 1")])
            with source.block("else"):
                self._emit(run)
                length = "string_length(n)" if isinstance(shape, Text) else "varint(n + 1)"
                source.line(f"out.append({length})")
        else:
            self._emit([*run, (_length_format(shape), "n")])

        with source.block("if n"):
            match shape:
                case Array(item=Fixed() as item):
                    formats = source.constant(ArrayFormats(item.format))
                    source.line(f"out.append({formats}[n].pack(*{value}))")
                case Array():
                    each = source.variable()
                    with source.block(f"for {each} in {value}"):
                        self.write(shape.item, each)
                        self.flush()
                case Blob(is_records=True):
                    source.line(f"if not isinstance({value}, BUFFERS): opaque.append(len(out))")
                    source.line(f"out.append({value})")
                case _:
                    source.line(f"out.append({value})")

    def _write_struct(self, shape: Composite, value: str) -> None:
        for field in shape.fields:
            self.write(field.shape, f"{value}.{field.name}")
        if self._flexible and shape.tagged:
            self._write_tags(shape.tagged, value)
        elif self._flexible:
            self._run.append(("B", "0"))

    def _write_tags(self, tagged: dict[int, Field], value: str) -> None:
        source = self._source
        present = {
            number: self._bind(self._differs(field, f"{value}.{field.name}"))
            for number, field in tagged.items()
        }
        self._run.append(("B", " + ".join(present.values())))
        self.flush()
        for number, field in tagged.items():
            with source.block(f"if {present[number]}"):
                start = self._bind("len(out)")
                self.write(field.shape, f"{value}.{field.name}")
                self.flush()
                source.line(f"wrap_tag(out, {start}, {number})")

    def _differs(self, field: Field, value: str) -> str:
        default = self._source.constant(field.default)
        return f"{value} is not {default} and {value} != {default}"


def _length_format(shape: Text | Blob | Array) -> str:
    return "h" if isinstance(shape, Text) else "i"


def _varint(value: int) -> bytearray:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return encoded


def _string_length(size: int) -> bytearray:
    if size > MAX_STRING_BYTES:
        raise ValueError(f"a string of {size} bytes is too long for the protocol")
    return _varint(size + 1)


def _wrap_tag(out: list[bytes], start: int, number: int) -> None:
    """Turn the pieces from `start` on into one tagged field."""
    body = b"".join(out[start:])
    out[start:] = [b"".join((_varint(number), _varint(len(body)), body))]
