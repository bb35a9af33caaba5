"""The text of a .proto file, as its source. It takes proto2, proto3 and editions."""

from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, text_encoding

from ..errors import SchemaError
from ..limits import CpuBudget
from .option_text import read_option, read_value
from .tokens import Tokenizer
from .tree import (
    MAX_ENUM_NUMBER,
    MAX_FIELD_NUMBER,
    SCALARS,
    Field,
    File,
    entry_name,
    nested_messages,
)

_FIELD_NUMBERS = range(1, MAX_FIELD_NUMBER + 1)
_ENUM_NUMBERS = range(-MAX_ENUM_NUMBER - 1, MAX_ENUM_NUMBER + 1)
_LABELS = {name.removeprefix("LABEL_").lower(): number for name, number in Field.Label.items()}
_NOT_INTEGERS = (0, Field.TYPE_BOOL, Field.TYPE_FLOAT, Field.TYPE_DOUBLE)  # 0 is a named type


def parse_source(text: str) -> Any:
    return _Parser(text).parse()


class _Parser:
    def __init__(self, text: str) -> None:
        self._in = Tokenizer(text)
        self._file = File()
        self._budget = CpuBudget(SchemaError, "Parsing the schema")

    def parse(self) -> Any:
        tokens, file = self._in, self._file
        if tokens.text in ("syntax", "edition"):
            self._syntax()
        while tokens.kind != "end":
            self._budget.spend()
            if not file.package and tokens.accept("package"):
                file.package = tokens.dotted_name()
                tokens.expect(";")
            elif tokens.accept("import"):
                if tokens.accept("public"):
                    file.public_dependency.append(len(file.dependency))
                tokens.accept("weak")
                file.dependency.append(tokens.string())
                tokens.expect(";")
            elif tokens.accept("service"):
                self._service(file.service.add(name=tokens.word()))
            elif not (self._common(file) or self._definition(file)):
                tokens.expected("message, enum, service, extend, import or option")
        return file

    def _syntax(self) -> None:
        keyword = self._in.take()
        self._in.expect("=")
        name = self._in.string()
        editions = getattr(descriptor_pb2, "Edition", {}).keys()  # which older packages lack
        if keyword == "syntax" and name in ("proto2", "proto3"):
            self._file.syntax = name
        elif keyword == "edition" and name.isdecimal() and f"EDITION_{name}" in editions:
            self._file.syntax = "editions"
            self._file.edition = f"EDITION_{name}"
        else:
            self._in.fail(f"the {keyword} {name!r} is not one that this protobuf package knows")
        self._in.expect(";")

    def _block(self, element: Any) -> Iterator[None]:
        """Stops at each statement between braces, except for those that `_common` reads."""
        self._in.expect("{")
        with self._in.nested():
            while not self._in.accept("}"):
                self._budget.spend()
                if not self._common(element):
                    yield

    def _common(self, element: Any) -> bool:
        if element is not None and self._in.accept("option"):
            read_option(self._in, element.options)
            self._in.expect(";")
            return True
        return self._in.accept(";")

    def _definition(self, parent: Any) -> bool:
        tokens = self._in
        if tokens.accept("message"):
            self._message(nested_messages(parent).add(name=tokens.word()))
        elif tokens.accept("enum"):
            self._enum(parent.enum_type.add(name=tokens.word()))
        elif tokens.accept("extend"):
            extendee = tokens.dotted_name()
            for _ in self._block(None):
                self._field(parent.extension.add(extendee=extendee), parent)
        else:
            return False
        return True

    def _message(self, message: Any) -> None:
        tokens = self._in
        entries = []
        for _ in self._block(message):
            if tokens.accept("oneof"):
                index = len(message.oneof_decl)
                for _ in self._block(message.oneof_decl.add(name=tokens.word())):
                    self._field(message.field.add(oneof_index=index), message)
            elif tokens.accept("reserved"):
                self._reserved(message, _FIELD_NUMBERS, past_end=1)
            elif tokens.accept("extensions"):
                self._extension_ranges(message)
            elif tokens.text == "map" and tokens.peek() == "<":
                entries.append(self._map(message.field.add()))
            elif not self._definition(message):
                self._field(message.field.add(), message)
        # Last, because Confluent's message indexes count only the messages that the text shows.
        message.nested_type.extend(entries)
        taken = {each.name for each in (*message.field, *message.oneof_decl)}
        for field in message.field:
            if field.proto3_optional:
                name = field.name if field.name.startswith("_") else f"_{field.name}"
                while name in taken:
                    name = f"X{name}"
                taken.add(name)
                field.oneof_index = len(message.oneof_decl)
                message.oneof_decl.add(name=name)

    def _field(self, field: Any, parent: Any) -> None:
        tokens = self._in
        self._label(field)
        if tokens.text == "group" and self._file.syntax in ("", "proto2"):
            tokens.take()
            field.type, field.type_name = Field.TYPE_GROUP, tokens.text
            self._name_and_number(field)
            field.name = field.name.lower()
            self._message(nested_messages(parent).add(name=field.type_name))
        else:
            self._type(field)
            self._name_and_number(field)
            tokens.expect(";")

    def _label(self, field: Any) -> None:
        tokens, syntax = self._in, self._file.syntax
        allowed = {"proto3": ["optional", "repeated"], "editions": ["repeated"]}.get(
            syntax, _LABELS
        )
        field.label = Field.LABEL_OPTIONAL
        if tokens.text in _LABELS:
            if field.HasField("oneof_index") or tokens.text not in allowed:
                tokens.fail(f"a field cannot be {tokens.text} here")
            if syntax == "proto3" and tokens.text == "optional":
                field.proto3_optional = True
            field.label = _LABELS[tokens.take()]
        elif allowed is _LABELS and not field.HasField("oneof_index"):
            tokens.expected("optional, required or repeated, as the syntax is not proto3")

    def _type(self, field: Any) -> None:
        name = self._in.dotted_name()
        if name in SCALARS:
            field.type = SCALARS[name]
        else:
            field.type_name = name

    def _map(self, field: Any) -> Any:
        entry = descriptor_pb2.DescriptorProto(options={"map_entry": True})
        self._in.take()
        for number, (sign, name) in enumerate([("<", "key"), (",", "value")], 1):
            self._in.expect(sign)
            self._type(entry.field.add(name=name, number=number, label=Field.LABEL_OPTIONAL))
        self._in.expect(">")
        self._name_and_number(field)
        self._in.expect(";")
        field.label = Field.LABEL_REPEATED
        field.type_name = entry.name = entry_name(field.name)
        return entry

    def _name_and_number(self, field: Any) -> None:
        tokens = self._in
        field.name = tokens.word()
        tokens.expect("=")
        field.number = tokens.integer(_FIELD_NUMBERS)
        for _ in self._brackets():
            if tokens.accept("json_name"):
                tokens.expect("=")
                field.json_name = tokens.string()
            elif tokens.accept("default"):
                tokens.expect("=")
                field.default_value = self._default(field.type if field.HasField("type") else 0)
            else:
                read_option(tokens, field.options)

    def _default(self, type: int) -> str:
        if type == Field.TYPE_STRING:
            return self._in.string()
        if type == Field.TYPE_BYTES:
            # Confluent's registry prints a default of bytes without its quotes.
            raw = self._in.binary() if self._in.kind == "string" else self._in.take().encode()
            return str(text_encoding.CEscape(raw, False))
        if type in _NOT_INTEGERS:
            return read_value(self._in)
        return str(self._in.integer(range(-(2**63), 2**64)))

    def _brackets(self) -> Iterator[None]:
        """Stops at each option of a list in square brackets, if one comes."""
        if self._in.accept("["):
            yield
            while self._in.accept(","):
                yield
            self._in.expect("]")

    def _ranges(self, numbers: range, past_end: int) -> Iterator[dict[str, int]]:
        while True:
            start = last = self._in.integer(numbers)
            if self._in.accept("to"):
                to_max = self._in.accept("max")
                last = numbers[-1] if to_max else self._in.integer(range(start, numbers.stop))
            yield {"start": start, "end": last + past_end}
            if not self._in.accept(","):
                return

    def _reserved(self, element: Any, numbers: range, past_end: int) -> None:
        tokens = self._in
        if tokens.kind in ("string", "word"):
            read = tokens.word if self._file.syntax == "editions" else tokens.string
            element.reserved_name.append(read())
            while tokens.accept(","):
                element.reserved_name.append(read())
        else:
            for bounds in self._ranges(numbers, past_end):
                element.reserved_range.add(**bounds)
        tokens.expect(";")

    def _extension_ranges(self, message: Any) -> None:
        ranges = [message.extension_range.add(**each) for each in self._ranges(_FIELD_NUMBERS, 1)]
        for _ in self._brackets():
            read_option(self._in, ranges[0].options)
        for other in ranges[1:] if ranges[0].HasField("options") else ():
            self._budget.spend()
            other.options.CopyFrom(ranges[0].options)
        self._in.expect(";")

    def _enum(self, enum: Any) -> None:
        tokens = self._in
        for _ in self._block(enum):
            if tokens.accept("reserved"):
                self._reserved(enum, _ENUM_NUMBERS, past_end=0)
                continue
            value = enum.value.add(name=tokens.word())
            tokens.expect("=")
            value.number = tokens.integer(_ENUM_NUMBERS)
            for _ in self._brackets():
                read_option(tokens, value.options)
            tokens.expect(";")

    def _service(self, service: Any) -> None:
        tokens = self._in
        for _ in self._block(service):
            tokens.expect("rpc")
            method = service.method.add(name=tokens.word())
            self._method_type(method, "input_type", "client_streaming")
            tokens.expect("returns")
            self._method_type(method, "output_type", "server_streaming")
            if not tokens.accept(";"):
                for _ in self._block(method):
                    tokens.expected("an option")

    def _method_type(self, method: Any, type: str, streaming: str) -> None:
        self._in.expect("(")
        if self._in.accept("stream"):
            setattr(method, streaming, True)
        setattr(method, type, self._in.dotted_name())
        self._in.expect(")")
