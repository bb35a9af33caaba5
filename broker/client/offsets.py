"""Finding offsets in a topic's partitions."""

import re
from collections.abc import Iterable
from datetime import datetime, tzinfo
from time import time as now

from msgspec import Struct

from ...protocol.messages.list_offsets import (
    LIST_OFFSETS,
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from .client import ClusterClient, CommandError, check

LATEST, EARLIEST = -1, -2
POSITIONS = (
    "start, end, an offset, -N (before the end), a time ago (90s, 5m, 2h, 1d) or an ISO time."
)
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Position(Struct, frozen=True):
    """A place in every partition: a time, EARLIEST or LATEST, moved by `shift`; or an offset."""

    time: int = EARLIEST
    shift: int = 0
    offset: int | None = None


def parse_position(value: str, zone: tzinfo | None = None) -> Position:
    """A time that names no zone is in `zone`, or else in this machine's."""
    if value in ("start", "beginning", "earliest"):
        return Position(EARLIEST)
    if value in ("end", "latest"):
        return Position(LATEST)
    if re.fullmatch(r"-?[0-9]{1,18}", value):
        number = int(value)
        return Position(LATEST, shift=number) if value[0] == "-" else Position(offset=number)
    if ago := re.fullmatch(r"([0-9]{1,9})([smhd])", value):
        seconds = now() - int(ago[1]) * _SECONDS_IN[ago[2]]
    else:
        try:
            moment = datetime.fromisoformat(value)
            seconds = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        except ValueError:
            raise ValueError(f"{value!r} is not one of: {POSITIONS}") from None
    return Position(max(0, round(seconds * 1000)))


async def leaders_of(
    client: ClusterClient, topic: str, indexes: Iterable[int]
) -> dict[int, list[int]]:
    """The partitions, by their leaders."""
    partitions = (await client.topic(topic)).partitions
    leaders: dict[int, list[int]] = {}
    for index in indexes:
        if index >= len(partitions):
            last = len(partitions) - 1
            raise CommandError(f"{topic!r} has partitions 0 to {last}, and no partition {index}.")
        leaders.setdefault(partitions[index].leader_id, []).append(index)
    return leaders


async def list_offsets(
    client: ClusterClient, topic: str, indexes: Iterable[int], time: int, *, committed: bool = False
) -> dict[int, int]:
    """By partition, the first offset at or after `time`, or -1."""

    async def attempt() -> dict[int, int]:
        offsets = {}
        for leader, led in (await leaders_of(client, topic, indexes)).items():
            wanted = [ListOffsetsPartition(partition_index=index, timestamp=time) for index in led]
            request = ListOffsetsRequest(
                replica_id=-1,
                isolation_level=int(committed),
                topics=[ListOffsetsTopic(name=topic, partitions=wanted)],
            )
            for result in (
                (await client.request(leader, LIST_OFFSETS, request)).topics[0].partitions
            ):
                check(result)
                offsets[result.partition_index] = result.offset
        return dict(sorted(offsets.items()))

    return await client.retry(attempt)


async def resolve(
    client: ClusterClient,
    topic: str,
    indexes: Iterable[int],
    position: Position,
    *,
    committed: bool = False,
) -> dict[int, int]:
    """By partition, the offset in the log that is nearest to `position`."""
    starts = await list_offsets(client, topic, indexes, EARLIEST)
    ends = await list_offsets(client, topic, indexes, LATEST, committed=committed)
    if position.offset is not None:
        found = dict.fromkeys(starts, position.offset)
    elif position.time < 0:
        found = starts if position.time == EARLIEST else ends
    else:
        found = await list_offsets(client, topic, indexes, position.time, committed=committed)
        found = {index: ends[index] if offset < 0 else offset for index, offset in found.items()}
    return {
        index: max(starts[index], min(offset + position.shift, ends[index]))
        for index, offset in found.items()
    }
