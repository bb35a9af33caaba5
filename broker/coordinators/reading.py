"""Reading a log's records into memory, without holding up the loop."""

from ...storage.segment.region import Region
from ..host.workers import Pool, Workers


async def read_region(workers: Workers, region: Region) -> bytes:
    """Raises StorageError. What is not in the page cache is read in a thread first."""
    if not region.cold:
        return region.read()
    region.pin()
    try:
        await workers.run(Pool.READ, region.warm)
        return region.read()
    finally:
        region.release()
