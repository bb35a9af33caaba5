"""Reads a declaration's annotations: which fields a version has, and in what shape."""

from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Struct

from .errors import ErrorCode
from .types import NullableSince, Records, Since, Tag, Until, Wire

Marker = TypeVar("Marker")


class Fixed(Struct):
    format: str
    is_error_code: bool = False


class Text(Struct):
    nullable: bool


class Blob(Struct):
    nullable: bool
    is_records: bool


class Array(Struct):
    nullable: bool
    item: "Shape"


class Composite(Struct):
    """A struct. Where it may be null, one byte goes first: 1, or `null_marker`."""

    cls: type[Struct]
    fields: "list[Field]"
    tagged: "dict[int, Field]"
    null_marker: int | None = None


Shape = Fixed | Text | Blob | Array | Composite


class Field(Struct):
    name: str
    shape: Shape
    default: Any


def layout_of(cls: type[Struct], version: int) -> Composite:
    """The struct as it is on the wire in one version."""
    fields: list[Field] = []
    tagged: dict[int, Field] = {}
    for declared in declared_fields(cls):
        since, until = _marker(declared.type, Since), _marker(declared.type, Until)
        if (since and version < since.version) or (until and version > until.version):
            continue
        factory = declared.default_factory
        default = declared.default if factory is msgspec.NODEFAULT else factory()
        field = Field(declared.name, _shape(declared.type, version), default)
        if tag := _marker(declared.type, Tag):
            tagged[tag.number] = field
        else:
            fields.append(field)
    return Composite(cls, fields, dict(sorted(tagged.items())))


declared_fields = cache(msgspec.structs.fields)


def _marker(hint: Any, kind: type[Marker]) -> Marker | None:
    return next((m for m in getattr(hint, "__metadata__", ()) if isinstance(m, kind)), None)


def _shape(hint: Any, version: int) -> Shape:
    if wire := _marker(hint, Wire):
        return Fixed(wire.format)
    base = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    nullable = False
    if get_origin(base) in (Union, UnionType):
        (base,) = (member for member in get_args(base) if member is not NoneType)
        since = _marker(hint, NullableSince)
        nullable = since is None or version >= since.version

    if base is bool:
        return Fixed("?")
    if base is ErrorCode:
        return Fixed("h", is_error_code=True)
    if base is str:
        return Text(nullable)
    if base is bytes or base is Records:
        return Blob(nullable, is_records=base is Records)
    if get_origin(base) is list:
        return Array(nullable, _shape(get_args(base)[0], version))
    if isinstance(base, type) and issubclass(base, Struct):
        composite = layout_of(base, version)
        if nullable:
            composite.null_marker = 0 if _marker(hint, Tag) else -1
        return composite
    raise TypeError(f"{hint} has no form on the wire")
