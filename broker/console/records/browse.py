"""Reads a page of records. Each look is bounded in records, bytes and time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import trio
from msgspec import Struct

from ....protocol.records import Record
from ...client.client import ClusterClient
from ...client.reader import SLICE_BYTES, Reader, size_of

if TYPE_CHECKING:
    from .schemas import Decoded, RecordSchemas

PAGE = 50
_MOST_RECORDS = 50_000
_MOST_BYTES = 32 * 1024 * 1024
_MOST_SECONDS = 2
#: What is fetched at a time, unless a single batch is larger.
_REPLY_BYTES = 128 * 1024
_NEWEST_IN_ALL = 2000


class Found(Struct):
    #: Each with its partition.
    records: list[tuple[int, Record]]
    #: By partition, where to go on.
    cursor: dict[int, int]
    scanned: int = 0
    complete: bool = False
    #: Of the newest records: whether earlier ones were left out.
    skipped: bool = False
    #: By partition and offset, for the records that name a schema.
    decoded: dict[tuple[int, int], "Decoded"] = {}


async def oldest(
    client: ClusterClient,
    topic: str,
    starts: Mapping[int, int],
    ends: Mapping[int, int],
    committed: bool,
    text: str,
    schemas: "RecordSchemas | None" = None,
    most: int = PAGE,
) -> Found:
    """The first records from `starts` whose key, value or headers hold `text`, in any case.

    With `schemas`, what can be decoded is searched as JSON.
    """
    found, needle, size = Found([], dict(starts)), text.casefold(), 0

    large: list[tuple[int, Record]] = []  # Searched afterwards, with pauses.

    def searched(index: int, record: Record) -> Record:
        decoded = found.decoded.get((index, record.offset))
        return decoded.record if decoded else record

    async def deliver(index: int, records: list[Record]) -> None:
        nonlocal size
        decoded = await schemas.decode(records) if schemas else []
        for at, record in enumerate(records):
            is_full = len(found.records) + len(large) >= most
            is_late = schemas is not None and at == len(decoded)
            if is_full or is_late or found.scanned >= _MOST_RECORDS or size > _MOST_BYTES:
                scope.cancel()
                return
            if decoded and decoded[at].notes:
                found.decoded[index, record.offset] = decoded[at]
            size += (own_size := size_of(content := searched(index, record)))
            found.scanned += 1
            found.cursor[index] = record.offset + 1
            if needle and own_size > SLICE_BYTES:
                large.append((index, record))
            elif not needle or _holds(b"\n".join(_parts(content)), needle):
                found.records.append((index, record))

    reader = Reader(client, topic, starts, ends, committed, deliver, _REPLY_BYTES, views=True)
    with trio.move_on_after(_MOST_SECONDS) as scope:
        await reader.run()
    found.records += [each for each in large if await _large_holds(searched(*each), needle)]
    if not scope.cancel_called:
        found.cursor, found.complete = dict(ends), True
    found.records.sort(key=lambda each: (each[1].timestamp, each[0], each[1].offset))
    return found


def _parts(record: Record) -> list[bytes]:
    parts = [record.key or b"", record.value or b""]
    for name, value in record.headers:
        parts += name.encode(), value or b""
    return parts


def _holds(data: bytes, needle: str) -> bool:
    return needle in str(data, errors="replace").casefold()


async def _large_holds(record: Record, needle: str) -> bool:
    overlap = 4 * len(needle)  # A match is no longer than this in UTF-8.
    for part in _parts(record):
        for start in range(0, len(part), SLICE_BYTES):
            if _holds(part[start : start + SLICE_BYTES + overlap], needle):
                return True
            await trio.lowlevel.checkpoint()
    return False


async def newest(
    client: ClusterClient,
    topic: str,
    starts: Mapping[int, int],
    ends: Mapping[int, int],
    committed: bool,
    text: str,
    schemas: "RecordSchemas | None" = None,
) -> Found:
    """The last page of records from `starts`, latest first."""
    share = max(_NEWEST_IN_ALL // max(len(starts), 1), 2)
    depth = share if text else min(share, 2 * PAGE)  # Markers take up offsets too.
    recent = {index: max(start, ends[index] - depth) for index, start in starts.items()}
    found = await oldest(client, topic, recent, ends, committed, text, schemas, _MOST_RECORDS)
    found.skipped = recent != starts or len(found.records) > PAGE or not found.complete
    found.records = found.records[: -PAGE - 1 : -1]
    return found
