"""Walks over a FileDescriptorProto, and the facts that several stages share."""

import re
from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2

from ..limits import checked_name

File: Any = descriptor_pb2.FileDescriptorProto
Field: Any = descriptor_pb2.FieldDescriptorProto

MAX_FIELD_NUMBER = 2**29 - 1
MAX_ENUM_NUMBER = 2**31 - 1
SCALARS: dict[str, int] = {
    name.removeprefix("TYPE_").lower(): number
    for name, number in Field.Type.items()
    if name not in ("TYPE_GROUP", "TYPE_MESSAGE", "TYPE_ENUM")
}
SCALAR_NAMES = {number: name for name, number in SCALARS.items()}


def join(scope: str, name: str) -> str:
    return f"{scope}.{name}" if scope else name


def nested_messages(parent: Any) -> Any:
    return parent.message_type if isinstance(parent, File) else parent.nested_type


def scopes(file: Any) -> Iterator[tuple[str, Any]]:
    """The file and each of its messages, by full name."""
    waiting = [(file.package, file)]
    while waiting:
        name, parent = waiting.pop()
        yield checked_name(name), parent
        waiting += [(join(name, each.name), each) for each in reversed(nested_messages(parent))]


def fields(file: Any) -> Iterator[tuple[str, Any]]:
    """Every field and extension, with its scope."""
    for name, parent in scopes(file):
        for field in (*getattr(parent, "field", ()), *parent.extension):
            yield name, field


def elements_with_options(file: Any) -> Iterator[tuple[str, Any]]:
    """Each with the scope in which the names of its options are looked up."""
    for name, parent in scopes(file):
        elements = [parent, *parent.extension]
        for enum in parent.enum_type:
            elements += [enum, *enum.value]
        if parent is file:
            for service in file.service:
                elements += [service, *service.method]
        else:
            elements += [*parent.field, *parent.oneof_decl, *parent.extension_range]
        yield from ((name, each) for each in elements if each.HasField("options"))


def json_name(field_name: str) -> str:
    return re.sub(r"_+(.?)", lambda match: match[1].upper(), field_name)


def entry_name(field_name: str) -> str:
    """The name of the message that holds a key and a value of this map."""
    return json_name(f"_{field_name}") + "Entry"


def real_oneof(field: Any) -> int | None:
    """The index of its oneof, but not of the one that stands for `optional` in proto3."""
    in_oneof = field.HasField("oneof_index") and not field.proto3_optional
    return field.oneof_index if in_oneof else None


def written_label(field: Any, syntax: str) -> str:
    """The word that comes before the field's type, if any."""
    if field.label != Field.LABEL_OPTIONAL:
        return "repeated" if field.label == Field.LABEL_REPEATED else "required"
    is_proto2 = syntax in ("", "proto2")
    return "optional" if field.proto3_optional or (is_proto2 and real_oneof(field) is None) else ""
