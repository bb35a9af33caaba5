"""Answers that rest on a coordinator's commit. As with a Produce, they cost no task."""

from collections.abc import Callable
from typing import Any

from ..coordinators.later import Eventually, Later, then
from ..coordinators.shard import Held
from .pending import Pending
from .registry import Answer, Resp


def answer_with(result: Eventually[Any], respond: Callable[[Any], Resp]) -> Answer[Resp]:
    """`respond` is given the coordinator's reply or its refusal, and must not raise."""
    response = then(result, respond)
    if not isinstance(response, Later):
        return response
    return _Committing(response) if isinstance(response, Held) else response.wait()


class _Committing(Pending[Resp]):
    __slots__ = ("_held", "deadline")

    def __init__(self, held: Held[Resp]) -> None:
        self._held = held
        self.deadline = held.deadline

    def poll(self, wake: Callable[[], None], expired: bool) -> Resp | None:
        held = self._held
        if expired or held.is_decided():
            return held.take()
        held.replica.watch(wake)
        return None

    def abandon(self, wake: Callable[[], None]) -> None:
        self._held.replica.unwatch(wake)
