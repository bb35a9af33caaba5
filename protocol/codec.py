"""Encodes and decodes any declared struct outside a frame, such as a coordinator's record."""

from functools import cache
from typing import TypeVar

from msgspec import Struct

from .decoding import UNLIMITED, make_decoder
from .encoding import make_encoder

Value = TypeVar("Value", bound=Struct)

_encoder = cache(make_encoder)
_decoder = cache(make_decoder)


def encode(value: Struct, version: int, flexible: bool = False) -> bytes:
    """Write the fields that `version` has, and silently leave out the others."""
    pieces: list[bytes] = []
    _encoder(type(value), version, flexible)(value, pieces)
    return b"".join(pieces)


def decode(
    cls: type[Value],
    data: bytes | bytearray | memoryview,
    version: int,
    flexible: bool = False,
    pos: int = 0,
    max_items: int = UNLIMITED,
) -> Value:
    """Read a struct, or raise MalformedMessage. Give `max_items` for bytes from a client."""
    value: Value = _decoder(cls, version, flexible, max_items)(memoryview(data), pos)
    return value
