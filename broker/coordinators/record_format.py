"""Kafka's framing of coordinator records: the key leads with a type, the value with a version."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from ...protocol.codec import decode, encode
from ...protocol.encoding import Encoder
from ...protocol.records import Record

_MOST_KEYS_KEPT = 8192

#: A key and a value of the types that a `RecordFormat` lists. A value of None deletes the key.
Entry = tuple[Any, Any]


class RecordType(Struct, frozen=True):
    """One kind of record, with a frozen key. `version` is the one to write, or picks it."""

    number: int
    key: type[Struct]
    value: type[Struct]
    version: int | Callable[[Any], int] = 0
    flexible_from: int = 0


class _Values:
    """Writes the values of one kind of record."""

    __slots__ = ("by_version", "kind")

    def __init__(self, kind: RecordType) -> None:
        self.kind = kind
        #: What a value begins with, and the encoder of the rest.
        self.by_version: dict[int, tuple[bytes, Encoder]] = {}

    def add(self, version: int) -> tuple[bytes, Encoder]:
        encoder = Encoder(self.kind.value, version, version >= self.kind.flexible_from)
        return self.by_version.setdefault(version, (version.to_bytes(2), encoder))


class RecordFormat:
    """The kinds of record in one internal topic."""

    def __init__(self, types: Iterable[RecordType]) -> None:
        self._by_number = {kind.number: kind for kind in types}
        self._by_key = {kind.key: _Values(kind) for kind in self._by_number.values()}
        # The same keys are written over and over, as by a consumer's commits.
        self._keys: dict[Any, tuple[_Values, bytes]] = {}

    def _encode_key(self, key: Any) -> tuple[_Values, bytes]:
        if len(self._keys) >= _MOST_KEYS_KEPT:
            self._keys.clear()
        values = self._by_key[type(key)]
        known = self._keys[key] = values, values.kind.number.to_bytes(2) + encode(key, 0)
        return known

    def encode(self, key: Any, value: Any) -> Record:
        values, key_bytes = self._keys.get(key) or self._encode_key(key)
        if value is None:
            self._keys.pop(key, None)
            return Record(key_bytes, None)
        version = values.kind.version
        if type(version) is not int:
            version = version(value)  # type: ignore[operator]
        prefix, encoder = values.by_version.get(version) or values.add(version)
        return Record(key_bytes, prefix + encoder.encode(value))

    def decode(self, record: Record) -> Entry | None:
        """None for a kind that is not listed, which Kafka skips as well."""
        if record.key is None:
            return None
        kind = self._by_number.get(int.from_bytes(record.key[:2]))
        if kind is None:
            return None
        key = decode(kind.key, record.key, 0, pos=2)
        if record.value is None:
            return key, None
        version = int.from_bytes(record.value[:2])
        return key, decode(kind.value, record.value, version, version >= kind.flexible_from, pos=2)
