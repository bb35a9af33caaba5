"""Retention, compaction and the expiry of producers, each at the pace of its setting."""

import logging
from collections.abc import Awaitable, Callable, Iterable

import trio

from ...storage.errors import StorageError
from ..cluster.peers import Peers
from ..config import Settings
from ..host import Host
from .checkpoints import Checkpoints
from .replica import Replica, Shared

logger = logging.getLogger(__name__)

_REPLICAS_PER_TURN = 100
_SHORTEST_PAUSE_MS = 10


class Maintenance:
    def __init__(
        self,
        settings: Settings,
        host: Host,
        shared: Shared,
        peers: Peers,
        checkpoints: Checkpoints,
        replicas: Callable[[], Iterable[Replica]],
    ) -> None:
        self._settings = settings
        self._host = host
        self._cluster = shared.cluster
        self._peers = peers
        self._checkpoints = checkpoints
        self._replicas = replicas
        self._cleaning = trio.StrictFIFOLock()

    async def run(self) -> None:
        settings = self._settings
        paces = {
            self._apply_retention: lambda: settings.log_retention_check_interval_ms,
            self._expire_producers: lambda: settings.producer_id_expiration_check_interval_ms,
            self._clean: lambda: settings.log_cleaner_backoff_ms,
        }
        async with trio.open_nursery() as nursery:
            for duty, pause_ms in paces.items():
                nursery.start_soon(_repeat, duty, pause_ms)

    async def run_once(self) -> None:
        await self._apply_retention()
        await self._expire_producers()
        await self._clean()
        await self._checkpoints.write()

    async def _apply_retention(self) -> None:
        await self._for_each(self._retain)
        self._checkpoints.write_soon()  # That removes the files.

    def _retain(self, replica: Replica, now: int) -> None:
        start = replica.log.start_offset
        replica.log.apply_retention(now)
        if replica.log.start_offset != start:
            replica.notify()

    async def _expire_producers(self) -> None:
        after_ms = self._settings.producer_id_expiration_ms
        await self._for_each(lambda replica, now: replica.log.expire_producers(now, after_ms))

    async def _for_each(self, tend: Callable[[Replica, int], object]) -> None:
        for number, replica in enumerate(list(self._replicas()), 1):
            if replica.usable:
                try:
                    tend(replica, self._host.clock.now())
                except StorageError as error:
                    logger.error("Cannot maintain %s: %s", replica, error.message)
            if number % _REPLICAS_PER_TURN == 0:
                await trio.lowlevel.checkpoint()

    async def _clean(self) -> None:
        pass


async def _repeat(duty: Callable[[], Awaitable[None]], pause_ms: Callable[[], int]) -> None:
    while True:
        await trio.sleep(max(pause_ms(), _SHORTEST_PAUSE_MS) / 1000)
        await duty()
