"""The vocabulary in which messages and coordinator records are declared.

A declaration is a `msgspec.Struct` whose fields stand in wire order. Besides the aliases
here, a field may be `bool`, `str`, `bytes`, `ErrorCode`, another struct or a `list` of one
of these. `X | None` may be null on the wire. Markers go in `Annotated`:

    rack: Annotated[str | None, Since(1), NullableSince(3)] = None
"""

import base64
import re
from typing import Annotated, Protocol

from msgspec import Struct


class Wire(Struct, frozen=True):
    """A fixed-width value, by its format in the `struct` module."""

    format: str


class Since(Struct, frozen=True):
    """The first version that has the field."""

    version: int


class Until(Struct, frozen=True):
    """The last version that has the field."""

    version: int


class NullableSince(Struct, frozen=True):
    """The first version in which an `X | None` field may be null; without it, all may."""

    version: int


class Tag(Struct, frozen=True):
    """A tagged field (KIP-482): sent in flexible versions, and only when not at its default."""

    number: int


class Payload(Protocol):
    """Record batches: bytes, or something that only the sender can read, like a file region."""

    def __len__(self) -> int: ...


Int8 = Annotated[int, Wire("b")]
Int16 = Annotated[int, Wire("h")]
Uint16 = Annotated[int, Wire("H")]
Int32 = Annotated[int, Wire("i")]
Int64 = Annotated[int, Wire("q")]
Float64 = Annotated[float, Wire("d")]
Uuid = Annotated[bytes, Wire("16s")]

# Always decoded as a memoryview of the frame.
Records = Payload

NO_UUID = bytes(16)
# Kafka's limit, also in flexible versions, whose varint could say more.
MAX_STRING_BYTES = 0x7FFF


def uuid_text(id: bytes) -> str:
    """Spell an id as Kafka does: 22 characters of URL-safe base64."""
    return base64.urlsafe_b64encode(id).rstrip(b"=").decode()


def parse_uuid(text: str) -> bytes:
    """Undo `uuid_text`; raises ValueError for anything else."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{22}", text):
        raise ValueError(f"{text!r} is not an id of 22 letters, digits, - and _")
    return base64.urlsafe_b64decode(text + "==")
