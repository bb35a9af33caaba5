"""How far this broker has ever followed the metadata log, remembered from run to run.

A log that was put back from an older copy would have the broker delete partitions that have since
moved to it, and hand out leader epochs and producer ids a second time.
"""

from contextlib import suppress
from functools import partial
from os.path import join

from ...storage.data_dir import DataDirectory
from ..host import Host, Pool
from .store import ClusterError

_FILE = ".metadata-index"


class FurthestIndex:
    """Only a lower bound, so the file is never synced, and a failure to keep it is no error."""

    def __init__(self, host: Host, directory: DataDirectory) -> None:
        self._host = host
        self._path = join(directory.path, _FILE)
        self.saved = 0
        with suppress(OSError, ValueError):
            self.saved = int(host.disk.read_file(self._path))

    def check(self, index: int, location: str) -> None:
        if index < self.saved:
            raise ClusterError(
                f"{location} has older metadata than this broker has seen (entry {index}, not "
                f"{self.saved}). Restore its latest data. To go on with this, which may delete "
                f"records, remove {self._path}."
            )

    async def save(self, index: int) -> None:
        write = partial(self._host.disk.replace_file, self._path, b"%d\n" % index, durable=False)
        with suppress(OSError):
            await self._host.workers.run(Pool.SYNC, write)
            self.saved = index
