"""How a record's key or value names its schema, in Confluent's wire format.

It starts with a zero byte and a four-byte id, or with a one and a GUID. A header may hold that
prefix instead.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple
from uuid import UUID

from ...protocol.headers import last_header

Part = Literal["key", "value"]
Headers = Iterable[tuple[str, bytes | None]]

PARTS: tuple[Part, ...] = ("key", "value")
_PREFIX_SIZES = {0: 5, 1: 17}


class Framed(NamedTuple):
    schema: int | str  # an id or a GUID
    in_header: bytes  # Protobuf's message indexes, when a header names the schema
    data: bytes
    start: int

    @property
    def payload(self) -> bytes:
        """Copied only when it is asked for, since the broker's validation needs just the id."""
        return b"".join((self.in_header, self.data[self.start :]))


def frame(schema_id: int, payload: bytes) -> bytes:
    return b"\0" + schema_id.to_bytes(4) + payload


def unframe(data: bytes | None, headers: Headers, part: Part) -> Framed | None:
    """None if it names no schema."""
    if data is None:
        return None
    header = last_header(headers, f"__{part}_schema_id") if headers else None
    prefix = header or data
    size = _PREFIX_SIZES.get(prefix[0]) if prefix else None
    if size is None or len(prefix) < size:
        return None
    name = bytes(prefix[1:size])
    schema = str(UUID(bytes=name)) if len(name) == 16 else int.from_bytes(name)
    if schema == 0:  # no registry gives it, and any small 64-bit number starts like this
        return None
    return Framed(schema, header[size:], data, 0) if header else Framed(schema, b"", data, size)
