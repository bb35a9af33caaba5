"""The share partitions that this broker leads: loads them, saves them, and ends overdue locks."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

import trio

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import read_share_group_state as reading
from ....storage.log.timestamps import PutOff, ThreadedWalks, Walks
from ...cluster.cluster import Cluster
from ...config import GroupSettings, Settings
from ...host.failures import side_job
from ...host.workers import Pool, Workers
from ...metadata.features import SHARE_VERSION, WITH_DEAD_LETTERS, level_of
from ...replication.replica import Replica
from ..alarm import Alarm
from ..groups.coordinator import GroupCoordinator
from ..groups.partitions import IdPartition
from .coordinator import READ, WRITE
from .dead_letters import DeadLetters
from .partition import SharePartition
from .ranges import DeliveryStatus
from .store import StateStore

T = TypeVar("T")

_FIRST_RETRY_S, _LAST_RETRY_S = 0.05, 1.0
# Locks that run out this close together end in one pass over the partitions.
_EXPIRY_STEP_MS = 10
_DEAD_LETTER_TOPIC = "errors.deadletterqueue.topic.name"
_UNKNOWN_OUTCOME = ErrorCode.COORDINATOR_NOT_AVAILABLE


class Deliveries:
    """A partition is kept while a session uses it, a lock is held, or something is unwritten."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        store: StateStore,
        dead_letters: DeadLetters,
        groups: GroupCoordinator,
        workers: Workers,
        nursery: trio.Nursery,
    ) -> None:
        #: The clock of the locks. A test can move it, together with the groups'.
        self.awake = groups.awake
        self._now = groups.now
        self._settings = settings
        self._cluster = cluster
        self._store = store
        self._dead_letters = dead_letters
        self._workers = workers
        self._nursery = nursery
        self._partitions: dict[tuple[str, IdPartition], SharePartition] = {}
        # By group, what a task of that group has yet to take up.
        self._to_load: dict[str, list[SharePartition]] = {}
        self._to_save: dict[str, dict[SharePartition, None]] = {}
        #: Set for when the next lock runs out.
        self.alarm = Alarm(self.awake, self._expire_locks, _EXPIRY_STEP_MS)

    def rules(self, group_id: str) -> GroupSettings:
        configs = self._cluster.image.group_configs(group_id)
        if _DEAD_LETTER_TOPIC in configs and self.level() < WITH_DEAD_LETTERS:
            configs = {**configs, _DEAD_LETTER_TOPIC: ""}
        return self._settings.group(configs)

    def level(self) -> int:
        return level_of(self._cluster.image, self._settings.release.features, SHARE_VERSION)

    def find(self, group_id: str, partition: IdPartition) -> SharePartition | None:
        found = self._partitions.get((group_id, partition))
        return found if found is not None and found.is_current else None

    # Sessions

    def attach(self, group_id: str, replica: Replica) -> SharePartition:
        """The partition for a session, which must `detach` it. It may be still loading."""
        key = replica.topic_id, replica.index
        partition = self.find(group_id, key)
        if partition is None:
            if old := self._partitions.get((group_id, key)):
                self._close(old)
            partition = self._partitions[group_id, key] = SharePartition(group_id, replica)
            if group_id not in self._to_load:
                self._to_load[group_id] = []
                self._start("Loading share state", self._load, (group_id, self._to_load[group_id]))
            self._to_load[group_id].append(partition)
        elif partition.loaded:
            # The group may have been empty and had its offsets changed, which a write finds out.
            partition.version += 1
            self.save_soon(partition)
        partition.sessions += 1
        return partition

    def detach(self, partition: SharePartition) -> None:
        partition.sessions -= 1
        if not partition.sessions and partition.is_current:
            self.save_soon(partition)  # A request that failed may have left a change behind.
        self._close_if_idle(partition)

    def _close_if_idle(self, partition: SharePartition) -> None:
        if partition.sessions or partition.sends_dead_letters:
            return
        if not (partition.loaded and partition.is_current) or (
            partition.is_saved and partition.window.next_deadline() is None
        ):
            self._close(partition)

    def _close(self, partition: SharePartition) -> None:
        if not partition.closed:
            partition.closed = True
            del self._partitions[partition.group_id, partition.id]
            partition.notify()

    def _start(self, what: str, task: Callable[[T], Awaitable[None]], argument: T) -> None:
        """After a failure the task is run again, so it must not have dropped its work by then."""
        if not self._nursery.cancel_scope.cancel_called:  # Sessions end as the broker stops.
            self._nursery.start_soon(side_job, what, task, argument)

    # Stored state

    async def _load(self, work: tuple[str, list[SharePartition]]) -> None:
        (group_id, waiting), delay = work, _FIRST_RETRY_S
        if self._to_load.get(group_id) is waiting:
            del self._to_load[group_id]
        while waiting := [each for each in waiting if each.is_current and not each.loaded]:
            items = {
                each.id: reading.PartitionData(partition=each.id[1], leader_epoch=each.leader_epoch)
                for each in waiting
            }
            results = await self._store.ask(READ, group_id, items)
            for partition in waiting:
                # The time is read once, or each look-up would ask for another walk.
                now, walks = self._now(), ThreadedWalks()
                while partition.is_current:
                    try:
                        self._take_in(partition, results[partition.id], now, walks)
                        break
                    except PutOff:
                        await self._workers.run(Pool.CPU, walks.run)
            await trio.sleep(delay)
            delay = min(2 * delay, _LAST_RETRY_S)

    def _take_in(
        self, partition: SharePartition, stored: reading.PartitionResult, now: int, walks: Walks
    ) -> None:
        if stored.error_code == ErrorCode.INVALID_REQUEST:
            # Clients take most other codes as fatal in a fetch, so those are only waited out.
            partition.refusal = KafkaError(ErrorCode.UNKNOWN_SERVER_ERROR, stored.error_message)
        elif not stored.error_code:
            try:
                partition.load(stored, now, self.rules(partition.group_id), walks)
                self._send_dead_letters_soon(partition)
            except KafkaError as error:
                partition.refusal = error
            self.save_soon(partition)

    async def save(
        self, group_id: str, partitions: Iterable[SharePartition]
    ) -> dict[SharePartition, ErrorCode]:
        """Commit the state that the partitions have now. Returns those for which that failed."""
        versions = {each: each.version for each in partitions if not each.is_saved}
        # A closed partition may have a successor, which has not heard of its last changes.
        failed = {each: ErrorCode.NOT_LEADER_OR_FOLLOWER for each in versions if each.closed}
        items = {each.id: each.to_store() for each in versions if not each.closed}
        if not items:
            return failed
        results = await self._store.ask(WRITE, group_id, items)
        for partition, version in versions.items():
            if partition in failed:
                continue
            code = results[partition.id].error_code
            if not code and not partition.closed:
                partition.saved_version = max(partition.saved_version, version)
                self._send_dead_letters_soon(partition)
                self._close_if_idle(partition)
            elif code == _UNKNOWN_OUTCOME:
                failed[partition] = code
                self.save_soon(partition)
            elif partition.saved_version < version:
                failed[partition] = ErrorCode.NOT_LEADER_OR_FOLLOWER
                self._close(partition)
        return failed

    def save_soon(self, partition: SharePartition) -> None:
        """For a change that no client waits for."""
        if not partition.is_saved:
            if partition.group_id not in self._to_save:
                self._start("Saving share state", self._save_unattended, partition.group_id)
            self._to_save.setdefault(partition.group_id, {})[partition] = None

    async def _save_unattended(self, group_id: str) -> None:
        while partitions := self._to_save[group_id]:
            self._to_save[group_id] = {}
            for partition in partitions:
                if not partition.is_current:
                    self._close(partition)
            try:
                await self.save(group_id, partitions)
            except Exception:
                self._to_save[group_id] |= partitions
                raise
        del self._to_save[group_id]

    # Dead letters

    def _send_dead_letters_soon(self, partition: SharePartition) -> None:
        if not partition.sends_dead_letters and partition.window.dead_letters():
            partition.sends_dead_letters = True
            self._start("A dead letter", self._send_dead_letters, partition)

    async def _send_dead_letters(self, partition: SharePartition) -> None:
        """Each is stored as pending first, so whoever leads next sends what this broker has not."""
        group_id = partition.group_id
        while partition.is_current and (spans := partition.window.dead_letters()):
            if await self.save(group_id, [partition]):
                break  # The save failed. A later one that succeeds starts this task again.
            below = await self._dead_letters.send(partition, spans, partial(self.rules, group_id))
            partition.window.bury(spans, below)
            partition.changed()
        partition.sends_dead_letters = False
        if partition.is_current:
            self.save_soon(partition)
        self._close_if_idle(partition)

    # Locks

    def release(
        self, partitions: Sequence[SharePartition], is_lost: Callable[[DeliveryStatus], bool]
    ) -> None:
        for partition in partitions:
            if not partition.is_current:
                self._close(partition)
            elif partition.loaded:
                if partition.window.release(is_lost, self.rules(partition.group_id)):
                    partition.changed()
                self.save_soon(partition)

    async def end_overdue_locks(self) -> None:
        self.alarm.ring()  # If this is a new start after a failure, the alarm is not set.
        await self.alarm.run()

    def _expire_locks(self) -> None:
        now = self.awake()
        self.release(list(self._partitions.values()), lambda lock: lock.deadline <= now)
        for partition in self._partitions.values():
            if partition.loaded and (deadline := partition.window.next_deadline()) is not None:
                self.alarm.wake_at(deadline)
