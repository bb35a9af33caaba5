"""Writes down recovery points, log starts and high watermarks. An idle broker writes nothing."""

import logging
from collections.abc import Awaitable, Callable

import trio

from ...storage.checkpoint import CheckpointJob
from ...storage.data_dir import DataDirectory
from ...storage.errors import StorageError
from ..config import Settings
from ..host import Host, Pool

logger = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, settings: Settings, host: Host, directory: DataDirectory) -> None:
        self._settings = settings
        self._workers = host.workers
        self._directory = directory
        self._wanted = trio.Event()
        #: Syncs the logs that the journal holds, so that their recovery points move on.
        self.sync_logs: Callable[[], Awaitable[None]] | None = None
        #: Held while one is written, which is also when logs' old files are removed.
        self.turn = trio.StrictFIFOLock()

    def write_soon(self) -> None:
        self._wanted.set()

    async def write(self) -> None:
        """Raises StorageError."""
        if self.sync_logs is not None:
            await self.sync_logs()
        async with self.turn:
            job = await self._plan()
            await self._workers.run(Pool.SYNC, job.run)
            job.finish()

    async def _plan(self) -> CheckpointJob:
        steps = self._directory.plan_checkpoint()
        try:
            while True:
                next(steps)
                await trio.lowlevel.checkpoint()
        except StopIteration as stop:
            job: CheckpointJob = stop.value
            return job

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            await trio.sleep(self._settings.replica_high_watermark_checkpoint_interval_ms / 1000)
            self._wanted = trio.Event()
            try:
                await self.write()
            except StorageError as error:
                logger.error("Cannot write a checkpoint: %s", error.message)
                self.write_soon()
            except Exception:
                self.write_soon()
                raise
