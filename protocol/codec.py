"""Encodes and decodes any declared struct outside a frame, such as a coordinator's record."""

from functools import cache
from typing import TypeVar

from msgspec import Struct

from .decoding import UNLIMITED, Decoder
from .encoding import Encoder

Value = TypeVar("Value", bound=Struct)

_encoder = cache(Encoder)
_decoder = cache(Decoder)


def encode(value: Struct, version: int, flexible: bool = False) -> bytes:
    """Write the fields that `version` has, and silently leave out the others."""
    return _encoder(type(value), version, flexible).encode(value)


def decode(
    cls: type[Value],
    data: bytes | bytearray | memoryview,
    version: int,
    flexible: bool = False,
    pos: int = 0,
    max_items: int = UNLIMITED,
) -> Value:
    """Read a struct, or raise MalformedMessage. Give `max_items` for bytes from a client."""
    value: Value = _decoder(cls, version, flexible, max_items).decode(memoryview(data), pos)
    return value
