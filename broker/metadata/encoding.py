"""Entries and snapshots as bytes: MessagePack, deflated when large."""

import zlib
from collections.abc import Sequence
from types import GenericAlias
from typing import Any, get_args, get_origin

from msgspec import DecodeError, Raw, convert, msgpack
from msgspec.structs import replace

from .formats import NEWEST_FORMAT
from .image import Image, folded
from .records import FormatRaised, Record
from .stored import Stored
from .table import Table, TableSet

_PLAIN, _DEFLATED = b"\x00", b"\x01"
_DEFLATE_FROM = 4096
_ARRAY, _MAP = b"\xdd", b"\xdf"  # In MessagePack, each before a count of four bytes.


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
    """The tables that only look topics up another way are left out."""
    empty = Image()
    return _pack(
        replace(
            image,
            topics_by_id=empty.topics_by_id,
            topic_names_by_folded=empty.topic_names_by_folded,
        )
    )


def decode_snapshot(data: bytes) -> Image:
    try:
        image = msgpack.decode(_inflate(data), type=Image, dec_hook=_to_table)
    except (DecodeError, zlib.error) as error:
        raise UnreadableMetadata(error) from error
    _check_known(image.format)
    names: dict[str, tuple[str, ...]] = {}
    for name in image.topics:
        names[folded(name)] = (*names.get(folded(name), ()), name)
    return replace(
        image,
        topics_by_id=Table((topic.id, topic) for topic in image.topics.values()),
        topic_names_by_folded=Table(names.items()),
    )


def _check_known(format: int) -> None:
    if format > NEWEST_FORMAT:
        raise UnreadableMetadata(f"it has format {format}")


def _from_table(table: Table[Any, Any]) -> Raw:
    """Entry by entry, since one call for them all would keep the GIL from the event loop."""
    if isinstance(table, TableSet):
        kind, entries = _ARRAY, [msgpack.encode(key) for key in table]
    else:
        kind, entries = _MAP, [msgpack.encode(k) + msgpack.encode(v) for k, v in table.items()]
    return Raw(kind + len(table).to_bytes(4) + b"".join(entries))


def _to_table(kind: Any, stored: object) -> Table[Any, Any]:
    if get_origin(kind) is TableSet:
        return TableSet.of(convert(stored, GenericAlias(list, get_args(kind))))
    return Table(convert(stored, GenericAlias(dict, get_args(kind))).items())


def _pack(value: Stored) -> bytes:
    data = msgpack.encode(value, enc_hook=_from_table)
    return _PLAIN + data if len(data) < _DEFLATE_FROM else _DEFLATED + zlib.compress(data, 1)


def _inflate(data: bytes) -> bytes:
    return zlib.decompress(data[1:]) if data.startswith(_DEFLATED) else data[1:]
