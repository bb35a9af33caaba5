"""What a coordinator's state machine is made of. Nothing here waits, or reads a clock.

A command is a function `(state, turn, *arguments) -> reply`. It runs to its end with no other
command between, and changes durable state only through `turn.write`, which appends records to
the log and hands them to `apply`: the same `apply` that rebuilds the state on a new leader.
Heartbeat deadlines and waiting requests are soft state. They are never logged, and `resume`
derives them afresh after a load.
"""

import heapq
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol, TypeVar, TypeVarTuple

from msgspec import Struct

from ...protocol.records import Record
from ..pending import NOT_YET, NotYet, Pending, Wake
from .record_format import Entry

R = TypeVar("R")
Args = TypeVarTuple("Args")

NO_PRODUCER_ID = -1


class TransactionOwner(Struct, frozen=True):
    """The owner of the transaction that a write belongs to."""

    id: int
    epoch: int


class Turn(Protocol):
    """What a command may know of the world, and do to it."""

    @property
    def now(self) -> int:
        """Milliseconds of wall clock; the same throughout the command.

        It may jump between two commands. To time anything, use `Timers` or subtract their `skew`.
        """

    @property
    def epoch(self) -> int:
        """The coordinator epoch: the leader epoch of the state's partition."""

    def write(self, entries: Sequence[Entry], producer: TransactionOwner | None = None) -> None:
        """Append one batch and apply it, or raise KafkaError having done neither.

        A command may write several times. Each batch must leave a valid state, since a crash
        can keep one and lose the next.
        """

    def follow_up(self, job: Any) -> None:
        """Hand a job to the runtime's worker, once all that was written so far is committed."""


class Timers:
    """Commands to run at a deadline. One is known by its action and arguments together.

    A command gives a deadline as `turn.now` plus a delay. It is kept on the clock `awake`, so
    neither a change of the date nor a sleep of the machine moves it.
    """

    def __init__(self) -> None:
        #: `turn.now` less the clock `awake`, for the command that is running.
        self.skew = 0
        self._deadlines: dict[tuple[Any, ...], int] = {}
        # Moving a deadline later, as every heartbeat does, leaves its entry in the heap. The
        # entry is moved when it reaches the top.
        self._heap: list[tuple[int, int, tuple[Any, ...]]] = []
        self._pushes = 0

    @property
    def next_deadline(self) -> int | None:
        """No timer is due before this, on the clock `awake`."""
        return self._heap[0][0] if self._heap else None

    def set(self, deadline: int, action: Callable[[Turn, *Args], None], *args: *Args) -> None:
        """Run `action(turn, *args)` at the deadline, and not at any that it had before."""
        key = (action, args)
        deadline -= self.skew
        previous = self._deadlines.get(key)
        self._deadlines[key] = deadline
        if previous is None or deadline < previous:
            self._push(deadline, key)

    def is_set(self, action: Callable[[Turn, *Args], None], *args: *Args) -> bool:
        return (action, args) in self._deadlines

    def cancel(self, action: Callable[[Turn, *Args], None], *args: *Args) -> None:
        self._deadlines.pop((action, args), None)
        self._tidy()

    def clear(self) -> None:
        self._deadlines, self._heap = {}, []

    def expire(self, turn: Turn, retry_ms: int = 500) -> None:
        """Run what is due, in order. An action that raises is kept, to be tried again."""
        while self._heap and self._heap[0][0] <= turn.now - self.skew:
            queued, _, key = heapq.heappop(self._heap)
            deadline = self._deadlines.get(key)
            if deadline is None:
                continue
            if deadline > queued:
                self._push(deadline, key)
                continue
            del self._deadlines[key]
            action, args = key
            try:
                action(turn, *args)
            except Exception:
                self.set(turn.now + retry_ms, action, *args)
                raise

    def _push(self, deadline: int, key: tuple[Any, ...]) -> None:
        self._pushes += 1
        heapq.heappush(self._heap, (deadline, self._pushes, key))
        self._tidy()

    def _tidy(self) -> None:
        """A cancelled entry keeps its action's group alive, so they never make up the most."""
        if len(self._heap) > 2 * len(self._deadlines):
            self._heap = sorted((at, n, key) for n, (key, at) in enumerate(self._deadlines.items()))


class Parked(Pending[R]):
    """A reply that a later command will give. The client gets it once that command commits."""

    __slots__ = ("_wake", "reply")

    def __init__(self) -> None:
        self.reply: R | None = None
        self._wake: Wake | None = None

    def release(self, reply: R) -> None:
        self.reply = reply
        if self._wake is not None:
            self._wake()

    def poll(self, wake: Wake, expired: bool) -> R | NotYet:
        self._wake = wake
        return NOT_YET if self.reply is None else self.reply

    def abandon(self, wake: Wake) -> None:
        self._wake = None


class Format(Protocol):
    """How the entries of a state machine are stored. Kafka's own topics use a `RecordFormat`."""

    def encode(self, key: Any, value: Any) -> Record: ...

    def decode(self, record: Record) -> Entry | None:
        """None for a record to skip."""


class Machine:
    """The state that one partition of an internal topic holds."""

    format: ClassVar[Format]

    def __init__(self) -> None:
        self.timers = Timers()

    def apply(self, key: Any, value: Any, producer_id: int) -> None:
        """Take in one record. With a producer id, it awaits that producer's next marker."""
        raise NotImplementedError

    def end_transaction(self, producer_id: int, commit: bool) -> None:
        """Take in a transaction marker."""

    def resume(self, turn: Turn) -> None:
        """Set the timers and start the follow-up work that the loaded state calls for."""

    def discard(self) -> None:
        """No command will run again. Break the cycles, so that the state is freed at once."""
        self.timers.clear()
