"""A file's source as text, in the layout of Confluent's registry. Comments are not kept."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

from google.protobuf import descriptor_pb2

from ..limits import checked_text
from .option_text import indented, listed, option_name
from .tokens import quoted
from .tree import (
    MAX_ENUM_NUMBER,
    MAX_FIELD_NUMBER,
    SCALAR_NAMES,
    Field,
    entry_name,
    nested_messages,
    real_oneof,
    written_label,
)


def print_source(file: Any, *, normalize: bool = False) -> str:
    """`normalize` sorts what has no order. Messages have one: records name them by index."""
    return _Printer(file, normalize).print()


class _Printer:
    def __init__(self, file: Any, normalize: bool) -> None:
        self._file = file
        self._normalize = normalize

    def print(self) -> str:
        file = self._file
        head = ""
        if file.syntax == "editions":
            edition = descriptor_pb2.Edition.Name(file.edition).removeprefix("EDITION_")
            head = f'edition = "{edition}";\n'
        elif file.syntax == "proto3" or (file.syntax and not self._normalize):
            head = f"syntax = {quoted(file.syntax)};\n"
        if file.package:
            head += f"package {file.package};\n"
        public = dict.fromkeys(file.dependency[index] for index in file.public_dependency)
        private = [name for name in dict.fromkeys(file.dependency) if name not in public]
        imports = [f"import {quoted(name)};\n" for name in self._sorted(private, str)]
        imports += [f"import public {quoted(name)};\n" for name in self._sorted(public, str)]
        services = [self._service(service) for service in file.service]
        sections = [imports, self._options(file), self._types(file), self._extends(file), services]
        return checked_text(head + "".join("\n" + "".join(each) for each in sections if each))

    def _sorted(self, items: Iterable[Any], key: Callable[[Any], Any]) -> list[Any]:
        return sorted(items, key=key) if self._normalize else list(items)

    def _types(self, parent: Any) -> list[str]:
        # A group or a map prints its message in place.
        fields = (*getattr(parent, "field", ()), *parent.extension)
        groups = {_last_name(field) for field in fields if field.type == Field.TYPE_GROUP}
        return [
            _block(f"message {message.name}", *self._body(message))
            for message in nested_messages(parent)
            if not message.options.map_entry and message.name not in groups
        ] + [self._enum(enum) for enum in parent.enum_type]

    def _body(self, message: Any) -> list[list[str]]:
        nested = {each.name: each for each in message.nested_type}
        by_oneof: dict[int | None, list[str]] = {}
        for field in self._sorted(message.field, lambda field: field.number):
            by_oneof.setdefault(real_oneof(field), []).append(self._field(field, nested))
        oneofs = [
            _block(f"oneof {oneof.name}", self._options(oneof), fields)
            for index, fields in by_oneof.items()
            if index is not None and (oneof := message.oneof_decl[index])
        ]
        extension_ranges = [
            f"extensions {_range(r.start, r.end - 1, MAX_FIELD_NUMBER)}{self._inline(r)};\n"
            for r in self._sorted(message.extension_range, lambda r: r.start)
        ]
        return [
            self._reserved(message, MAX_FIELD_NUMBER, past_end=1),
            self._options(message),
            by_oneof.get(None, []),
            oneofs,
            extension_ranges,
            self._extends(message),
            self._types(message),
        ]

    def _field(self, field: Any, nested: dict[str, Any]) -> str:
        special = []
        if field.HasField("default_value"):
            special.append(f"default = {_default(field)}")
        if field.HasField("json_name"):
            special.append(f"json_name = {quoted(field.json_name)}")
        tail = f" = {field.number}{self._inline(field, special)}"
        label = written_label(field, self._file.syntax)
        label += " " if label else ""
        inner = nested.get(_last_name(field))
        if inner and field.type == Field.TYPE_GROUP:
            return _block(f"{label}group {inner.name}{tail}", *self._body(inner))
        if inner and inner.options.map_entry and inner.name == entry_name(field.name):
            key, value = (_type(each) for each in inner.field)
            return f"map<{key}, {value}> {field.name}{tail};\n"
        return f"{label}{_type(field)} {field.name}{tail};\n"

    def _extends(self, parent: Any) -> list[str]:
        nested = {each.name: each for each in nested_messages(parent)}
        fields = self._sorted(parent.extension, lambda field: (field.extendee, field.number))
        return [
            _block(f"extend {extendee}", [self._field(field, nested) for field in group])
            for extendee, group in groupby(fields, lambda field: field.extendee)
        ]

    def _enum(self, enum: Any) -> str:
        values = [
            f"{value.name} = {value.number}{self._inline(value)};\n"
            for value in self._sorted(enum.value, self._enum_order)
        ]
        reserved = self._reserved(enum, MAX_ENUM_NUMBER, past_end=0)
        return _block(f"enum {enum.name}", reserved + self._options(enum) + values)

    @staticmethod
    def _enum_order(value: Any) -> tuple[bool, int, str]:
        return value.number != 0, value.number, value.name  # proto3 needs zero to come first

    def _reserved(self, element: Any, highest: int, past_end: int) -> list[str]:
        ranges = self._sorted(element.reserved_range, lambda each: each.start)
        spell = str if self._file.syntax == "editions" else quoted
        kinds = [
            [_range(each.start, each.end - past_end, highest) for each in ranges],
            [spell(name) for name in self._sorted(element.reserved_name, str)],
        ]
        if self._normalize:
            kinds = [[item] for kind in kinds for item in kind]
        return [f"reserved {', '.join(kind)};\n" for kind in kinds if kind]

    def _service(self, service: Any) -> str:
        methods = []
        for method in service.method:
            request = "stream " * method.client_streaming + method.input_type
            response = "stream " * method.server_streaming + method.output_type
            text = f"rpc {method.name} ({request}) returns ({response})"
            options = self._options(method)
            methods.append((_block(text, options).rstrip() if options else text) + ";\n")
        return _block(f"service {service.name}", self._options(service), methods)

    def _assignments(self, element: Any, special: Iterable[str] = ()) -> list[str]:
        options = element.options.uninterpreted_option
        texts = [f"{option_name(option)} = {option.aggregate_value}" for option in options]
        return self._sorted([*texts, *special], lambda text: text.lstrip("(").partition(" =")[0])

    def _options(self, element: Any) -> list[str]:
        return [f"option {text};\n" for text in self._assignments(element)]

    def _inline(self, element: Any, special: Iterable[str] = ()) -> str:
        texts = self._assignments(element, special)
        if len(texts) > 1:
            return " " + listed("[]", texts)
        return f" [{texts[0]}]" if texts else ""


def _block(head: str, *sections: list[str]) -> str:
    body = "".join("\n" + indented(section) for section in sections if section)
    return f"{head} {{{body}}}\n"


def _type(field: Any) -> str:
    return str(field.type_name or SCALAR_NAMES[field.type])


def _last_name(field: Any) -> str:
    return str(field.type_name.rpartition(".")[2])


def _default(field: Any) -> str:
    if field.type == Field.TYPE_BYTES:
        return f'"{field.default_value}"'  # a descriptor holds it escaped
    is_string = field.type == Field.TYPE_STRING
    return quoted(field.default_value) if is_string else str(field.default_value)


def _range(first: int, last: int, highest: int) -> str:
    return str(first) if first == last else f"{first} to {'max' if last >= highest else last}"
