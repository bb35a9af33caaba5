"""Which changes to a .proto file Confluent's registry refuses. Fields are matched by number."""

from collections.abc import Iterator
from typing import Any

from ..limits import MAX_MESSAGES, CpuBudget
from ..schema import Incompatibility
from .linking import Linker, Symbol
from .tree import SCALAR_NAMES, Field, join, nested_messages, real_oneof, written_label

# Types that are written alike share a name here.
_ENCODINGS = {
    **dict.fromkeys(["int32", "int64", "uint32", "uint64", "bool", "enum"], "varint"),
    **dict.fromkeys(["sint32", "sint64"], "zigzag"),
    **dict.fromkeys(["string", "bytes"], "bytes"),
    "sfixed32": "fixed32",
    "sfixed64": "fixed64",
}


class Comparison:
    def __init__(self, reader: Linker, writer: Linker, budget: CpuBudget) -> None:
        self._reader = reader
        self._writer = writer
        self._budget = budget
        self._imported: dict[tuple[str, str], list[Incompatibility]] = {}

    def of_files(self) -> Iterator[Incompatibility]:
        reader, writer = self._reader.file, self._writer.file
        if reader.package != writer.package:
            names = reader.package or "none", writer.package or "none"
            reason = "the <reader> package is {}, and the <writer> one is {}".format(*names)
            yield Incompatibility("PACKAGE_CHANGED", "package", reason)
        yield from self._nested(Symbol(reader, reader), Symbol(writer, writer), "")

    def _nested(self, reader: Symbol, writer: Symbol, path: str) -> Iterator[Incompatibility]:
        kept = {message.name: message for message in nested_messages(reader.element)}
        for message in nested_messages(writer.element):
            place = join(path, message.name)
            if message.options.map_entry:
                continue
            if message.name in kept:
                pair = Symbol(kept[message.name], reader.file), Symbol(message, writer.file)
                yield from self._message(*pair, place)
            else:
                reason = "the <reader> schema lacks this message of the <writer> schema"
                yield Incompatibility("MESSAGE_REMOVED", place, reason)

    def _message(self, reader: Symbol, writer: Symbol, path: str) -> Iterator[Incompatibility]:
        read = {field.number: field for field in reader.element.field}
        written = {field.number: field for field in writer.element.field}
        for number in sorted(read.keys() | written.keys()):
            self._budget.spend()
            field = read.get(number) or written[number]
            place = f"{path}.{field.name} (field {number})"
            if number in read and number in written:
                labels = (
                    written_label(field, reader.file.syntax),
                    written_label(written[number], writer.file.syntax),
                )
                yield from self._field(field, written[number], labels, place)
            elif field.label == Field.LABEL_REQUIRED and number in read:
                reason = "the <reader> schema requires this field, and the <writer> one lacks it"
                yield Incompatibility("REQUIRED_FIELD_ADDED", place, reason)
            elif field.label == Field.LABEL_REQUIRED:
                reason = "the <writer> schema requires this field, and the <reader> one lacks it"
                yield Incompatibility("REQUIRED_FIELD_REMOVED", place, reason)
        read_oneofs, written_oneofs = _oneofs(reader.element), _oneofs(writer.element)
        for name, members in written_oneofs.items():
            lost = [field for field in members if field.number not in read]
            if name in read_oneofs or len(lost) < len(members):  # a whole oneof may be removed
                for field in lost:
                    place = f"{path}.{field.name} (field {field.number})"
                    reason = f"the <reader> schema lacks this field of the <writer> oneof {name}"
                    yield Incompatibility("ONEOF_FIELD_REMOVED", place, reason)
        for name, members in read_oneofs.items():
            yield from _exclusive(f"{path}.{name}", members, written)
        yield from self._nested(reader, writer, path)

    def _field(
        self, reader: Any, writer: Any, labels: tuple[str, str], path: str
    ) -> Iterator[Incompatibility]:
        read = self._reader.messages.get(reader.type_name[1:])
        written = self._writer.messages.get(writer.type_name[1:])
        types = (
            f"the <reader> type {_type(reader, read)} cannot read "
            f"the <writer> {_type(writer, written)}"
        )
        if _kind(read) != _kind(written):
            yield Incompatibility("FIELD_KIND_CHANGED", path, types)
        elif read is None or written is None:
            if _encoding(reader) != _encoding(writer):
                yield Incompatibility("FIELD_SCALAR_KIND_CHANGED", path, types)
            elif all(labels) and labels[0] != labels[1] and _encoding(reader) != "bytes":
                reason = "the <reader> number is {}, and the <writer> one is {}".format(*labels)
                yield Incompatibility("FIELD_NUMERIC_LABEL_CHANGED", path, reason)
        elif _kind(read) == "map":
            for pair in zip(read.element.field, written.element.field, strict=False):
                yield from self._field(*pair, ("", ""), path)
        elif _local_name(reader, read) != _local_name(writer, written):
            yield Incompatibility("FIELD_NAMED_TYPE_CHANGED", path, types)
        elif read.file is not self._reader.file or written.file is not self._writer.file:
            # The files' own messages are compared where they are defined.
            names = reader.type_name, writer.type_name
            if names not in self._imported:
                self._imported[names] = []  # what a message that contains itself finds meanwhile
                found = dict.fromkeys(self._message(read, written, reader.type_name[1:]))
                self._imported[names] = list(found)[:MAX_MESSAGES]
            if self._imported[names]:
                yield Incompatibility("FIELD_NAMED_TYPE_CHANGED", path, types)
                yield from self._imported[names]


def _oneofs(message: Any) -> dict[str, list[Any]]:
    members: dict[str, list[Any]] = {}
    for field in message.field:
        if (index := real_oneof(field)) is not None:
            members.setdefault(message.oneof_decl[index].name, []).append(field)
    return members


def _exclusive(path: str, members: list[Any], written: dict[int, Any]) -> Iterator[Incompatibility]:
    """A reader's oneof keeps only one of the fields that a writer could set together."""
    known = [written[field.number] for field in members if field.number in written]
    oneofs = [real_oneof(field) for field in known]
    alone = oneofs.count(None)
    if alone + len(set(oneofs) - {None}) > 1:
        kind = "MULTIPLE_FIELDS_MOVED_TO_ONEOF" if alone > 1 else "FIELD_MOVED_TO_EXISTING_ONEOF"
        names = ", ".join(field.name for field in known)
        reason = f"the <reader> oneof holds one of {names}, and the <writer> schema can set several"
        yield Incompatibility(kind, path, reason)


def _kind(message: Symbol | None) -> str:
    if message is None:
        return "scalar"
    return "map" if message.element.options.map_entry else "message"


def _type(field: Any, message: Symbol | None) -> str:
    return "map" if _kind(message) == "map" else field.type_name[1:] or SCALAR_NAMES[field.type]


def _encoding(field: Any) -> str:
    name = SCALAR_NAMES.get(field.type, "enum")
    return _ENCODINGS.get(name, name)


def _local_name(field: Any, message: Symbol) -> str:
    return str(field.type_name.removeprefix(f".{message.file.package}.").lstrip("."))
