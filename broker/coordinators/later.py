"""Results that are usually at hand, and so are worth no coroutine.

A function that returns `Eventually[T]` gives the value itself if it can, and else a `Later`.
Its caller goes on with `then`, or from a task with `await settled(...)`. A refusal is a value
like any other: a `KafkaError` that is returned, not raised.
"""

from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeAlias, TypeVar

from ...protocol.errors import KafkaError

T = TypeVar("T")
U = TypeVar("U")


class Later(Generic[T]):
    """A value to come, and the steps that it will pass through. It is taken only once."""

    __slots__ = ("steps",)

    steps: tuple[Callable[[Any], Any], ...]

    async def wait(self) -> T:
        raise NotImplementedError

    def _finish(self, value: Any) -> T:
        for step in self.steps:
            value = step(value)
        result: T = value
        return result


Eventually: TypeAlias = T | Later[T]


class InTask(Later[T | KafkaError]):
    """What `work(*args)` returns or refuses with. It starts only when it is waited for."""

    __slots__ = ("_args", "_work")

    def __init__(self, work: Callable[..., Awaitable[T]], *args: Any) -> None:
        self.steps = ()
        self._work = work
        self._args = args

    async def wait(self) -> T | KafkaError:
        value: T | KafkaError
        try:
            value = await self._work(*self._args)
        except KafkaError as error:
            value = error
        return self._finish(value)


def then(result: Eventually[T], step: Callable[[T], U]) -> Eventually[U]:
    """`step` neither waits nor raises. Nothing suspends between it and whoever takes the value."""
    if isinstance(result, Later):
        later: Later[Any] = result
        later.steps += (step,)
        return later
    return step(result)


async def settled(result: Eventually[T]) -> T:
    return await result.wait() if isinstance(result, Later) else result


async def granted(result: Eventually[T | KafkaError]) -> T:
    """Like `settled`, but raises a refusal."""
    value: T | KafkaError = await result.wait() if isinstance(result, Later) else result
    if isinstance(value, KafkaError):
        raise value
    return value
