import base64
import re
from functools import cached_property
from typing import Any, Self

from google.protobuf.message import DecodeError

from ..errors import SchemaError
from ..limits import CpuBudget, within_stack
from ..schema import Incompatibility, Schema
from . import codec, options
from .built_in import BUILT_IN, built_in, used_by
from .compatibility import Comparison
from .linking import OWN_NAME, Linker
from .parser import parse_source
from .printing import print_source
from .tree import File, elements_with_options, join

# No .proto text can match, since each of its statements ends with ; or }.
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")


class ProtobufSchema(Schema):
    type = "PROTOBUF"

    def __init__(self, text: str, references: dict[str, Schema], *, strict: bool) -> None:
        self.references = references
        if _BASE64.fullmatch(text.strip()):
            text = self._text_of_descriptor(text.strip())
        file = parse_source(text)
        self._text = print_source(file)
        self._linker = self._linked(file)
        options.interpret(self._linker)
        if strict:
            _ = self._linker.pool
        self.name = join(file.package, file.message_type[0].name) if file.message_type else None

    def _text_of_descriptor(self, encoded: str) -> str:
        try:
            linker = self._linked(File.FromString(base64.b64decode(encoded)))
            _ = linker.pool
            return print_source(options.as_source(linker, keep_indexes=True, keep_text=False))
        except SchemaError:
            raise
        except (DecodeError, ValueError, TypeError, LookupError):
            raise SchemaError("The schema is neither .proto text nor a base64 descriptor") from None

    def _linked(self, file: Any) -> Linker:
        imports: dict[str, Any] = {}
        self._gather(file, imports, set())
        linker = Linker(file, imports)
        try:
            linker.link()
        except SchemaError:
            # Confluent finds a built-in type even if its file is not imported.
            if not (missing := [name for name in used_by(file) if name not in imports]):
                raise
            file.dependency.extend(missing)
            return self._linked(file)
        return linker

    def _gather(self, file: Any, imports: dict[str, Any], seen: set[str]) -> None:
        for name in file.dependency:
            reference = self.references.get(name)
            if name in seen or not (reference or name in BUILT_IN):
                continue
            seen.add(name)
            assert isinstance(reference, ProtobufSchema | None)
            imported = reference._linker.file if reference else built_in(name)
            self._gather(imported, imports, seen)
            imports[name] = imported

    @property
    def text(self) -> str:
        return self._text

    @cached_property
    def normalized(self) -> str:
        with within_stack(SchemaError):
            source = options.as_source(self._linker, keep_indexes=False, keep_text=True)
            return print_source(source, normalize=True)

    def formatted(self, format: str | None) -> str:
        match (format or "").lower():
            case "serialized":
                return self._serialized
            case "ignore_extensions":
                return print_source(options.without_extensions(parse_source(self._text)))
        return self._text

    @cached_property
    def _serialized(self) -> str:
        file = File()
        file.CopyFrom(self._linker.file)
        file.name = OWN_NAME
        for _, element in elements_with_options(file):
            del element.options.uninterpreted_option[:]
        return base64.b64encode(file.SerializeToString(deterministic=True)).decode()

    def _compare(self, writer: Self, budget: CpuBudget, lenient: bool) -> list[Incompatibility]:
        return list(Comparison(self._linker, writer._linker, budget).of_files())

    def _encode(self, value: Any, message: str | None) -> bytes:
        return codec.encode(self._linker, value, message)

    def _decode(self, payload: bytes) -> Any:
        return codec.decode(self._linker, payload)
