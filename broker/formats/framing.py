"""How a record's key or value names its schema, in Confluent's wire format.

It starts with a zero byte and a four-byte id. Or a header holds the id, or a one byte and a GUID.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple
from uuid import UUID

Part = Literal["key", "value"]
Headers = Iterable[tuple[str, bytes | None]]

PARTS: tuple[Part, ...] = ("key", "value")
_PREFIX_SIZES = {b"\0": 5, b"\1": 17}


class Framed(NamedTuple):
    schema: int | str  # an id or a GUID
    payload: bytes


def frame(schema_id: int, payload: bytes) -> bytes:
    return b"\0" + schema_id.to_bytes(4) + payload


def unframe(data: bytes | None, headers: Headers, part: Part) -> Framed | None:
    """None if it names no schema."""
    if data is None:
        return None
    header = dict(headers).get(f"__{part}_schema_id") if headers else None
    if header:
        data = header + data  # Protobuf's message indexes are in the header too
    elif data[:1] != b"\0":
        return None
    size = _PREFIX_SIZES.get(data[:1])
    if size is None or len(data) < size:
        return None
    name = data[1:size]
    schema = str(UUID(bytes=name)) if len(name) == 16 else int.from_bytes(name)
    return Framed(schema, data[size:]) if schema else None
