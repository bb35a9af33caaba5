"""Decides when the journal and the logs are synced.

Each has one sync under way at a time, and the next covers all that was appended meanwhile.
"""

import logging
import math
from functools import partial

import outcome
import trio

from ...storage.data_dir import DataDirectory
from ...storage.errors import StorageError
from ...storage.journal.journal import JournalJob
from ...storage.log.sync import SyncJob
from ..config import Settings
from ..host import Host, Pool
from ..host.poller import Poller
from .backlog import Backlog
from .checkpoints import Checkpoints
from .replica import NEVER, Replica

logger = logging.getLogger(__name__)

_REPLICAS_PER_TURN = 200
_ROLL_CHECK_SECONDS = 5.0
#: The journal is made after one sync for each of these in it. A quiet broker never pays for it.
_JOURNAL_BYTES_A_SYNC = 1 << 20
_SMALLEST_JOURNAL = 1024
#: If it cannot be made, as on a full disk.
_SYNCS_BETWEEN_TRIES = 1000
#: More would take the threads and the disk from the syncs that producers wait for.
_BACKGROUND_SYNCS = 4


class Syncer:
    def __init__(
        self,
        settings: Settings,
        host: Host,
        poller: Poller,
        directory: DataDirectory,
        checkpoints: Checkpoints,
    ) -> None:
        self._settings = settings
        self._workers = host.workers
        self._directory = directory
        self._journal = directory.journal
        self._poller = poller
        self._checkpoints = checkpoints
        self._due_soon: dict[Replica, None] = {}
        self._due_later: Backlog[Replica] = Backlog()
        self._syncing: set[Replica] = set()
        self._sync_endings: dict[Replica, trio.Event] = {}
        #: Those whose segments may lack something that the journal holds.
        self._journaled: dict[Replica, None] = {}
        self._filling: Backlog[None] = Backlog()
        self._syncs_since_plan = 0
        checkpoints.sync_logs = self._sync_journaled

    def sync_soon(self, replica: Replica) -> None:
        """For what an acknowledgement waits for. All that one pass has appended shares a sync."""
        if not self._due_soon:
            self._poller.soon(self._sync_due)
        self._due_soon[replica] = None

    def sync_later(self, replica: Replica) -> None:
        self._due_later.add(replica)

    def _sync_due(self) -> None:
        due, self._due_soon = self._due_soon, {}
        for replica in due:
            if replica.log.needs_own_sync:
                self.start(replica)
        if self._journal.is_open:
            self._journaled |= due
            # A sync costs as much processor time as several small requests. So those that came
            # during this pass are read first, and share it.
            self._poller.at_lull(self._write_journal)
        else:
            self._consider_journal()

    def _write_journal(self) -> None:
        self._submit(self._journal.plan_write())

    def _consider_journal(self) -> None:
        capacity = self._settings.log_journal_bytes
        self._syncs_since_plan += 1
        if 0 < capacity <= self._syncs_since_plan * _JOURNAL_BYTES_A_SYNC:
            self._syncs_since_plan = -_SYNCS_BETWEEN_TRIES
            self._submit(self._directory.plan_journal(max(capacity, _SMALLEST_JOURNAL)))

    def _submit(self, job: JournalJob | None) -> None:
        if job is not None:
            self._workers.submit(Pool.SYNC, job.run, partial(self._finish_journal, job))

    def _finish_journal(self, job: JournalJob, result: outcome.Outcome[None]) -> None:
        result.unwrap()  # The job keeps the disk's errors for `finish`.
        job.finish()
        self._poller.at_lull(self._write_journal)
        self._checkpoints.write_soon()
        if self._journal.is_filling:
            self._filling.add(None)

    async def free_journal(self) -> None:
        while True:
            await self._filling.take()
            if self._journal.is_filling:
                await self._sync_journaled()

    async def _sync_journaled(self) -> None:
        """Lets the segments catch up with the journal."""
        if not self._journaled:
            return
        waiting = iter(list(self._journaled))

        async def sync_each() -> None:
            for replica in waiting:
                await self._sync_ended(replica)  # One that is under way may not cover all.
                self.start(replica)
                await self._sync_ended(replica)

        async with trio.open_nursery() as nursery:
            for _ in range(min(_BACKGROUND_SYNCS, len(self._journaled))):
                nursery.start_soon(sync_each)
        self._journaled = {
            each: None
            for each in self._journaled
            if each.usable and each.log.synced_offset < each.log.end_offset
        }
        self._write_journal()

    async def _sync_ended(self, replica: Replica) -> None:
        if replica in self._syncing:
            await self._sync_endings.setdefault(replica, trio.Event()).wait()

    async def run_lazily(self) -> None:
        """Syncs that no acknowledgement waits for: by flush.messages and flush.ms, after a roll,
        and at the latest in time for the next recovery point."""
        due: dict[Replica, float] = {}
        next_look = math.inf
        while True:
            told = []
            with trio.move_on_at(next_look):
                told = await self._due_later.take()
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
                for number, (replica, time) in enumerate(due.copy().items(), 1):
                    if number % _REPLICAS_PER_TURN == 0:
                        await trio.lowlevel.checkpoint()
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
        if (ending := self._sync_endings.pop(replica, None)) is not None:
            ending.set()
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
    log = replica.log
    return replica.usable and log.is_loaded and log.synced_offset < log.segments[-1].base_offset
