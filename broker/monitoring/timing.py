"""Durations, counted cheaply enough for every request."""

from bisect import bisect_left
from collections.abc import Callable
from time import perf_counter
from typing import TypeVar

import outcome

from ..host import Pool
from ..host.workers import ThreadWorkers

T = TypeVar("T")

BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0)
_SHORTEST = BOUNDS[0]


class Durations:
    """A histogram for one thread. That of prometheus-client takes two locks for each value."""

    __slots__ = ("counts", "seconds")

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)
        self.seconds = 0.0

    def add_since(self, started: float) -> None:
        seconds = perf_counter() - started
        self.counts[0 if seconds <= _SHORTEST else bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds


class TimedWorkers(ThreadWorkers):
    """Counts how long each sync takes, with its wait for a thread."""

    def __init__(self, syncs: Durations) -> None:
        super().__init__()
        self._syncs = syncs

    def submit(
        self, pool: Pool, work: Callable[[], T], done: Callable[[outcome.Outcome[T]], object]
    ) -> None:
        started = perf_counter()

        def timed(result: outcome.Outcome[T]) -> None:
            self._syncs.add_since(started)
            done(result)

        super().submit(pool, work, timed if pool is Pool.SYNC else done)
