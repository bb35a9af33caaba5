"""Writes and reads records in the leaders' logs, with no client."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import trio
from msgspec import Struct

from ...protocol import records as wire
from ...protocol.client_rules import BatchFilter
from ...protocol.messages.produce import PRODUCE
from ...protocol.validation import validate
from ..replication.replica import Replica
from .view import PATIENCE_SECONDS

_READ_BYTES = 1024 * 1024


class Record(Struct, frozen=True):
    """`timestamp` is in milliseconds since the Unix epoch."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    timestamp: int

    def json(self) -> Any:
        """The value, parsed. A tombstone gives None."""
        return None if self.value is None else json.loads(self.value)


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


def read(replica: Replica, *, uncommitted: bool = False) -> Iterator[Record]:
    for _, batch in _batches(replica, 0, uncommitted):
        for record in wire.iter_records(batch):
            if record.offset >= replica.log.start_offset:
                yield _placed(replica, record)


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
    content = record.key, record.value, list(record.headers), record.timestamp
    return Record(replica.topic, replica.index, record.offset, *content)
