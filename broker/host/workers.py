"""Threads for the work that must not block the event loop."""

import enum
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

import outcome
import trio

T = TypeVar("T")


class Pool(enum.Enum):
    """Each kind of work has its own threads, so that a slow kind cannot starve another."""

    SYNC = enum.auto()
    READ = enum.auto()
    CPU = enum.auto()
    CLEAN = enum.auto()


_THREADS = {Pool.SYNC: 16, Pool.READ: 8, Pool.CPU: 4, Pool.CLEAN: 1}


class Workers(Protocol):
    def submit(
        self, pool: Pool, work: Callable[[], T], done: Callable[[outcome.Outcome[T]], object]
    ) -> None:
        """Start `work`, and call `done` on the event loop when it ends. `done` must not raise."""

    async def run(self, pool: Pool, work: Callable[[], T]) -> T:
        """Run `work` to its end: cancelling the caller never abandons a write."""

    def close(self) -> None:
        """Wait for the work that has begun and drop the rest. `submit` reports nothing more."""


class ThreadWorkers:
    def __init__(self) -> None:
        self._executors: dict[Pool, ThreadPoolExecutor] = {}
        self._closed = False

    def submit(
        self, pool: Pool, work: Callable[[], T], done: Callable[[outcome.Outcome[T]], object]
    ) -> None:
        if self._closed:
            return
        executor = self._executors.get(pool)
        if executor is None:
            name = f"klamm-{pool.name.lower()}"
            executor = self._executors[pool] = ThreadPoolExecutor(_THREADS[pool], name)
        token = trio.lowlevel.current_trio_token()
        executor.submit(lambda: token.run_sync_soon(self._report, done, outcome.capture(work)))

    def _report(
        self, done: Callable[[outcome.Outcome[T]], object], result: outcome.Outcome[T]
    ) -> None:
        if not self._closed:
            done(result)

    async def run(self, pool: Pool, work: Callable[[], T]) -> T:
        if self._closed:
            raise trio.ClosedResourceError("the workers are closed")
        task = trio.lowlevel.current_task()
        self.submit(pool, work, lambda result: trio.lowlevel.reschedule(task, result))
        value: T = await trio.lowlevel.wait_task_rescheduled(lambda _: trio.lowlevel.Abort.FAILED)
        return value

    def close(self) -> None:
        self._closed = True
        for executor in self._executors.values():
            executor.shutdown(cancel_futures=True)
