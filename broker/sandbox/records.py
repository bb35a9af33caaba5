"""Writes and reads records in the leaders' logs, with no client."""

import heapq
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import trio
from msgspec import Struct

from ...protocol import records as wire
from ...protocol.client_rules import BatchFilter
from ...protocol.messages.produce import PRODUCE
from ...protocol.validation import validate
from ..replication.replica import Replica
from .view import PATIENCE_SECONDS

if TYPE_CHECKING:
    from ..formats.catalog import Encoded

_READ_BYTES = 1024 * 1024
_LONGEST_SHOWN = 200
_Header = tuple[str, bytes | None]
#: How some formats begin.
_FORMATS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"Obj\x01": "an Avro file",
    b"\xac\xed": "a serialized Java object",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
    b"<": "XML",
    b"{'": "a Python dict that went through str()",
}
_SCHEMA_HEADER_BYTES = 5


class Headers(list[_Header]):
    """The pairs of name and value, in order. A name gives the last value of that name."""

    @overload
    def __getitem__(self, at: str) -> bytes | None: ...
    @overload
    def __getitem__(self, at: SupportsIndex) -> _Header: ...
    @overload
    def __getitem__(self, at: slice) -> list[_Header]: ...
    def __getitem__(self, at: Any) -> Any:
        return dict(self)[at] if isinstance(at, str) else super().__getitem__(at)

    def __contains__(self, wanted: object) -> bool:
        return wanted in dict(self) if isinstance(wanted, str) else super().__contains__(wanted)

    def get(self, name: str, default: bytes | None = None) -> bytes | None:
        return dict(self).get(name, default)


class Record(Struct, frozen=True, dict=True):
    """`timestamp` is in milliseconds since the Unix epoch."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Headers
    timestamp: int

    def json(self) -> Any:
        """The value, parsed, or decoded if it names a registered schema. A tombstone is None."""
        return self._parsed("value")

    def key_json(self) -> Any:
        """The same for the key."""
        return self._parsed("key")

    def decoded(self) -> dict[str, bytes]:
        """As JSON text, whichever of "key" and "value" a registered schema decodes."""
        texts = {}
        for part in ("key", "value"):
            if encoded := self._encoded(part):
                with suppress(ValueError):
                    texts[part] = encoded.text()
        return texts

    def brief(self) -> str:
        """One line for a report."""
        key, value = self._shown("key"), self._shown("value")
        return f"{self.topic}-{self.partition} at {self.offset}: key {key}, value {value}"

    def _parsed(self, part: str) -> Any:
        if encoded := self._encoded(part):
            return encoded.value()
        data = getattr(self, part)
        try:
            return None if data is None else json.loads(data.decode("utf-8-sig"))
        except ValueError as error:
            place = f"The {part} of {self.topic}-{self.partition} at {self.offset}"
            text = f"{place} is not JSON. It looks like {_looks(data)}: {self._shown(part)}"
            if isinstance(error, json.JSONDecodeError):
                raise json.JSONDecodeError(f"{text}. {error.msg}", error.doc, error.pos) from None
            raise ValueError(text) from None

    def _shown(self, part: str) -> str:
        data = getattr(self, part)
        text, note = repr(data and data[: _LONGEST_SHOWN + 1]), ""
        if encoded := self._encoded(part):
            try:
                # Through `json`, which escapes whatever could steer a terminal.
                text, note = json.dumps(json.loads(encoded.text())), f" (schema {encoded.id})"
            except ValueError as error:
                note = f" ({error})"
        return text[:_LONGEST_SHOWN] + "..." * (len(text) > _LONGEST_SHOWN) + note

    def _encoded(self, part: str) -> "Encoded | None":
        """What `schemas.attach_schemas` left. It is no field, so it does not count in `==`."""
        return vars(self).get(f"_{part}")


def _looks(data: bytes) -> str:
    if data[:1] == b"\0" and len(data) > _SCHEMA_HEADER_BYTES and any(data[1:5]):
        schema = int.from_bytes(data[1:5])
        return f"data under schema {schema}, which this cluster's registry does not have"
    for start, name in _FORMATS.items():
        if data.startswith(start):
            return name
    if not data:
        return "nothing"
    with suppress(UnicodeDecodeError):
        if "".join(data.decode().split()).isprintable():
            return "text"
    return "binary data, such as a number, Avro or Protobuf"


async def append(writes: Sequence[tuple[Replica, wire.Record]], now: int) -> list[Record]:
    """Returns once consumers can read them. If one is not valid, none is written."""
    version = PRODUCE.versions[-1]
    # A batch each, so that a size limit applies to one record, and compaction to each.
    batches = [
        validate(memoryview(wire.build_batch([record], now)), replica.config, now, version)
        for replica, record in writes
    ]
    written, ends = [], {}
    for (replica, record), (batch, header) in zip(writes, batches, strict=True):
        record.offset = replica.append(batch, header, now, True)
        record.timestamp = header.max_timestamp
        written.append(_placed(replica, record))
        ends[replica] = record.offset + 1, replica.leader_epoch
    deadline = trio.current_time() + PATIENCE_SECONDS
    for replica, (end, epoch) in ends.items():
        await replica.committed(end, epoch, deadline)
    return written


def read(replica: Replica, start: int = 0, *, uncommitted: bool = False) -> Iterator[Record]:
    start = max(start, replica.log.start_offset)
    for _, batch in _batches(replica, start, uncommitted):
        for record in wire.iter_records(batch):
            if record.offset >= start:
                yield _placed(replica, record)


def latest(replicas: Iterable[Replica], most: int) -> list[Record]:
    """Of those that a consumer would get, oldest first."""
    # Twice as many offsets, because each transaction's marker takes one.
    ends = (r for each in replicas for r in read(each, each.last_stable_offset - 2 * most))
    return heapq.nlargest(most, ends, key=lambda each: (each.timestamp, each.offset))[::-1]


def count(replica: Replica, start: int = 0) -> int:
    """How many records a consumer would get from `start`. Offsets would count markers too."""
    start = max(start, replica.log.start_offset)
    return sum(
        header.count
        if header.base_offset >= start
        else sum(record.offset >= start for record in wire.iter_records(batch))
        for header, batch in _batches(replica, start, uncommitted=False)
    )


def _batches(
    replica: Replica, offset: int, uncommitted: bool
) -> Iterator[tuple[wire.BatchHeader, memoryview]]:
    log = replica.log
    offset = max(offset, log.start_offset)
    end = replica.high_watermark if uncommitted else replica.last_stable_offset
    if offset >= end:
        return
    visible = BatchFilter(() if uncommitted else log.aborted_transactions(offset, end))
    while region := log.read(offset, _READ_BYTES, end, True):
        offset = region.next_offset
        for header, batch in wire.iter_batches(region.read()):
            if visible.passes(header):
                yield header, batch


def _placed(replica: Replica, record: wire.Record) -> Record:
    content = record.key, record.value, Headers(record.headers), record.timestamp
    return Record(replica.topic, replica.index, record.offset, *content)
