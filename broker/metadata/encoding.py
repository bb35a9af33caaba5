"""Entries and snapshots as bytes: MessagePack, deflated when large."""

import zlib
from collections.abc import Sequence

from msgspec import DecodeError, msgpack
from msgspec.structs import replace

from .formats import NEWEST_FORMAT
from .image import Image
from .records import FormatRaised, Record
from .stored import Stored

_PLAIN, _DEFLATED = b"\x00", b"\x01"
_DEFLATE_FROM = 4096


class UnreadableMetadata(Exception):
    pass


class _Entry(Stored, frozen=True, array_like=True):
    token: int  # random, so that a writer can recognise its own entry
    records: Sequence[Record]


def encode_entry(token: int, records: Sequence[Record]) -> bytes:
    return _pack(_Entry(token, records))


def decode_entry(data: bytes) -> Sequence[Record]:
    try:
        records = msgpack.decode(_inflate(data), type=_Entry).records
    except (DecodeError, zlib.error) as error:
        raise UnreadableMetadata(error) from error
    for record in records:
        if isinstance(record, FormatRaised):
            _check_known(record.format)
    return records


def encode_snapshot(image: Image) -> bytes:
    return _pack(replace(image, topics_by_id={}))


def decode_snapshot(data: bytes) -> Image:
    try:
        image = msgpack.decode(_inflate(data), type=Image)
    except (DecodeError, zlib.error) as error:
        raise UnreadableMetadata(error) from error
    _check_known(image.format)
    return replace(image, topics_by_id={topic.id: topic for topic in image.topics.values()})


def _check_known(format: int) -> None:
    if format > NEWEST_FORMAT:
        raise UnreadableMetadata(f"it has format {format}")


def _pack(value: Stored) -> bytes:
    data = msgpack.encode(value)
    return _PLAIN + data if len(data) < _DEFLATE_FROM else _DEFLATED + zlib.compress(data, 1)


def _inflate(data: bytes) -> bytes:
    return zlib.decompress(data[1:]) if data.startswith(_DEFLATED) else data[1:]
