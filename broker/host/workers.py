"""Threads for the work that must not block the event loop."""

import enum
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any, Protocol, TypeVar

import outcome
import trio

T = TypeVar("T")

#: Any thread calls it, to have a function called on the event loop.
Messenger = Callable[[Callable[[], None]], None]


class Pool(enum.Enum):
    """Each kind of work has its own threads, so that a slow kind cannot starve another."""

    SYNC = enum.auto()
    READ = enum.auto()
    CPU = enum.auto()
    CLEAN = enum.auto()
    CONVERT = enum.auto()  # records of clients older than Kafka 0.11


_THREADS = {Pool.SYNC: 16, Pool.READ: 8, Pool.CPU: 4, Pool.CLEAN: 1, Pool.CONVERT: 2}


class Workers(Protocol):
    def submit(
        self, pool: Pool, work: Callable[[], T], done: Callable[[outcome.Outcome[T]], object]
    ) -> None:
        """Start `work`, and call `done` on the event loop when it ends. `done` must not raise."""

    async def run(self, pool: Pool, work: Callable[[], T]) -> T:
        """Run `work` to its end: cancelling the caller never abandons a write."""

    def reporting_through(self, messenger: Messenger) -> AbstractContextManager[None]:
        """Meanwhile, threads reach the event loop that way and not through Trio."""

    def close(self) -> None:
        """Wait for the work that has begun and drop the rest. `submit` reports nothing more.

        A task in `run` gets its work's result, or ClosedResourceError if the work was dropped.
        """


_Done = Callable[[outcome.Outcome[Any]], object]
_Job = tuple[Callable[[], Any], _Done]


class _Threads:
    """A pool that grows on demand. Only the event loop counts its jobs, so it needs none of the
    futures and locks that make a ThreadPoolExecutor cost more than the sync that it starts."""

    def __init__(self, pool: Pool, messenger: Messenger) -> None:
        self.messenger = messenger
        self._pool = pool
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._threads: list[Thread] = []
        self._unreported = 0
        self._finished: deque[tuple[_Done, outcome.Outcome[Any]]] = deque()
        self._report_is_due = False
        self._closed = False

    def submit(self, job: _Job) -> None:
        if len(self._threads) <= self._unreported < _THREADS[self._pool]:
            name = f"klamm-{self._pool.name.lower()}-{len(self._threads)}"
            thread = Thread(target=self._serve, name=name, daemon=True)
            thread.start()
            self._threads.append(thread)
        self._unreported += 1
        self._jobs.put(job)

    def _serve(self) -> None:
        while (job := self._jobs.get()) and not self._closed:
            self._finished.append((job[1], outcome.capture(job[0])))
            del job  # It may hold a large buffer.
            if not self._report_is_due:
                self._report_is_due = True
                with suppress(trio.RunFinishedError):
                    self.messenger(self.report)

    def report(self) -> None:
        """One wake-up of the loop serves all the jobs that have ended by then."""
        self._report_is_due = False
        while self._finished and not self._closed:
            done, result = self._finished.popleft()
            self._unreported -= 1
            done(result)

    def close(self) -> None:
        self._closed = True
        for _ in self._threads:
            self._jobs.put(None)
        while self._threads:
            self._threads.pop().join()


class ThreadWorkers:
    def __init__(self) -> None:
        self._pools: dict[Pool, _Threads] = {}
        self._waiting: dict[trio.lowlevel.Task, None] = {}  # in `run`
        self._messenger: Messenger | None = None
        self._closed = False

    def submit(
        self, pool: Pool, work: Callable[[], T], done: Callable[[outcome.Outcome[T]], object]
    ) -> None:
        if not self._closed:
            threads = self._pools.get(pool)
            if threads is None:
                messenger = self._messenger or trio.lowlevel.current_trio_token().run_sync_soon
                threads = self._pools[pool] = _Threads(pool, messenger)
            threads.submit((work, done))

    async def run(self, pool: Pool, work: Callable[[], T]) -> T:
        ended: list[outcome.Outcome[T]] = []
        if not self._closed:
            task = trio.lowlevel.current_task()
            self.submit(
                pool, lambda: ended.append(outcome.capture(work)), lambda _: self._wake(task)
            )
            self._waiting[task] = None
            await trio.lowlevel.wait_task_rescheduled(lambda _: trio.lowlevel.Abort.FAILED)
        if not ended:
            raise trio.ClosedResourceError("the workers are closed")
        return ended.pop().unwrap()

    @contextmanager
    def reporting_through(self, messenger: Messenger) -> Iterator[None]:
        self._use(messenger)
        try:
            yield
        finally:
            self._use(trio.lowlevel.current_trio_token().run_sync_soon)

    def _use(self, messenger: Messenger) -> None:
        self._messenger = messenger
        for threads in self._pools.values():
            threads.messenger = messenger
            messenger(threads.report)  # The last one may never deliver what it was given.

    def _wake(self, task: trio.lowlevel.Task) -> None:
        del self._waiting[task]
        trio.lowlevel.reschedule(task)

    def close(self) -> None:
        self._closed = True
        for threads in self._pools.values():
            threads.close()
        for task in list(self._waiting):
            self._wake(task)
