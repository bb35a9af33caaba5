"""Hosts one state machine for each partition of an internal topic that this broker leads.

Groups, transactions and share state all run here, so they get recovery, replication and
failover from the log. `machine.py` says how to write a state machine. A runtime has one task,
which sleeps until the earliest timer; a partition with no records costs no task and no file.
"""

import logging
from collections.abc import Awaitable, Callable
from operator import itemgetter
from typing import Any, Generic, TypeVar, TypeVarTuple

import trio

from ...protocol.errors import ErrorCode, KafkaError
from ..cluster.cluster import Cluster
from ..host import Host
from ..pending import Eventually
from ..replication.replica import Replica
from ..replication.replicas import Replicas
from .alarm import Alarm
from .machine import Machine, Parked, Turn
from .placement import partition_for
from .shard import Shard

log = logging.getLogger(__name__)

State = TypeVar("State", bound=Machine)
R = TypeVar("R")
Args = TypeVarTuple("Args")

# Holding a request this long for a shard is cheaper than the client's back-off.
_LOAD_WAIT_S = 1.0
_RETRY_S = 0.5
# The timers of this many shards run in one step of the loop. Others that are due wait a moment.
_SHARDS_AT_ONCE = 4


def _resume(state: Machine, turn: Turn) -> None:
    state.resume(turn)


def _expire(state: Machine, turn: Turn) -> None:
    state.timers.expire(turn)


class Runtime(Generic[State]):
    """`worker(shard, job)` does the jobs of `Turn.follow_up`, each in its own task.

    The task is cancelled when leadership moves, and is run again if it raises KafkaError.
    """

    def __init__(
        self,
        topic: str,
        new_state: Callable[[], State],
        host: Host,
        cluster: Cluster,
        replicas: Replicas,
        worker: Callable[[Shard[State], Any], Awaitable[None]] | None = None,
        commit_timeout_ms: Callable[[], int] = lambda: 5000,
        waits_for_load: bool = True,
    ) -> None:
        self.topic = topic
        self._load_wait_s = _LOAD_WAIT_S if waits_for_load else 0.0
        self.commit_timeout_ms = commit_timeout_ms
        self._new_state = new_state
        self._host = host
        self._cluster = cluster
        self._replicas = replicas
        self._worker = worker
        self._shards: dict[int, Shard[State]] = {}
        self._started = False
        self._changed = trio.Event()
        self._skipped_ms = 0
        self.alarm = Alarm(self.awake, self._expire_timers, least_ms=1)

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        async with trio.open_nursery() as self._nursery:
            self._replicas.on_leadership(self.topic, self._on_leadership)
            self._started = True
            task_status.started()
            try:
                await self.alarm.run()
            finally:
                self._nursery.cancel_scope.cancel()
                for shard in self._shards.values():
                    shard.close()
                self._shards.clear()

    # Commands

    async def ask(
        self, key: str, command: Callable[[State, Turn, *Args], R | Parked[R]], *args: *Args
    ) -> R:
        """Run a command on the state that holds the key; see `Shard.submit`."""
        shard = await self.shard_of(key)
        return await shard.run(command, *args)

    def submit(
        self, key: str, command: Callable[[State, Turn, *Args], R], *args: *Args
    ) -> Eventually[R]:
        """Like `ask`, but it takes no task if the state is loaded."""
        shard = self.loaded_shard_of(key)
        if shard is None:
            return self.ask(key, command, *args)
        return shard.submit(command, *args)

    async def ask_all(self, command: Callable[[State, Turn, *Args], R], *args: *Args) -> list[R]:
        """Run a command on each state that this broker holds."""
        replies = []
        for index in sorted(self._shards):
            try:
                replies.append(await (await self.shard(index)).run(command, *args))
            except KafkaError as error:
                if index in self._shards or error.code != ErrorCode.NOT_COORDINATOR:
                    raise
        return replies

    def tell_all(self, command: Callable[[State, Turn, *Args], None], *args: *Args) -> None:
        """Run a command on each loaded state at once. It is not tried again if refused."""
        for shard in self.loaded_shards():
            self._execute_unattended(shard, command, *args)

    # Finding a shard

    def partition_of(self, key: str) -> int:
        """-1 while the topic does not exist."""
        topic = self._cluster.image.topics.get(self.topic)
        return -1 if topic is None else partition_for(key, len(topic.partitions))

    @property
    def loading(self) -> bool:
        return not (self._started and all(shard.loaded for shard in self._shards.values()))

    def loaded_shards(self) -> list[Shard[State]]:
        return [shard for shard in self._shards.values() if shard.loaded]

    def loaded_shard_of(self, key: str) -> Shard[State] | None:
        shard = self._shards.get(self.partition_of(key))
        return shard if shard is not None and shard.loaded else None

    def shard_of(self, key: str) -> Awaitable[Shard[State]]:
        return self.shard(self.partition_of(key), key)

    async def shard(self, index: int, key: str | None = None) -> Shard[State]:
        """The loaded shard of a partition, or of a key. Waits briefly if it is about to be."""
        shard = self._shards.get(index)
        if shard is not None and shard.loaded:
            return shard
        with trio.move_on_after(self._load_wait_s):
            while True:
                if key is not None:
                    index = self.partition_of(key)
                shard = self._shards.get(index)
                if shard is not None and shard.loaded:
                    return shard
                if shard is None and not self._may_come(index):
                    break
                await self._changed.wait()
        loading = index in self._shards
        raise KafkaError(
            ErrorCode.COORDINATOR_LOAD_IN_PROGRESS if loading else ErrorCode.NOT_COORDINATOR
        )

    def _may_come(self, index: int) -> bool:
        topic = self._cluster.image.topics.get(self.topic)
        if topic is None:  # Another broker may have just made it, and sent the client here.
            return True
        if not 0 <= index < len(topic.partitions):
            return False
        return topic.partitions[index].leader == self._cluster.node_id and self._cluster.may_lead

    # Leadership

    def _on_leadership(self, index: int, replica: Replica | None) -> None:
        old = self._shards.get(index)
        if old is not None:
            if old.replica is replica and old.epoch == replica.leader_epoch:
                return
            self._shards.pop(index).close()
        if replica is not None:
            self._open(replica, delay=0)
        self._announce()

    def reload(self, shard: Shard[State]) -> None:
        """Give up a state that may differ from its log, and build it again."""
        if not shard.closed:
            shard.close()
            self._open(shard.replica, delay=_RETRY_S)

    def _open(self, replica: Replica, delay: float) -> None:
        if self._nursery.cancel_scope.cancel_called:
            return
        shard = self._shards[replica.index] = Shard(self, replica, self._new_state())
        if shard.caught_up and not delay:
            self._serve(shard)
        else:
            self._nursery.start_soon(shard.until_closed, self._load, shard, delay)

    async def _load(self, shard: Shard[State], delay: float) -> None:
        await trio.sleep(delay)
        try:
            await shard.load(self._host.workers)
        except Exception as error:
            # Serving without a record could rewind a group or reopen a transaction.
            log.error("Cannot load %s-%d: %r", self.topic, shard.replica.index, error)
            if not shard.closed:
                shard.close()
                self._open(shard.replica, delay=min(2 * delay + _RETRY_S, 30))
            return
        if not shard.closed:
            self._serve(shard)
            self._announce()

    def _serve(self, shard: Shard[State]) -> None:
        shard.loaded = True
        if not self._execute_unattended(shard, _resume):
            self.reload(shard)

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    # Time

    def now(self) -> int:
        return self._host.clock.now() + self._skipped_ms

    def awake(self) -> int:
        return self._host.clock.awake() + self._skipped_ms

    def skip(self, milliseconds: int) -> None:
        """Let time pass for these state machines alone, and run the timers that fall due."""
        if milliseconds < 0:
            raise ValueError("time cannot go back")
        self._skipped_ms += milliseconds
        self._expire_timers(most=len(self._shards))
        self.alarm.ring()  # Its sleep was set by the clock as it stood before.

    def _expire_timers(self, most: int = _SHARDS_AT_ONCE) -> None:
        now = self.awake()
        waiting = [
            (deadline, shard)
            for shard in self.loaded_shards()
            if (deadline := shard.state.timers.next_deadline) is not None
        ]
        for place, (deadline, shard) in enumerate(sorted(waiting, key=itemgetter(0))):
            if deadline > now or place >= most:
                self.alarm.wake_at(deadline)
                return
            self._execute_unattended(shard, _expire)

    # Work that no client waits for

    def _execute_unattended(
        self, shard: Shard[State], command: Callable[[State, Turn, *Args], None], *args: *Args
    ) -> bool:
        try:
            shard.execute(command, *args)
        except KafkaError as error:
            log.debug("%s-%d refused a write: %s", self.topic, shard.replica.index, error)
        except Exception:
            log.exception("The coordinator of %s-%d failed", self.topic, shard.replica.index)
        else:
            return True
        return False

    def start_job(self, shard: Shard[State], job: Any) -> None:
        self._nursery.start_soon(shard.until_closed, self._work, shard, job)

    async def _work(self, shard: Shard[State], job: Any) -> None:
        assert self._worker is not None
        while True:
            try:
                await shard.committed()
                return await self._worker(shard, job)
            except KafkaError as error:
                log.debug("Will retry %r: %s", job, error)
            except Exception:
                log.exception("The coordinator failed at %r", job)
                self.reload(shard)
            await trio.sleep(_RETRY_S)
