"""Deletes the replicas that have moved to other brokers, but no record that those lack.

A move copies the leader's log. If the leader was put back from an older copy, the replica that
moved away may hold the only copy of acknowledged records. So it first cuts what the leader lacks,
as a follower would, which keeps those records aside.
"""

import logging
from collections.abc import Callable
from contextlib import suppress

import trio

from ...storage.errors import StorageError
from ...storage.removal import Reason
from ..cluster.cluster import Cluster
from ..cluster.peers import Peers
from ..metadata.image import NO_LEADER
from .log_ends import LogEnd, ask_for_log_ends, can_answer, shared_end
from .mending import recovered
from .replica import Replica

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0


class Departures:
    def __init__(
        self, cluster: Cluster, peers: Peers, remove_files: Callable[[str, int, Reason], None]
    ) -> None:
        self._cluster = cluster
        self._peers = peers
        self._remove_files = remove_files
        self._waiting: dict[tuple[str, int], Replica] = {}
        self._added = trio.Event()

    def add(self, replica: Replica) -> None:
        """It must have no role any more. Its files stay until its leader has answered."""
        self._waiting[replica.topic, replica.index] = replica
        self._added.set()

    def make_way(self, topic: str, index: int) -> None:
        """A new replica needs the directory's name, and cannot wait."""
        if replica := self._waiting.get((topic, index)):
            self._remove_uncompared(replica)

    async def run(self) -> None:
        while True:
            self._added = trio.Event()
            await self._compare()
            with trio.move_on_after(_RETRY_SECONDS if self._waiting else float("inf")):
                await self._added.wait()

    async def _compare(self) -> None:
        leaders: dict[Replica, list[int]] = {}
        for replica in list(self._waiting.values()):
            topic = self._cluster.image.topics_by_id.get(replica.topic_id)
            if topic is None:
                self._remove_uncompared(replica)
            elif (leader := topic.partitions[replica.index].leader) == NO_LEADER:
                continue
            elif can_answer(self._cluster, leader):
                leaders[replica] = [leader]
            else:
                self._remove(replica, Reason.DELETED)
        for replica, logs in (await ask_for_log_ends(leaders, self._cluster, self._peers)).items():
            for theirs in logs.values():
                await self._cut_and_delete(replica, theirs)

    async def _cut_and_delete(self, replica: Replica, leaders: LogEnd) -> None:
        log = replica.log
        await recovered(log)
        # What lies below the leader's start has been deleted for a reason.
        offset = max(shared_end(log, leaders), leaders.start_offset, log.start_offset)
        if offset < log.end_offset and self._is_waiting(replica) and not log.offline:
            logger.log(
                logging.ERROR if offset < log.high_watermark else logging.INFO,
                "%s has moved away, and its leader lacks what it holds from offset %d to %d.",
                *(replica, offset, log.end_offset),
            )
            with suppress(StorageError):
                log.truncate_to(offset)
            await recovered(log)
        if self._is_waiting(replica):
            is_covered = log.end_offset <= offset and not log.offline
            self._remove(replica, Reason.DELETED if is_covered else Reason.DIVERGED)

    def _is_waiting(self, replica: Replica) -> bool:
        return self._waiting.get((replica.topic, replica.index)) is replica

    def _remove_uncompared(self, replica: Replica) -> None:
        is_deleted = replica.topic_id in self._cluster.image.deleted_topics
        self._remove(replica, Reason.DELETED if is_deleted else Reason.UNCLAIMED)

    def _remove(self, replica: Replica, reason: Reason) -> None:
        del self._waiting[replica.topic, replica.index]
        self._remove_files(replica.topic, replica.index, reason)
