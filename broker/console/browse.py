"""Reads a page of records. Each look is bounded in records, bytes and time."""

from collections.abc import Mapping

import trio
from msgspec import Struct

from ...protocol.records import Record
from ..client.client import ClusterClient
from ..client.reader import Reader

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


async def oldest(
    client: ClusterClient,
    topic: str,
    starts: Mapping[int, int],
    ends: Mapping[int, int],
    committed: bool,
    text: str,
    most: int = PAGE,
) -> Found:
    """The first records from `starts` whose key, value or headers hold `text`, in any case."""
    found, needle, size = Found([], dict(starts)), text.casefold(), 0

    def deliver(index: int, records: list[Record]) -> None:
        nonlocal size
        for record in records:
            if len(found.records) >= most or found.scanned >= _MOST_RECORDS or size > _MOST_BYTES:
                scope.cancel()
                return
            parts = [record.key or b"", record.value or b""]
            for name, value in record.headers:
                parts += name.encode(), value or b""
            content = b"\n".join(parts)
            size += len(content)
            found.scanned += 1
            found.cursor[index] = record.offset + 1
            if not needle or needle in content.decode(errors="replace").casefold():
                found.records.append((index, record))

    with trio.move_on_after(_MOST_SECONDS) as scope:
        await Reader(client, topic, starts, ends, committed, deliver, _REPLY_BYTES).run()
    if not scope.cancel_called:
        found.cursor, found.complete = dict(ends), True
    found.records.sort(key=lambda each: (each[1].timestamp, each[0], each[1].offset))
    return found


async def newest(
    client: ClusterClient,
    topic: str,
    starts: Mapping[int, int],
    ends: Mapping[int, int],
    committed: bool,
    text: str,
) -> Found:
    """The last page of records from `starts`, latest first."""
    share = max(_NEWEST_IN_ALL // max(len(starts), 1), 2)
    depth = share if text else min(share, 2 * PAGE)  # Markers take up offsets too.
    starts = {index: max(start, ends[index] - depth) for index, start in starts.items()}
    found = await oldest(client, topic, starts, ends, committed, text, _MOST_RECORDS)
    found.records = found.records[: -PAGE - 1 : -1]
    return found
