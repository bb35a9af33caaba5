"""Housekeeping that is done a slice at a time, with other requests served in between."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from .machine import Timers, Turn

Item = TypeVar("Item")

# Small, since several shards may each do a slice in one step of the loop.
SLICE = 64


def drain(items: dict[Item, None]) -> Iterator[Item]:
    """Empties `items` as it is read: copying or freeing a large one at once would take long."""
    while items:
        yield items.popitem()[0]


class Sweep(Generic[Item]):
    """Hands the items to `visit` in order. A slice on which it raises is tried again."""

    def __init__(self, timers: Timers, visit: Callable[[Turn, list[Item]], None]) -> None:
        self._timers = timers
        self._visit = visit
        self._sources: deque[Iterator[Item]] = deque()
        self._slice: list[Item] = []

    @property
    def is_running(self) -> bool:
        return bool(self._sources or self._slice)

    @property
    def is_ending(self) -> bool:
        """Whether the slice that is being visited is the last."""
        return not self._sources

    def add(self, turn: Turn, items: Iterable[Item]) -> None:
        """`items` is read later, so it must not be a collection that changes."""
        if not self.is_running:
            self._timers.set(turn.now, self._go_on)
        self._sources.append(iter(items))

    def _go_on(self, turn: Turn) -> None:
        while self._sources and len(self._slice) < SLICE:
            self._slice += islice(self._sources[0], SLICE - len(self._slice))
            if len(self._slice) < SLICE:
                self._sources.popleft()
        self._visit(turn, self._slice)
        self._slice = []
        if self._sources:
            self._timers.set(turn.now + 1, self._go_on)
