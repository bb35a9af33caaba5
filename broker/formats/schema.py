"""What a parsed schema of any format can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self

from .errors import DataError, SchemaError
from .json_text import dump_value, load_value, text_size
from .limits import MAX_DECODED_SIZE, MAX_MESSAGES, CpuBudget, within_stack


class Incompatibility(NamedTuple):
    kind: str  # Confluent's name for it
    path: str  # where it is
    reason: str  # with <reader> and <writer> in place of the two schemas


class Schema(ABC):
    """Immutable, so threads may share one."""

    type: ClassVar[str]

    references: dict[str, "Schema"]
    """All that it reaches, by the name of the reference. Each comes after those that it needs."""

    name: str | None
    """The full name of the record or the first message, or the title."""

    @property
    @abstractmethod
    def text(self) -> str:
        """The canonical text, which a registry stores and compares. Layout does not affect it."""

    @property
    @abstractmethod
    def normalized(self) -> str:
        """The text for `normalize=true`, which also ignores order that has no meaning."""

    def formatted(self, format: str | None) -> str:
        """The text for the API's `format` parameter. An unknown format gives `text`."""
        return self.text

    def incompatibilities(
        self, writer: "Schema", *, reader_is_new: bool = True, lenient: bool = False
    ) -> list[str]:
        """Why this schema cannot read all that `writer` writes. Empty if it can.

        A backward check is `new.incompatibilities(old)`, and a forward one is
        `old.incompatibilities(new, reader_is_new=False)`. Raises SchemaError past a limit.
        `lenient` is Confluent's LENIENT policy, under which any JSON object may gain or lose
        optional properties.
        """
        if not isinstance(writer, self.__class__):
            reason = f"the <reader> schema is {self.type}, and the <writer> one is {writer.type}"
            found = [Incompatibility("SCHEMA_TYPE_CHANGED", "/", reason)]
        else:
            with within_stack(SchemaError):
                budget = CpuBudget(SchemaError, "Comparing the schemas")
                found = self._compare(writer, budget, lenient)
        reader_word, writer_word = ("new", "old") if reader_is_new else ("old", "new")
        return [
            f"{{errorType:'{kind}', description:'At {path}, "
            f"{reason.replace('<reader>', reader_word).replace('<writer>', writer_word)}'}}"
            for kind, path, reason in list(dict.fromkeys(found))[:MAX_MESSAGES]
        ]

    def encode(self, value: Any, message: str | None = None) -> bytes:
        """The bytes that follow the schema id in a record. Raises DataError.

        `message` names a Protobuf message other than the file's first.
        """
        with _about_data():
            return self._encode(value, message)

    def decode(self, payload: bytes) -> Any:
        """The JSON value of the bytes that follow the schema id. Raises DataError."""
        with _about_data():
            return self._decode(payload)

    def encode_text(self, text: bytes, message: str | None = None) -> bytes:
        """`encode`, for a value that is JSON text."""
        with _about_data():
            return self._encode(load_value(text), message)

    def decode_text(self, payload: bytes) -> bytes:
        """`decode`, as one line of JSON."""
        with _about_data():
            return self._decode_text(payload)

    def _decode_text(self, payload: bytes) -> bytes:
        value = self._decode(payload)
        # A payload holds no names of fields, and its JSON repeats them for every item.
        if text_size(value) > MAX_DECODED_SIZE:
            raise DataError(f"As JSON, the payload has over {MAX_DECODED_SIZE:,} characters")
        return dump_value(value)

    @abstractmethod
    def _compare(self, writer: Self, budget: CpuBudget, lenient: bool) -> list[Incompatibility]: ...

    @abstractmethod
    def _encode(self, value: Any, message: str | None) -> bytes: ...

    @abstractmethod
    def _decode(self, payload: bytes) -> Any: ...


@contextmanager
def _about_data() -> Iterator[None]:
    """A schema that was parsed without `strict` may show its faults only when it is used."""
    try:
        with within_stack(DataError):
            yield
    except SchemaError as error:
        raise DataError(str(error)) from None
