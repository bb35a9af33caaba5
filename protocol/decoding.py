# cython: boundscheck=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: allow-untyped-decorators, no-warn-return-any
# mypy: disable-error-code="import-untyped, valid-type"
"""Reads one version of a declared struct, through a tree of readers made from its layout.

Like Kafka, a decoder ignores bytes after the message and replaces invalid UTF-8. The build
compiles this module.
"""

from __future__ import annotations

import struct
import sys
from typing import Any

import cython
from msgspec import NODEFAULT, Struct
from msgspec.structs import force_setattr

from .errors import ErrorCode, MalformedMessage
from .layout import Array, Blob, Composite, Field, Fixed, Shape, Text, declared_fields, layout_of
from .types import MAX_STRING_BYTES

# Array items and tagged fields in one request. An item of one byte can become an object of
# a hundred, so the size of a frame does not bound the time and memory that it costs.
MAX_REQUEST_ITEMS = 250_000
UNLIMITED = sys.maxsize

_ERROR_CODES = cython.declare(dict, {code.value: code for code in ErrorCode})
_UNKNOWN_CODE = ErrorCode.UNKNOWN_SERVER_ERROR
# Up to this many bytes, a string fits the limit even if each is replaced by three.
_SHORT_STRING = cython.declare(cython.Py_ssize_t, MAX_STRING_BYTES // 3)


@cython.final
@cython.freelist(4)
@cython.cclass
class _Input:
    view: object
    data: cython.const[cython.uchar][::1]
    position: cython.Py_ssize_t
    items_left: cython.longlong
    flexible: cython.bint
    title: str

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def fail(self, reason: str) -> cython.int:
        raise MalformedMessage(f"{self.title}: {reason}")

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def take(self, size: cython.longlong) -> cython.Py_ssize_t:
        """Steps over `size` bytes, which must be there, and returns where they start."""
        start: cython.Py_ssize_t = self.position
        if size > len(self.data) - start:
            self.fail("it ends too soon")
        self.position += size
        return start

    @cython.cfunc
    @cython.inline
    def integer(self, width: cython.int) -> cython.longlong:
        start: cython.Py_ssize_t = self.take(width)
        number: cython.longlong = self.data[start]
        if number > 0x7F:
            number -= 0x100
        at: cython.Py_ssize_t
        for at in range(start + 1, start + width):
            number = number * 0x100 + self.data[at]
        return number

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def varint(self) -> cython.longlong:
        number: cython.longlong = 0
        byte: cython.longlong
        shift: cython.int
        for shift in range(0, 35, 7):
            byte = self.data[self.take(1)]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        return self.fail("a varint is longer than five bytes")

    @cython.cfunc
    def copy(self, size: cython.longlong) -> bytes:
        start: cython.Py_ssize_t = self.take(size)
        if cython.compiled and size:
            return cython.cast(cython.p_const_char, cython.address(self.data[start]))[:size]
        return bytes(self.view[start : start + size]) if size else b""  # type: ignore[index]

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def count_tags(self) -> cython.longlong:
        count: cython.longlong = self.varint()
        self.items_left -= count
        if self.items_left < 0:
            self.fail("too many tagged fields")
        return count


@cython.cfunc
def _open(view: Any, position: cython.Py_ssize_t, title: str) -> _Input:
    source: _Input = _Input.__new__(_Input)
    source.data = source.view = view
    source.position = position
    source.title = title
    return source


@cython.cclass
class _Reader:
    @cython.cfunc
    def read(self, source: _Input) -> Any:
        raise NotImplementedError


@cython.cclass
class _Fixed(_Reader):
    kind: cython.Py_UCS4
    width: cython.int
    is_error_code: cython.bint

    def __init__(self, shape: Fixed) -> None:
        self.kind = shape.format[len(shape.format) - 1]
        self.width = struct.calcsize(">" + shape.format)
        self.is_error_code = shape.is_error_code

    @cython.cfunc
    def read(self, source: _Input) -> Any:
        if self.kind == "s":
            return source.copy(self.width)
        if self.kind == "d":
            return struct.unpack(">d", source.copy(self.width))[0]
        number: cython.longlong = source.integer(self.width)
        if self.kind == "?":
            return number != 0
        if self.kind == "H":
            return number & 0xFFFF
        if self.is_error_code:
            return _ERROR_CODES.get(number, _UNKNOWN_CODE)
        return number


@cython.cclass
class _Sized(_Reader):
    """A length and that much. Kafka reads every negative length as null."""

    name: str
    nullable: cython.bint
    length_width: cython.int

    def __init__(self, shape: Text | Blob | Array, name: str) -> None:
        self.name = name
        self.nullable = shape.nullable
        self.length_width = 2 if isinstance(shape, Text) else 4

    @cython.cfunc
    def read(self, source: _Input) -> Any:
        size: cython.longlong
        size = source.varint() - 1 if source.flexible else source.integer(self.length_width)
        if size >= 0:
            return self.read_content(source, size)
        if not self.nullable:
            source.fail(f"{self.name} is null")
        return None

    @cython.cfunc
    def read_content(self, source: _Input, size: cython.longlong) -> Any:
        raise NotImplementedError


@cython.cclass
class _Text(_Sized):
    @cython.cfunc
    def read_content(self, source: _Input, size: cython.longlong) -> Any:
        # Accept only a string that can be written again, in a reply or a record.
        if size <= _SHORT_STRING or size <= MAX_STRING_BYTES:
            text = source.copy(size).decode("utf-8", "replace")
            if size <= _SHORT_STRING or len(text.encode()) <= MAX_STRING_BYTES:
                return text
        return source.fail(f"a string is longer than {MAX_STRING_BYTES} bytes")


@cython.cclass
class _Bytes(_Sized):
    @cython.cfunc
    def read_content(self, source: _Input, size: cython.longlong) -> Any:
        return source.copy(size)


@cython.cclass
class _Records(_Sized):
    @cython.cfunc
    def read_content(self, source: _Input, size: cython.longlong) -> Any:
        start: cython.Py_ssize_t = source.take(size)
        return source.view[start : start + size]  # type: ignore[index]


@cython.cclass
class _Array(_Sized):
    item: _Reader

    def __init__(self, shape: Array, name: str) -> None:
        _Sized.__init__(self, shape, name)
        self.item = _reader_of(shape.item, name)

    @cython.cfunc
    def read_content(self, source: _Input, size: cython.longlong) -> Any:
        source.items_left -= size
        if source.items_left < 0 or size > len(source.data) - source.position:
            source.fail(f"{self.name} has too many items")
        return [self.item.read(source) for _ in range(size)]


@cython.final
@cython.cclass
class _Field:
    name: str
    reader: _Reader

    def __init__(self, field: Field) -> None:
        self.name = field.name
        self.reader = _reader_of(field.shape, field.name)


@cython.final
@cython.cclass
class _Struct(_Reader):
    cls: Any
    required: dict[str, Any]
    frozen: cython.bint
    null_marker: Any
    fields: list[_Field]
    tagged: dict[int, _Field]

    def __init__(self, shape: Composite) -> None:
        self.cls = shape.cls
        self.required = {
            each.name: None
            for each in declared_fields(shape.cls)
            if each.default is NODEFAULT and each.default_factory is NODEFAULT
        }
        self.frozen = shape.cls.__struct_config__.frozen
        self.null_marker = shape.null_marker
        self.fields = [_Field(field) for field in shape.fields]
        self.tagged = {tag: _Field(field) for tag, field in shape.tagged.items()}

    @cython.cfunc
    def read(self, source: _Input) -> Any:
        if self.null_marker is not None and source.integer(1) <= self.null_marker:
            return None
        value = self.cls(**self.required) if self.required else self.cls()
        for field in self.fields:
            self.read_field(source, value, field)
        if source.flexible:
            self.read_tags(source, value)
        return value

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def read_field(self, source: _Input, value: Any, field: _Field) -> cython.int:
        if self.frozen:
            force_setattr(value, field.name, field.reader.read(source))
        else:
            setattr(value, field.name, field.reader.read(source))
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def read_tags(self, source: _Input, value: Any) -> cython.int:
        for _ in range(source.count_tags()):
            field = self.tagged.get(source.varint())
            size: cython.longlong = source.varint()
            if field is None:
                source.take(size)
            else:  # Like Kafka, read a known field by its type, whatever size it claims.
                self.read_field(source, value, field)
        return 0


def _reader_of(shape: Shape, name: str) -> _Reader:
    if isinstance(shape, Fixed):
        return _Fixed(shape)
    if isinstance(shape, Composite):
        return _Struct(shape)
    if isinstance(shape, Array):
        return _Array(shape, name)
    if isinstance(shape, Text):
        return _Text(shape, name)
    return _Records(shape, name) if shape.is_records else _Bytes(shape, name)


_HEADER = cython.declare(_Struct, _Struct(Composite(Struct, [], {})))
_CLIENT_ID = cython.declare(_Text, _Text(Text(nullable=True), "the client id"))


@cython.final
@cython.cclass
class Decoder:
    """With `header_tags`, the tagged fields that end a header come first, and are skipped."""

    _title: str
    _body: _Struct
    _flexible: cython.bint
    _max_items: cython.longlong
    _header_tags: cython.bint

    def __init__(
        self, cls: Any, version: int, flexible: bool, max_items: int, header_tags: bool = False
    ) -> None:
        self._title = f"{cls.__name__} v{version}"
        self._body = _Struct(layout_of(cls, version))
        self._flexible = flexible
        self._max_items = max_items
        self._header_tags = header_tags

    def decode(self, data: Any, position: cython.Py_ssize_t) -> Any:
        """Raises nothing but MalformedMessage. Records are slices of `data`, a memoryview."""
        source: _Input = _open(data, position, self._title)
        source.flexible = self._flexible
        source.items_left = self._max_items
        source.take(0)
        if self._header_tags:
            _HEADER.read_tags(source, None)
        return self._body.read(source)


def read_request_header(frame: Any) -> tuple[int, int, int, str, int]:
    """Return API key, version, correlation id, client id ("" for null) and where they end."""
    source: _Input = _open(frame, 0, "the request header")
    key, version, correlation_id = source.integer(2), source.integer(2), source.integer(4)
    source.flexible = False  # The client id keeps its two-byte length in every version.
    client_id = _CLIENT_ID.read(source) or ""
    return key, version, correlation_id, client_id, source.position
