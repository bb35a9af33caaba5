"""Grouped syncs: one at a time for each log, covering all that was appended to it meanwhile."""

import logging
import math
from functools import partial

import outcome
import trio

from ...storage.errors import StorageError
from ...storage.log.sync import SyncJob
from ..config import Settings
from ..host import Host, Pool
from .checkpoints import Checkpoints
from .replica import NEVER, Replica, Shared

logger = logging.getLogger(__name__)

_ROLL_CHECK_SECONDS = 5.0


class Syncer:
    def __init__(
        self, settings: Settings, host: Host, shared: Shared, checkpoints: Checkpoints
    ) -> None:
        self._settings = settings
        self._workers = host.workers
        self._shared = shared
        self._checkpoints = checkpoints
        self._syncing: set[Replica] = set()

    async def run(self) -> None:
        """This task gets its turn only once the appending one pauses, so pipelined requests share
        a sync."""
        while True:
            for replica in await self._shared.to_sync.take():
                self.start(replica)

    async def run_lazily(self) -> None:
        """Syncs that no acknowledgement waits for: by flush.messages and flush.ms, after a roll,
        and at the latest in time for the next recovery point."""
        due: dict[Replica, float] = {}
        next_look = math.inf
        while True:
            told = []
            with trio.move_on_at(next_look):
                told = await self._shared.to_sync_later.take()
            now = trio.current_time()
            for replica in told:
                log, config = replica.log, replica.config
                replica.sync_at_offset = min(log.synced_offset + config.flush_messages, NEVER)
                if log.end_offset >= replica.sync_at_offset:
                    self.start(replica)
                elif replica not in due:
                    latest = self._settings.log_flush_offset_checkpoint_interval_ms
                    due[replica] = now + min(config.flush_ms, latest) / 1000
                    next_look = min(next_look, due[replica], now + _ROLL_CHECK_SECONDS)
            if now >= next_look:
                for replica, time in list(due.items()):
                    if time <= now or has_unsynced_segment(replica):
                        del due[replica]
                        self.start(replica)
                next_look = min(now + _ROLL_CHECK_SECONDS, *due.values()) if due else math.inf

    def start(self, replica: Replica) -> None:
        if replica in self._syncing or replica.offline:
            return  # The end of this sync, or the mending, schedules the next.
        replica.sync_at_offset = 0
        if job := replica.log.plan_sync():
            replica.sync_at_offset = NEVER
            self._syncing.add(replica)
            self._workers.submit(Pool.SYNC, job.run, partial(self._finish, replica, job))

    def _finish(self, replica: Replica, job: SyncJob, result: outcome.Outcome[None]) -> None:
        self._syncing.remove(replica)
        replica.sync_at_offset = 0
        result.unwrap()  # The job keeps the disk's errors for `finish`.
        try:
            job.finish()
        except StorageError as error:
            logger.error("%s", error.message)
            replica.fail()
            return
        replica.schedule_sync()
        replica.synced()
        self._checkpoints.write_soon()


def has_unsynced_segment(replica: Replica) -> bool:
    return replica.usable and replica.log.synced_offset < replica.log.segments[-1].base_offset
