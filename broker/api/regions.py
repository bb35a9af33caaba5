"""Putting regions of a log into a reply."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress

from ...protocol.errors import KafkaError
from ...storage.region import Region
from ..host import Pool
from ..host.workers import Workers

# Below this size a copy costs less than the extra system calls of a sendfile.
_SENDFILE_SIZE = 32 * 1024


def for_reply(region: Region) -> bytes | Region:
    """Its bytes; or itself, pinned until the connection has sent it."""
    if len(region) >= _SENDFILE_SIZE or region.cold:
        region.pin()
        return region
    return region.read()


async def check_regions(workers: Workers, regions: Sequence[Region]) -> None:
    """Damage must be found before the reply begins, while it can still be an error code."""

    def warm() -> None:
        for region in regions:
            region.warm()

    with ExitStack() as pins:
        for region in regions:
            region.pin()
            pins.callback(region.release)
        await workers.run(Pool.READ, warm)
        for region in regions:
            with suppress(KafkaError):  # The log is offline now, as the next look will find.
                region.check()
