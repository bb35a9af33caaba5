"""Entries and snapshots as bytes: MessagePack, deflated when large."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from types import GenericAlias
from typing import Any, get_args, get_origin

from msgspec import DecodeError, convert, msgpack
from msgspec.structs import asdict, replace

from .formats import NEWEST_FORMAT
from .image import Image, folded
from .records import FormatRaised, Record
from .stored import Stored
from .table import Table, TableSet

_PLAIN, _DEFLATED = b"\x00", b"\x01"
_DEFLATE_FROM = 4096
_ARRAY, _MAP = b"\xdd", b"\xdf"  # In MessagePack, each before a count of four bytes.
_PARTS_AT_ONCE = 256
# They only look topics up another way, so a snapshot leaves them out.
_DERIVED_TABLES = ("topics_by_id", "topic_names_by_folded")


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
    """It is deflated as it is made: the whole of a large image would leave the heap larger."""
    deflater, data = zlib.compressobj(1), bytearray(_DEFLATED)
    for piece in _pieces(image):
        data += deflater.compress(piece)
    data += deflater.flush()
    return bytes(data)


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


def _pieces(image: Image) -> Iterator[bytes]:
    """Its MessagePack. One call for all of it would keep the GIL from the event loop."""
    empty = Image()
    fields = {
        name: value
        for name, value in asdict(image).items()
        if name not in _DERIVED_TABLES
        and (len(value) if isinstance(value, Table) else value != getattr(empty, name))
    }
    yield _MAP + len(fields).to_bytes(4)
    for name, value in fields.items():
        yield msgpack.encode(name)
        if isinstance(value, Table):
            is_set = isinstance(value, TableSet)
            yield (_ARRAY if is_set else _MAP) + len(value).to_bytes(4)
            parts = map(msgpack.encode, value if is_set else chain.from_iterable(value.items()))
            while piece := b"".join(islice(parts, _PARTS_AT_ONCE)):
                yield piece
        else:
            yield msgpack.encode(value)


def _to_table(kind: Any, stored: object) -> Table[Any, Any]:
    if get_origin(kind) is TableSet:
        return TableSet.of(convert(stored, GenericAlias(list, get_args(kind))))
    return Table(convert(stored, GenericAlias(dict, get_args(kind))).items())


def _pack(value: Stored) -> bytes:
    data = msgpack.encode(value)
    return _PLAIN + data if len(data) < _DEFLATE_FROM else _DEFLATED + zlib.compress(data, 1)


def _inflate(data: bytes) -> bytes:
    return zlib.decompress(data[1:]) if data.startswith(_DEFLATED) else data[1:]
