from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from .. import json_text
from ..errors import SchemaError
from ..limits import CpuBudget, checked_text, within_stack
from ..schema import Incompatibility, Schema
from .compatibility import Comparison
from .defaults import check_defaults
from .printing import Printer
from .types import Type, TypeBuilder

if TYPE_CHECKING:
    from .codec import AvroCodec


class AvroSchema(Schema):
    type = "AVRO"

    def __init__(self, text: str, references: dict[str, Schema], *, strict: bool) -> None:
        self.references = references
        self._imported: dict[str, Type] = {}
        for reference in references.values():
            assert isinstance(reference, AvroSchema)
            self._imported |= reference._defined
        builder = TypeBuilder(self._imported, strict)
        self._root = builder.build(json_text.load(text, comments=True))
        self._defined: dict[str, Type] = builder.defined
        # Some clients send a schema with its references written out inside it.
        for name in self._defined.keys() & self._imported.keys():
            if Printer().print(self._defined[name]) != Printer().print(self._imported[name]):
                raise SchemaError(f"The type {name!r} is defined differently in a reference")
        if strict:
            check_defaults(self._defined.values())
        self.name = self._root.name if self._root.kind == "record" else None
        self._text = self._printed(Printer(self._imported))

    @property
    def text(self) -> str:
        return self._text

    @cached_property
    def normalized(self) -> str:
        return self._printed(Printer(self._imported, normalize=True))

    def formatted(self, format: str | None) -> str:
        return self._printed(Printer()) if (format or "").lower() == "resolved" else self.text

    def _printed(self, printer: Printer) -> str:
        with within_stack(SchemaError):
            return checked_text(json_text.dump(printer.print(self._root)))

    def _compare(self, writer: Self, budget: CpuBudget, lenient: bool) -> list[Incompatibility]:
        return Comparison(budget).of(self._root, writer._root, self._root.short_name or "value")

    def _encode(self, value: Any, message: str | None) -> bytes:
        return self._codec.encode(value)

    def _decode(self, payload: bytes) -> Any:
        return self._codec.decode(payload)

    @cached_property
    def _codec(self) -> "AvroCodec":
        from .codec import AvroCodec  # a registry that only registers never imports fastavro

        return AvroCodec(self._root)
