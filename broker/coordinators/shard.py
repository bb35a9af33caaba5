"""One state machine, bound to the partition that holds its records for one term of leadership."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NoReturn, Protocol, TypeVar, TypeVarTuple

import trio

from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.records import (
    build_batch,
    build_marker,
    iter_batches,
    iter_records,
    read_header,
    read_marker,
)
from ...storage.steps import LogBusy
from ..host.workers import Workers
from ..pending import NOT_YET, Eventually, NotYet, Pending, Wake, settled, then
from ..replication.replica import Replica
from .alarm import Alarm
from .machine import NO_PRODUCER_ID, Machine, Parked, TransactionOwner, Turn
from .reading import read_region
from .record_format import Entry

State = TypeVar("State", bound=Machine)
R = TypeVar("R")
Args = TypeVarTuple("Args")

# Loading yields to other requests after each read of this size.
_LOAD_BYTES = 64 * 1024
# A batch too large for a fetch between brokers would stop its partition's followers for good.
_MAX_VALUE_BYTES = 128 * 1024 * 1024

_NONE = ErrorCode.NONE

# How a failure of the log reads to a client of the coordinator.
_CLIENT_ERRORS = {
    ErrorCode.NOT_LEADER_OR_FOLLOWER: ErrorCode.NOT_COORDINATOR,
    ErrorCode.FENCED_LEADER_EPOCH: ErrorCode.NOT_COORDINATOR,
    ErrorCode.KAFKA_STORAGE_ERROR: ErrorCode.NOT_COORDINATOR,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_ENOUGH_REPLICAS: ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND: ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.REQUEST_TIMED_OUT: ErrorCode.COORDINATOR_NOT_AVAILABLE,
}


def _for_client(error: KafkaError) -> KafkaError:
    return KafkaError(_CLIENT_ERRORS.get(error.code, error.code), error.message)


def _raise(error: KafkaError) -> NoReturn:
    raise error


class Owner(Protocol):
    """What a shard needs of its runtime."""

    alarm: Alarm
    commit_timeout_ms: Callable[[], int]

    def now(self) -> int: ...

    def awake(self) -> int: ...

    def start_job(self, shard: "Shard[Any]", job: Any) -> None: ...

    def reload(self, shard: "Shard[Any]") -> None: ...


class Shard(Generic[State]):
    """Runs commands on a state machine. To each command, it is the `Turn`."""

    def __init__(self, owner: Owner, replica: Replica, state: State) -> None:
        self.replica = replica
        self.state = state
        self.epoch = replica.leader_epoch
        self.now = 0
        self.loaded = False
        self.closed = False
        self._owner = owner
        self._end = replica.log.start_offset  # All below it has been applied.
        self._scopes: dict[trio.CancelScope, None] = {}

    def __del__(self) -> None:
        # Not in `close`, which may come in the middle of a command. Left to the garbage collector,
        # the state of each past term would stay for up to a day.
        self.state.discard()

    @property
    def caught_up(self) -> bool:
        return self._end == self.replica.log.end_offset

    async def load(self, workers: Workers) -> None:
        """Apply the log to its end. Replies wait for the high watermark to get there too."""
        source = self.replica.log
        while not self.closed and self._end < source.end_offset:
            start = max(self._end, source.start_offset)
            try:
                region = source.read(start, _LOAD_BYTES, source.end_offset, True)
            except LogBusy:
                await self.replica.changed()
                continue
            if region is None:  # Compaction left nothing in the rest.
                self._end = source.end_offset
                return
            self._replay(await read_region(workers, region))
            self._end = region.next_offset
            await trio.lowlevel.checkpoint()

    def _replay(self, data: bytes) -> None:
        for header, batch in iter_batches(data):
            if header.count == 0:  # Emptied by compaction.
                continue
            if header.is_control:
                commit, _ = read_marker(batch)
                self.state.end_transaction(header.producer_id, commit)
                continue
            producer_id = header.producer_id if header.is_transactional else NO_PRODUCER_ID
            for record in iter_records(batch):
                if entry := self.state.format.decode(record):
                    self.state.apply(*entry, producer_id)

    def close(self) -> None:
        """End the term: whatever waits on this shard stops."""
        self.closed = True
        for scope in self._scopes:
            scope.cancel()

    async def until_closed(self, wait: Callable[..., Any], *args: Any) -> None:
        """Await `wait(*args)`, but no longer than the term lasts."""
        if self.closed:
            return
        with trio.CancelScope() as scope:
            self._scopes[scope] = None
            try:
                await wait(*args)
            finally:
                del self._scopes[scope]

    def execute(self, command: Callable[[State, Turn, *Args], R], *args: *Args) -> R:
        """Run a command without waiting for its commit. The result must not reach a client."""
        owner, state = self._owner, self.state
        # Something else has changed the log, so the state no longer matches it.
        if self._end != self.replica.log.end_offset:
            owner.reload(self)
        if self.closed:
            raise KafkaError(ErrorCode.NOT_COORDINATOR)
        self.now = owner.now()
        state.timers.skew = self.now - owner.awake()
        try:
            return command(state, self, *args)
        except KafkaError:
            raise
        except Exception:
            owner.reload(self)  # A bug may have left the state half changed.
            raise
        finally:
            if (deadline := state.timers.next_deadline) is not None:
                owner.alarm.wake_at(deadline)

    def submit(
        self, command: Callable[[State, Turn, *Args], R | Parked[R]], *args: *Args
    ) -> Eventually[R]:
        """Run a command. Its reply or its refusal comes once all that it rests on is committed."""
        try:
            reply = self.execute(command, *args)
        except KafkaError as error:
            return self.refuse_once_committed(error)
        if isinstance(reply, Parked):
            return self._once_released(reply)
        return self.once_committed(reply)

    async def run(self, command: Callable[[State, Turn, *Args], R | Parked[R]], *args: *Args) -> R:
        return await settled(self.submit(command, *args))

    def once_committed(self, reply: R) -> R | Pending[R]:
        """The reply, once all that has been applied so far is committed."""
        if self.closed:
            raise KafkaError(ErrorCode.NOT_COORDINATOR)
        if self.replica.log.high_watermark >= self._end:
            return reply
        deadline = trio.current_time() + self._owner.commit_timeout_ms() / 1000
        return _Uncommitted(self, self._end, deadline, reply)

    def refuse_once_committed(self, error: KafkaError) -> Eventually[Any]:
        return then(self.once_committed(error), _raise)

    async def committed(self) -> None:
        await settled(self.once_committed(None))

    async def _once_released(self, parked: Parked[R]) -> R | Pending[R]:
        await self.until_closed(settled, parked)
        if parked.reply is None:
            raise KafkaError(ErrorCode.NOT_COORDINATOR)
        return self.once_committed(parked.reply)

    def write(self, entries: Sequence[Entry], producer: TransactionOwner | None = None) -> None:
        if not entries:
            return
        encode, records, size = self.state.format.encode, [], 0
        try:
            for key, value in entries:
                record = encode(key, value)
                records.append(record)
                size += len(record.value or b"")
        except ValueError as error:  # A client's text can outgrow a string of the protocol.
            raise KafkaError(ErrorCode.INVALID_REQUEST, str(error)) from error
        if size > _MAX_VALUE_BYTES:
            raise KafkaError(ErrorCode.INVALID_REQUEST, "The change is too large to store.")
        if producer is None:
            producer_id = NO_PRODUCER_ID
            batch = build_batch(records, self.now)
        else:
            producer_id = producer.id
            batch = build_batch(
                records,
                self.now,
                producer_id=producer.id,
                producer_epoch=producer.epoch,
                transactional=True,
            )
        self._append(batch)
        apply = self.state.apply
        for key, value in entries:
            apply(key, value, producer_id)

    def write_marker(
        self, producer: TransactionOwner, commit: bool, coordinator_epoch: int
    ) -> None:
        self._append(build_marker(producer.id, producer.epoch, commit, coordinator_epoch, self.now))
        self.state.end_transaction(producer.id, commit)

    def _append(self, batch: bytearray) -> None:
        try:
            self.replica.append(memoryview(batch), read_header(batch), self.now, True)
        except KafkaError as error:
            raise _for_client(error) from error
        self._end = self.replica.log.end_offset

    def follow_up(self, job: Any) -> None:
        self._owner.start_job(self, job)


class _Uncommitted(Pending[R]):
    """A reply that waits for its shard's log to be committed up to `end`."""

    __slots__ = ("_end", "_reply", "_shard", "deadline")

    def __init__(self, shard: Shard[Any], end: int, deadline: float, reply: R) -> None:
        self.deadline = deadline
        self._shard = shard
        self._end = end
        self._reply = reply

    def poll(self, wake: Wake, expired: bool) -> R | NotYet:
        shard = self._shard
        if shard.closed:
            raise KafkaError(ErrorCode.NOT_COORDINATOR)
        code = shard.replica.outcome(self._end, True, shard.epoch)
        if code is _NONE:
            return self._reply
        if code is None and not expired:
            shard.replica.watch(wake)
            return NOT_YET
        raise _for_client(KafkaError(code or ErrorCode.REQUEST_TIMED_OUT))

    def abandon(self, wake: Wake) -> None:
        self._shard.replica.unwatch(wake)
