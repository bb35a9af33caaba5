"""Replies that wait without a task: their connection polls them when they may be ready."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import trio

Resp = TypeVar("Resp")


class Pending(Generic[Resp]):  # Not an ABC, whose `isinstance` is slow.
    """A reply that waits for syncs, replicas or records, without a task or a timer of its own.

    After a Produce the connection meanwhile goes on with the next Produce, which is how one client
    shares syncs. Any other holds back the connection's later requests.
    """

    __slots__ = ()

    #: When to give up, on Trio's clock. A poll may move it.
    deadline: float

    @abstractmethod
    def poll(self, wake: Callable[[], None], expired: bool) -> Resp | None:
        """The response; or else None, and `wake` is called when polling is worth it again."""

    @abstractmethod
    def abandon(self, wake: Callable[[], None]) -> None:
        """Forget `wake`: the connection is gone."""


class Wrapped(Pending[Any]):
    """Another pending reply, which is polled by way of `poll`."""

    __slots__ = ("_inner", "_poll", "deadline")

    def __init__(
        self, inner: Pending[Any], poll: Callable[[Callable[[], None], bool], Any]
    ) -> None:
        self.deadline = inner.deadline
        self._inner = inner
        self._poll = poll

    def poll(self, wake: Callable[[], None], expired: bool) -> Any:
        response = self._poll(wake, expired)
        self.deadline = self._inner.deadline
        return response

    def abandon(self, wake: Callable[[], None]) -> None:
        self._inner.abandon(wake)


async def outcome_of(reply: Resp | Pending[Resp]) -> Resp:
    """For a caller that has a task and no connection."""
    if not isinstance(reply, Pending):
        return reply
    while True:
        progress = trio.Event()
        response: Resp | None = reply.poll(progress.set, trio.current_time() >= reply.deadline)
        if response is not None:
            return response
        try:
            with trio.move_on_at(reply.deadline):
                await progress.wait()
        finally:
            reply.abandon(progress.set)
