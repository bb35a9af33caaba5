"""How far this broker has ever followed the metadata log, remembered from run to run.

A log that was put back from an older copy would have the broker delete partitions that have since
moved to it, and hand out leader epochs and producer ids a second time.

Where the store cannot tell whether its log goes on from there, the broker starts all the same. It
then sets aside the replicas that seem to have moved away, and deletes none of them.
"""

from contextlib import suppress
from functools import partial
from os.path import join

import trio

from ..host import Host, Pool
from .store import ClusterError, Mark, Store, Unavailable

_FILE = ".metadata-index"
_RETRY_SECONDS = 0.1


class FurthestIndex:
    """Only a lower bound, so a failure to keep it is no error."""

    def __init__(self, host: Host, directory: str, durable: bool = True) -> None:
        self._host = host
        self._durable = durable
        self._path = join(directory, _FILE)
        self.has_file = host.disk.exists(self._path)
        self.saved = Mark()
        with suppress(OSError, ValueError):
            line = host.disk.read_file(self._path)
            index, _, checksum = line.partition(b" ")
            # Version 0.1.0 did not sync it, so a power cut may have left only the first digits.
            self.saved = Mark(int(index), int(checksum) if checksum.endswith(b"\n") else None)

    async def check(self, index: int, store: Store) -> None:
        if index < self.saved.index:
            found = (
                f"older metadata than this broker has seen (entry {index}, not {self.saved.index})"
            )
        elif (holds := await self._is_held(store)) is False:
            found = f"other metadata than this broker has seen (at entry {self.saved.index})"
        else:
            if holds:
                store.confirm_last_run()
            return
        raise ClusterError(
            f"{store.location} has {found}. Restore its latest data. To go on with this, which "
            f"may delete records, remove {self._path}."
        )

    async def _is_held(self, store: Store) -> bool | None:
        while True:
            with suppress(Unavailable):
                return await store.holds(self.saved)
            await trio.sleep(_RETRY_SECONDS)

    async def save(self, mark: Mark) -> None:
        text = f"{mark.index}" if mark.checksum is None else f"{mark.index} {mark.checksum}"
        write = partial(
            self._host.disk.replace_file, self._path, f"{text}\n".encode(), durable=self._durable
        )
        with suppress(OSError):
            await self._host.workers.run(Pool.SYNC, write)
            self.saved = mark
