"""The store of brokers that share one process: memory, with a file behind it or without."""

import logging
from collections.abc import Callable
from os.path import join
from typing import Self

import trio

from ..host import Host, Pool
from ..metadata.records import BrokerRegistered
from .log_file import LogFile
from .store import (
    TRIM_MARGIN,
    ClusterError,
    Members,
    OutcomeUnknown,
    Signal,
    Store,
    Tail,
    Unavailable,
)

logger = logging.getLogger(__name__)

FILE_NAME = "cluster.metadata"


class LocalLog:
    """The log itself. `LocalLog()` lives in memory only. Each broker takes a `store()`."""

    def __init__(self) -> None:
        self.location = "memory"
        self.members: list[int] = []  # the oldest is the controller
        self.stores: list[LocalStore] = []
        self.ever_joined: set[int] = set()  # since the file was read, which may be an older copy
        self._head = 0
        self._entries: list[bytes] = []  # the last of them is at `_head`
        self._snapshot_index = 0
        self._snapshot = b""
        self._backing: tuple[Host, LogFile] | None = None
        self._writing = trio.StrictFIFOLock()

    @classmethod
    async def open(cls, host: Host, directory: str, *, durable: bool) -> Self:
        """The log that is kept in `directory`. The caller holds a lock that covers it."""
        log = cls()
        file = LogFile(host.disk, join(directory, FILE_NAME), durable=durable)
        try:
            log._snapshot_index, log._snapshot, log._entries = file.load()
        except OSError as error:
            file.close()
            raise ClusterError(f"Cannot read {file.path}: {error.strerror}.") from error
        log._head = log._snapshot_index + len(log._entries)
        log._backing = host, file
        log.location = file.path
        return log

    def store(self) -> "LocalStore":
        self.stores.append(LocalStore(self))
        return self.stores[-1]

    def read(self, after: int) -> Tail:
        if after >= self._head - len(self._entries):
            return Tail(self._after(after))
        return Tail(self._after(self._snapshot_index), self._snapshot)

    async def append(self, index: int, entry: bytes) -> bool:
        async with self._writing:
            if index != self._head + 1:
                return False

            def write(file: LogFile) -> None:
                if file.appendable:
                    file.append(index, entry)
                else:
                    entries = [*self._after(self._snapshot_index), entry]
                    file.rewrite(self._snapshot_index, self._snapshot, entries)

            if not await self._write(write):
                raise OutcomeUnknown(f"Cannot write to {self.location}.")
            self._entries.append(entry)
            self._head = index
        self.announce()
        return True

    async def save_snapshot(self, index: int, snapshot: bytes) -> None:
        async with self._writing:
            if index > self._snapshot_index:
                self._snapshot_index, self._snapshot = index, snapshot
                self._entries = self._after(index - TRIM_MARGIN)
                await self._write(lambda file: file.rewrite(index, snapshot, self._after(index)))

    def announce(self) -> None:
        for store in self.stores:
            store.changed.fire()

    def release(self, store: "LocalStore") -> None:
        self.stores.remove(store)
        if self._backing and not self.stores:
            self._backing[1].close()

    def _after(self, index: int) -> list[bytes]:
        return self._entries[max(0, len(self._entries) - (self._head - index)) :]

    async def _write(self, write: Callable[[LogFile], None]) -> bool:
        if self._backing is None:
            return True
        host, file = self._backing
        try:
            if file.durable:
                await host.workers.run(Pool.SYNC, lambda: write(file))
            else:
                write(file)
        except OSError as error:
            logger.error("Cannot write to %s: %s.", file.path, error.strerror)
            return False
        return True


class LocalStore(Store):
    def __init__(self, log: LocalLog) -> None:
        self.location = log.location
        self.changed = Signal()
        self._log = log
        self._member: int | None = None
        self._connections = 0
        self._reachable = True

    @property
    def connection(self) -> int | None:
        return self._connections if self._reachable else None

    def set_reachable(self, reachable: bool) -> None:
        """Stands in for a network partition, in which the broker's session ends at once."""
        if reachable != self._reachable:
            self._reachable = reachable
            self._connections += 1
            self._leave()
            self.changed.fire()

    async def read(self, after: int, *, fresh: bool = False) -> Tail:
        return self._log.read(after)

    async def append(self, index: int, entry: bytes) -> bool:
        return await self._log.append(index, entry)

    async def save_snapshot(self, index: int, snapshot: bytes) -> None:
        await self._log.save_snapshot(index, snapshot)

    async def join(self, broker: BrokerRegistered) -> None:
        if not self._reachable:
            raise Unavailable
        if self._member is None:
            if broker.id in self._log.members:
                raise ClusterError(f"Broker id {broker.id} is in use by another broker.")
            if broker.id in self._log.ever_joined and not self._connections:
                self.confirm_last_run()
            self._log.ever_joined.add(broker.id)
            self._member = broker.id
            self._log.members.append(broker.id)
            self._log.announce()

    async def members(self, *, fresh: bool = False) -> Members:
        return Members(tuple(sorted(self._log.members)), next(iter(self._log.members), None))

    async def leave(self) -> None:
        self._leave()

    def close(self) -> None:
        if self in self._log.stores:
            self._leave()
            self._log.release(self)

    def _leave(self) -> None:
        if self._member is not None:
            self._log.members.remove(self._member)
            self._member = None
            self._log.announce()
