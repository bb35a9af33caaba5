"""Putting regions of a log into a reply."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import outcome
import trio

from ....protocol.errors import KafkaError
from ....protocol.records import HEADER_SIZE, iter_batches
from ....storage.log.log import Log
from ....storage.segment.region import Region
from ...host import Pool
from ...host.workers import Workers

# Below this size a copy costs less than the extra system calls of a sendfile.
_SENDFILE_SIZE = 32 * 1024
_MOST_EMPTY_BATCHES = 64


def past_empty_batches(log: Log, region: Region, room: int, below: int, oversize: bool) -> Region:
    """What follows, if the region is only the empty batches that compaction leaves.

    Some consumers ask for such a reply again for ever. Kafka adds the start of the next batch,
    which has them raise their limit; we send only whole batches.
    """
    left = _MOST_EMPTY_BATCHES * HEADER_SIZE
    while region.size % HEADER_SIZE == 0 and region.size <= left:
        if any(header.count for header, _ in iter_batches(region.read())):
            break
        following = log.read(region.next_offset, room, below, oversize)
        if not following:
            break
        left -= region.size
        region = following
    return region


def for_reply(region: Region) -> bytes | Region:
    """Its bytes; or itself, pinned until the connection has sent it."""
    if region.size >= _SENDFILE_SIZE or region.cold:
        region.pin()
        return region
    return region.read_at(0, region.size)


def start_checking(workers: Workers, regions: Sequence[Region], done: Callable[[], None]) -> None:
    """Damage must be found before the reply begins, while it can still be an error code."""

    def warm() -> None:
        for region in regions:
            region.warm()

    def finish(_: outcome.Outcome[None]) -> None:
        for region in regions:
            with suppress(KafkaError):  # The log is offline now, as the next look will find.
                region.check()
            region.release()
        done()

    for region in regions:
        region.pin()
    workers.submit(Pool.READ, warm, finish)


async def check_regions(workers: Workers, regions: Sequence[Region]) -> None:
    checked = trio.Event()
    start_checking(workers, regions, checked.set)
    await checked.wait()
