"""Klamm's own small files: MessagePack behind a checksum."""

from typing import TypeVar

import msgspec

from ..protocol.checksum import crc32c

T = TypeVar("T")


def seal(value: object) -> bytes:
    body = msgspec.msgpack.encode(value)
    return crc32c(body).to_bytes(4) + body


def unseal(data: bytes, kind: type[T]) -> T | None:
    """None if the file is torn or damaged."""
    if crc32c(memoryview(data)[4:]) != int.from_bytes(data[:4]):
        return None
    try:
        return msgspec.msgpack.decode(memoryview(data)[4:], type=kind)
    except msgspec.DecodeError:
        return None
