"""Results that may not be ready yet.

A function that returns `Eventually[T]` gives one of three things, the cheapest that will do:

- the value itself, if it is at hand;
- a `Pending`, if it only has to wait for something that will call back, such as a sync;
- a coroutine, if it has to work in a task.

In each case a refusal is a `KafkaError` that is raised: by the function, by `poll` or by the
coroutine. `then` and `catching` go on from a result in any form, and `settled` waits for it.
"""

import enum
import math
import weakref
from abc import abstractmethod
from collections.abc import Callable, Coroutine
from types import CoroutineType
from typing import Any, ClassVar, Final, Generic, TypeAlias, TypeVar, TypeVarTuple

import trio

from ..protocol.errors import KafkaError

T = TypeVar("T")
U = TypeVar("U")
Args = TypeVarTuple("Args")

Wake: TypeAlias = Callable[[], None]


class NotYet(enum.Enum):
    NOT_YET = enum.auto()


NOT_YET: Final = NotYet.NOT_YET


class Pending(Generic[T]):  # Not an ABC, whose `isinstance` is slow.
    """A result that waits without a task or a timer of its own. Whoever wants it polls it."""

    __slots__ = ()

    #: When to give up, on Trio's clock. A poll may move it.
    deadline: float = math.inf
    #: False if `poll` never raises, which saves a wrapper that would catch its refusal.
    may_refuse: ClassVar[bool] = True

    @abstractmethod
    def poll(self, wake: Wake, expired: bool) -> T | NotYet:
        """The result; or NOT_YET, and then `wake` is called when another poll is worth it.

        `expired` says that the deadline has passed. The result is given only once.
        """

    @abstractmethod
    def abandon(self, wake: Wake) -> None:
        """Forget `wake`, since nobody waits any more."""


Eventually: TypeAlias = T | Pending[T] | Coroutine[Any, Any, T | Pending[T]]


def is_at_hand(result: Eventually[Any]) -> bool:
    return type(result) is not CoroutineType and not isinstance(result, Pending)


def may_refuse_later(result: Eventually[Any]) -> bool:
    return result.may_refuse if isinstance(result, Pending) else type(result) is CoroutineType


async def settled(result: Eventually[T]) -> T:
    """Wait for a result in any form. Nothing suspends once it is there."""
    outcome: Any = await result if type(result) is CoroutineType else result
    while isinstance(pending := outcome, Pending):
        progress = trio.Event()
        outcome = pending.poll(progress.set, trio.current_time() >= pending.deadline)
        if outcome is NOT_YET:
            outcome = pending
            try:
                with trio.move_on_at(pending.deadline):
                    await progress.wait()
            finally:
                pending.abandon(progress.set)
    value: T = outcome
    return value


def then(result: Eventually[T], step: Callable[[T], U]) -> Eventually[U]:
    """Pass a result through `step` as soon as it is there. A refusal skips the step."""
    followed: Eventually[U]
    if type(result) is CoroutineType or isinstance(result, Pending):
        followed = follow(result, step, None)
    else:
        followed = step(result)  # type: ignore[arg-type]
    return followed


def catching(
    on_refusal: Callable[[KafkaError], T], start: Callable[[*Args], Eventually[T]], *args: *Args
) -> Eventually[T]:
    """The result of `start(*args)`, or what `on_refusal` makes of its refusal, early or late."""
    try:
        result = start(*args)
    except KafkaError as error:
        return on_refusal(error)
    if type(result) is CoroutineType or isinstance(result, Pending):
        result = follow(result, None, on_refusal)
    return result


_Step: TypeAlias = Callable[[Any], Any] | None


def follow(result: Any, step: _Step, on_refusal: _Step) -> Any:
    """`then` and `catching` in one, for a result that is not at hand.

    Code that runs for each request calls it directly, and so makes its steps only when it waits.
    """
    if isinstance(result, Pending):
        return _Followed(result, step, on_refusal)
    following = _follow_in_task(result, step, on_refusal)
    # A connection may close the outer coroutine before it has started the inner one.
    weakref.finalize(following, result.close).atexit = False
    return following


async def _follow_in_task(work: Coroutine[Any, Any, Any], step: _Step, on_refusal: _Step) -> Any:
    try:
        result = await work
    except KafkaError as error:
        if on_refusal is None:
            raise
        return on_refusal(error)
    if isinstance(result, Pending):
        return _Followed(result, step, on_refusal)
    return result if step is None else step(result)


class _Followed(Pending[Any]):
    __slots__ = ("_first", "_on_refusal", "_step", "deadline")

    def __init__(self, first: Pending[Any], step: _Step, on_refusal: _Step) -> None:
        self.deadline = first.deadline
        self._first = first
        self._step = step
        self._on_refusal = on_refusal

    def poll(self, wake: Wake, expired: bool) -> Any:
        try:
            result = self._first.poll(wake, expired)
        except KafkaError as error:
            if self._on_refusal is None:
                raise
            return self._on_refusal(error)
        if result is NOT_YET:
            self.deadline = self._first.deadline
            return NOT_YET
        return result if self._step is None else self._step(result)

    def abandon(self, wake: Wake) -> None:
        self._first.abandon(wake)
