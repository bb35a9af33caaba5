"""Retention, compaction and the expiry of producers, each at the pace of its setting."""

import logging
import math
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import trio

from ...storage.errors import StorageError
from ...storage.steps import LogBusy
from ..cluster.cluster import Cluster
from ..cluster.peers import Peers
from ..config import Settings
from ..host import Host, Pool
from ..host.failures import contained
from .checkpoints import Checkpoints
from .cleaned_offsets import cleaned_by_others
from .replica import Replica, Shared
from .syncer import has_unsynced_segment

if TYPE_CHECKING:
    from ...storage.compaction.cleaner import CleaningJob

logger = logging.getLogger(__name__)

_REPLICAS_PER_TURN = 100
_SHORTEST_PAUSE_MS = 10
# A broker that is restarted often must still get round to each duty.
_LONGEST_FIRST_PAUSE_MS = 30_000
_STAMP_PAUSE_MS = 300_000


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
        self._sync_soon = shared.sync_soon
        self._peers = peers
        self._checkpoints = checkpoints
        self._replicas = replicas
        self._cleaning = trio.StrictFIFOLock()
        self._stamped_ends = 0

    async def run(self) -> None:
        settings = self._settings
        paces = {
            self._apply_retention: lambda: settings.log_retention_check_interval_ms,
            self._expire_producers: lambda: settings.producer_id_expiration_check_interval_ms,
            self._clean: lambda: settings.log_cleaner_backoff_ms,
            self._renew_stamp: lambda: _STAMP_PAUSE_MS,
        }
        async with trio.open_nursery() as nursery:
            for duty, pause_ms in paces.items():
                nursery.start_soon(_repeat, duty, pause_ms, self._cluster)

    async def run_once(self) -> None:
        await self._apply_retention()
        await self._expire_producers()
        await self._clean()
        await self._checkpoints.write()

    async def _renew_stamp(self) -> None:
        """Only after writes, so that an idle cluster's metadata stands still."""
        ends = sum(each.log.end_offset for each in self._replicas())
        if ends != self._stamped_ends:
            self._stamped_ends = ends
            await self._cluster.renew_stamp()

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
        awake = self._host.clock.awake()
        await self._for_each(lambda replica, _: replica.log.expire_producers(awake, after_ms))

    async def _for_each(self, tend: Callable[[Replica, int], object]) -> None:
        for number, replica in enumerate(list(self._replicas()), 1):
            if replica.usable:
                with _reporting(replica):
                    tend(replica, self._host.clock.now())
            if number % _REPLICAS_PER_TURN == 0:
                await trio.lowlevel.checkpoint()

    async def _clean(self) -> None:
        """Compact until no log is due: a large one takes several passes."""
        async with self._cleaning:
            due = [each for each in self._replicas() if "compact" in each.config.cleanup_policy]
            while due and self._settings.log_cleaner_enable:
                limits = await cleaned_by_others(due, self._cluster, self._peers)
                due = [each for each in due if await self._clean_once(each, limits[each])]

    async def _clean_once(self, replica: Replica, delete_below: int) -> bool:
        """Whether a pass ran and got further."""
        log = replica.log
        if not replica.usable or not log.size:
            return False
        if len(replica.state.replicas) > 1 and delete_below > log.purged_offset:
            log.purged_offset = delete_below
            self._checkpoints.write_soon()
        from ...storage.compaction.cleaner import plan_cleaning

        await trio.lowlevel.checkpoint()
        cleaned, dedupe_bytes = log.cleaned_offset, self._settings.log_cleaner_dedupe_buffer_size
        with _reporting(replica):
            if has_unsynced_segment(replica):
                self._sync_soon(replica)  # Only what is on disk may supersede a record.
            job = plan_cleaning(log, self._host.clock.now(), dedupe_bytes, delete_below)
            if job is None:
                return False
            await self._run_cancellably(job)
            job.finish()
            self._checkpoints.write_soon()
            return log.cleaned_offset > cleaned
        return False

    async def _run_cancellably(self, job: "CleaningJob") -> None:
        """A pass can take minutes, and a broker that stops must not wait for it."""
        ended = trio.Event()

        async def cancel_with_the_caller() -> None:
            try:
                await ended.wait()
            finally:
                if not ended.is_set():
                    job.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(cancel_with_the_caller)
            await self._host.workers.run(Pool.CLEAN, job.run)
            ended.set()


@contextmanager
def _reporting(replica: Replica) -> Iterator[None]:
    """One log's failure must not keep the others from their turn."""
    try:
        yield
    except LogBusy:
        pass  # It has its turn the next time.
    except StorageError as error:
        logger.error("Cannot maintain %s: %s", replica, error.message)
    except Exception:
        logger.exception("Cannot maintain %s", replica)


async def _repeat(
    duty: Callable[[], Awaitable[None]], pause_ms: Callable[[], int], cluster: Cluster
) -> None:
    def set_deadline(*images: object) -> None:
        """A dynamic change of the pause applies to the one that is under way."""
        pause.deadline = since + max(min(pause_ms(), longest), _SHORTEST_PAUSE_MS) / 1000

    cluster.subscribe(set_deadline)
    longest: float = _LONGEST_FIRST_PAUSE_MS
    while True:
        since = trio.current_time()
        with trio.CancelScope() as pause:
            set_deadline()
            await trio.sleep_forever()
        with contained("Maintenance"):
            await duty()
        longest = math.inf
