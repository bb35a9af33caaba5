# cython: boundscheck=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: allow-untyped-decorators, no-warn-return-any
# mypy: disable-error-code="import-untyped, valid-type"
"""Writes one version of a declared struct, through a tree of writers made from its layout.

A value that does not fit its field raises, as it is our own bug. The build compiles this module.
"""

from __future__ import annotations

import struct
from typing import Any

import cython

from .layout import Array, Blob, Composite, Field, Fixed, Shape, Text, layout_of
from .types import MAX_STRING_BYTES, Payload

_BUFFERS = (bytes, bytearray, memoryview)
_LONGEST_STRING = cython.declare(cython.Py_ssize_t, MAX_STRING_BYTES)
_FIRST_SIZE = cython.declare(cython.Py_ssize_t, 1024)
_LARGEST_KEPT = cython.declare(cython.Py_ssize_t, 256 * 1024)
# Up to this size, a loop copies faster than a call does.
_FEW_BYTES = cython.declare(cython.Py_ssize_t, 64)


@cython.final
@cython.cclass
class _Output:
    """A buffer that grows, and serves one message after another."""

    view: Any
    data: cython.uchar[::1]
    size: cython.Py_ssize_t
    flexible: cython.bint
    #: What only the sender can read, each with its place among the bytes.
    opaque: list[tuple[int, Payload]]

    def __init__(self) -> None:
        self.data = self.view = memoryview(bytearray(_FIRST_SIZE))
        self.size = 0
        self.opaque = []

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def reserve(self, size: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Adds `size` bytes, and returns where they start."""
        start: cython.Py_ssize_t = self.size
        self.size += size
        if self.size > len(self.data):
            self.grow(start)
        return start

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def grow(self, filled: cython.Py_ssize_t) -> cython.int:
        larger = memoryview(bytearray(self.size + len(self.data)))
        larger[:filled] = self.view[:filled]
        self.data = self.view = larger
        return 0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def integer_at(
        self, start: cython.Py_ssize_t, number: cython.longlong, width: cython.int
    ) -> cython.int:
        at: cython.Py_ssize_t
        for at in range(start + width - 1, start - 1, -1):
            self.data[at] = number & 0xFF
            number >>= 8
        return 0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def integer(self, number: cython.longlong, width: cython.int) -> cython.int:
        return self.integer_at(self.reserve(width), number, width)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def varint(self, number: cython.longlong) -> cython.int:
        while number > 0x7F:
            self.integer(number & 0x7F | 0x80, 1)
            number >>= 7
        return self.integer(number, 1)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def add(self, content: Any) -> cython.int:
        size: cython.Py_ssize_t = len(content)
        at: cython.Py_ssize_t = self.reserve(size)
        if cython.compiled and size <= _FEW_BYTES and type(content) is bytes:
            for byte in cython.cast(bytes, content):
                self.data[at] = byte
                at += 1
        else:
            self.view[at : at + size] = content
        return 0

    @cython.cfunc
    def copy(self, start: cython.Py_ssize_t, end: cython.Py_ssize_t) -> bytes:
        if cython.compiled and start < end <= len(self.data):
            return cython.cast(cython.p_char, cython.address(self.data[start]))[: end - start]
        return bytes(self.view[start:end])

    @cython.cfunc
    def finish(self) -> list[bytes | Payload]:
        """The bytes, cut around opaque payloads."""
        parts: list[bytes | Payload] = []
        start: cython.Py_ssize_t = 0
        if self.opaque:
            for end, payload in self.opaque:
                parts += self.copy(start, end), payload
                start = end
            self.opaque = []
        if start < self.size or not parts:
            parts.append(self.copy(start, self.size))
        self.close()
        return parts

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def close(self) -> cython.int:
        self.size = 0
        if len(self.data) <= _LARGEST_KEPT:
            _idle_outputs.add(self)
        return 0


# Not a list, which would give up its memory and take it again for each message.
_idle_outputs = cython.declare(set, set())


@cython.cfunc
def _open(flexible: cython.bint) -> _Output:
    out: _Output
    try:
        out = _idle_outputs.pop()
    except KeyError:
        out = _Output()
    out.flexible = flexible
    return out


@cython.cclass
class _Writer:
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, out: _Output, value: Any) -> cython.int:
        raise NotImplementedError


@cython.cclass
class _Fixed(_Writer):
    kind: cython.Py_UCS4
    width: cython.int
    least: cython.longlong
    most: cython.longlong

    def __init__(self, shape: Fixed) -> None:
        self.kind = shape.format[len(shape.format) - 1]
        self.width = width = struct.calcsize(">" + shape.format)
        if self.kind == "H":
            self.least, self.most = 0, 0xFFFF
        elif self.kind != "s":
            self.least, self.most = -(256**width // 2), 256**width // 2 - 1

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, out: _Output, value: Any) -> cython.int:
        if self.kind == "s":
            if len(value) != self.width:
                raise ValueError(f"{value!r} is not {self.width} bytes long")
            return out.add(value)
        if self.kind == "d":
            return out.add(struct.pack(">d", value))
        number: cython.longlong = bool(value) if self.kind == "?" else value
        if not self.least <= number <= self.most:
            raise OverflowError(f"{number} does not fit in {self.width} bytes")
        return out.integer(number, self.width)


@cython.cclass
class _Sized(_Writer):
    """A length and that much. Where a version has no null, None is written as empty."""

    null_length: cython.int
    length_width: cython.int

    def __init__(self, shape: Text | Blob | Array) -> None:
        self.null_length = -1 if shape.nullable else 0
        self.length_width = 2 if isinstance(shape, Text) else 4

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, out: _Output, value: Any) -> cython.int:
        if value is None:
            return self.write_length(out, self.null_length)
        return self.write_content(out, value)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write_length(self, out: _Output, length: cython.Py_ssize_t) -> cython.int:
        return out.varint(length + 1) if out.flexible else out.integer(length, self.length_width)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write_content(self, out: _Output, value: Any) -> cython.int:
        raise NotImplementedError


@cython.cclass
class _Text(_Sized):
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write_content(self, out: _Output, value: Any) -> cython.int:
        content: bytes = str.encode(value)
        if len(content) > _LONGEST_STRING:
            raise ValueError(f"a string of {len(content)} bytes is too long for the protocol")
        self.write_length(out, len(content))
        return out.add(content)


@cython.cclass
class _Blob(_Sized):
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write_content(self, out: _Output, value: Any) -> cython.int:
        size: cython.Py_ssize_t = len(value)
        self.write_length(out, size)
        if size and isinstance(value, _BUFFERS):
            out.add(value)
        elif size:
            out.opaque.append((out.size, value))
        return 0


@cython.cclass
class _Array(_Sized):
    item: _Writer

    def __init__(self, shape: Array) -> None:
        _Sized.__init__(self, shape)
        self.item = _writer_of(shape.item)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write_content(self, out: _Output, value: Any) -> cython.int:
        self.write_length(out, len(value))
        for each in value:
            self.item.write(out, each)
        return 0


@cython.final
@cython.cclass
class _Field:
    name: str
    writer: _Writer
    default_value: Any
    tag: cython.int

    def __init__(self, field: Field, tag: int = -1) -> None:
        self.name = field.name
        self.writer = _writer_of(field.shape)
        self.default_value = field.default
        self.tag = tag

    @cython.cfunc
    def is_set(self, owner: Any) -> cython.bint:
        value = getattr(owner, self.name)
        return value is not self.default_value and value != self.default_value


@cython.final
@cython.cclass
class _Struct(_Writer):
    null_marker: Any
    fields: list[_Field]
    tagged: list[_Field]

    def __init__(self, shape: Composite) -> None:
        self.null_marker = shape.null_marker
        self.fields = [_Field(field) for field in shape.fields]
        self.tagged = [_Field(field, tag) for tag, field in shape.tagged.items()]

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, out: _Output, value: Any) -> cython.int:
        if self.null_marker is not None:
            if value is None:
                return out.integer(self.null_marker, 1)
            out.integer(1, 1)
        field: _Field
        for field in self.fields:
            field.writer.write(out, getattr(value, field.name))
        return self.write_tags(out, value) if out.flexible else 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write_tags(self, out: _Output, value: Any) -> cython.int:
        count_at: cython.Py_ssize_t = out.reserve(1)  # No struct has 128 of them.
        count: cython.int = 0
        field: _Field
        for field in self.tagged:
            if field.is_set(value):
                count += 1
                out.varint(field.tag)
                size_at: cython.Py_ssize_t = out.reserve(1)
                field.writer.write(out, getattr(value, field.name))
                size: cython.Py_ssize_t = out.size - size_at - 1
                if size <= 0x7F:
                    out.integer_at(size_at, size, 1)
                else:  # The size needs more than one byte, so the content moves.
                    content: bytes = out.copy(size_at + 1, out.size)
                    out.size = size_at
                    out.varint(size)
                    out.add(content)
        return out.integer_at(count_at, count, 1)


def _writer_of(shape: Shape) -> _Writer:
    if isinstance(shape, Fixed):
        return _Fixed(shape)
    if isinstance(shape, Composite):
        return _Struct(shape)
    if isinstance(shape, Array):
        return _Array(shape)
    return _Text(shape) if isinstance(shape, Text) else _Blob(shape)


@cython.final
@cython.cclass
class Encoder:
    """With `header_tags`, the empty tagged fields that end a header come first."""

    _body: _Struct
    _flexible: cython.bint
    _header_tags: cython.bint

    def __init__(self, cls: Any, version: int, flexible: bool, header_tags: bool = False) -> None:
        self._body = _Struct(layout_of(cls, version))
        self._flexible = flexible
        self._header_tags = header_tags

    def encode(self, value: Any) -> bytes:
        out: _Output = _open(self._flexible)
        self._write(out, value)
        if out.opaque:
            raise ValueError("only a response can hold an opaque payload")
        whole: bytes = out.copy(0, out.size)
        out.close()
        return whole

    def encode_response(self, correlation_id: cython.int, value: Any) -> list[bytes | Payload]:
        """The whole frame with its length, cut around opaque payloads."""
        out: _Output = _open(self._flexible)
        out.reserve(4)
        out.integer(correlation_id, 4)
        self._write(out, value)
        size: cython.longlong = out.size - 4
        for _, payload in out.opaque:
            size += len(payload)
        if size > 0x7FFFFFFF:
            raise OverflowError(f"a frame of {size} bytes is too long for the protocol")
        out.integer_at(0, size, 4)
        return out.finish()

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _write(self, out: _Output, value: Any) -> cython.int:
        if self._header_tags:
            out.varint(0)
        return self._body.write(out, value)
