"""Resolves the names in a file, against itself and all that it imports."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from google.protobuf import descriptor_pool

from ..errors import SchemaError
from ..limits import CpuBudget
from .tree import Field, File, fields, join, scopes

OWN_NAME = "default"  # a registered schema has no file name, and this is what Confluent puts


class Symbol(NamedTuple):
    element: Any
    file: Any


class Linker:
    """A file, and the descriptors that it reaches by imports, each after those that it needs."""

    def __init__(self, file: Any, imports: Mapping[str, Any]) -> None:
        self.file = file
        self._imports = imports
        self.messages: dict[str, Symbol] = {}
        self.extensions: dict[str, Symbol] = {}
        self._enums: dict[str, Symbol] = {}
        for each in (*imports.values(), file):
            for name, parent in scopes(each):
                if parent is not each:
                    self.messages[name] = Symbol(parent, each)
                self._enums |= {join(name, e.name): Symbol(e, each) for e in parent.enum_type}
                self.extensions |= {join(name, e.name): Symbol(e, each) for e in parent.extension}

    def link(self) -> None:
        """Gives every type that the file names its full name."""
        types = self.messages | self._enums
        budget = CpuBudget(SchemaError, "Parsing the schema")
        for scope, field in fields(self.file):
            budget.spend()
            user = join(scope, field.name)
            if field.extendee:
                field.extendee = self._full_name(field.extendee, scope, self.messages, user)
            if field.type_name:
                field.type_name = self._full_name(field.type_name, scope, types, user)
                if field.type_name[1:] in self._enums:
                    field.type = Field.TYPE_ENUM
                elif field.type != Field.TYPE_GROUP:
                    field.type = Field.TYPE_MESSAGE
        for service in self.file.service:
            for method in service.method:
                for side in ("input_type", "output_type"):
                    name, scope = getattr(method, side), self.file.package
                    setattr(method, side, self._full_name(name, scope, self.messages, method.name))

    def _full_name(self, name: str, scope: str, symbols: Mapping[str, Symbol], user: str) -> str:
        if found := resolve(name, scope, symbols):
            return f".{found}"
        reason = f"The type {name} of {user} is neither defined nor imported"
        if missing := [each for each in self.file.dependency if each not in self._imports]:
            reason += f". No reference is given for {', '.join(missing)}"
        raise SchemaError(reason)

    @cached_property
    def pool(self) -> Any:
        """The library's own view of the files. Building it checks them as protoc would."""
        pool = descriptor_pool.DescriptorPool()
        added: list[str] = []
        for name, file in (*self._imports.items(), (OWN_NAME, self.file)):
            copy = File()
            copy.CopyFrom(file)
            copy.name = name
            # As with Confluent, a file sees all that is reached, and may import what is not.
            copy.dependency[:] = added
            del copy.public_dependency[:], copy.weak_dependency[:]
            if copy.syntax == "proto3":
                _start_enums_at_zero(copy)
            try:
                pool.Add(copy)
                pool.FindFileByName(name)
            except (TypeError, KeyError, ValueError) as error:
                reason = str(error).removeprefix("Couldn't build proto file into descriptor pool: ")
                where = "The schema" if file is self.file else f"The import {name}"
                raise SchemaError(f"{where} is not valid Protobuf: {reason}") from None
            added.append(name)
        return pool


def _start_enums_at_zero(file: Any) -> None:
    """The library insists on it. Confluent does not, and Kafka Connect writes such enums."""
    for _, parent in scopes(file):
        for enum in parent.enum_type:
            if all(value.number for value in enum.value):
                enum.value.add(name=f"{enum.name}_ZERO_", number=0)
            enum.value.sort(key=lambda value: value.number != 0)


def resolve(name: str, scope: str, symbols: Mapping[str, Symbol]) -> str | None:
    """Looks in the scope, and then in each scope around it."""
    if name.startswith("."):
        name, scope = name[1:], ""
    while join(scope, name) not in symbols:
        if not scope:
            return None
        scope = scope.rpartition(".")[0]
    return join(scope, name)
