"""What applying a seed would change. It is made in full, and checked, before anything changes."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from ..client.client import ClusterClient
from .mistakes import at
from .reading import Seed


class Step(NamedTuple):
    place: str
    #: As in "create it".
    what: str
    work: Callable[[], Awaitable[object]]


class Note(NamedTuple):
    """Where the cluster will differ from the seed, and why."""

    place: str
    text: str
    #: Any cluster that has been in use may have it, so a start does not warn of it.
    is_usual: bool = False


class Plan:
    def __init__(self, seed: Seed, client: ClusterClient) -> None:
        self.seed = seed
        self.client = client
        self.steps: list[Step] = []
        self.notes: list[Note] = []

    def add(self, place: str, what: str, work: Callable[[], Awaitable[object]]) -> None:
        self.steps.append(Step(place, what, work))

    def note(self, place: str, text: str, *, is_usual: bool = False) -> None:
        self.notes.append(Note(place, text, is_usual))

    async def carry_out(self, on_done: Callable[[Step], None] = lambda step: None) -> None:
        for step in self.steps:
            with at(step.place):
                await step.work()
            on_done(step)
