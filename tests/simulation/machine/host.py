"""A simulated machine: with Trio's MockClock, a seed decides all that happens on it."""

import errno
from collections.abc import Callable
from contextlib import nullcontext
from random import Random
from typing import TypeVar

import outcome
import trio
from klamm.broker.host import Host
from klamm.broker.host.workers import Pool

from simulation.machine.disk import SimulatedDisk
from simulation.machine.network import SimulatedNetwork

T = TypeVar("T")

#: What the wall clock shows when Trio's shows zero.
EPOCH_MS = 1_800_000_000_000


class SimulatedClock:
    def __init__(self) -> None:
        self._stepped = self._slept = 0.0

    def now(self) -> int:
        return EPOCH_MS + int((self.elapsed() + self._stepped) * 1000)

    def awake(self) -> int:
        return int(trio.current_time() * 1000)

    def elapsed(self) -> float:
        return trio.current_time() + self._slept

    def step(self, seconds: float) -> None:
        """Somebody sets the date."""
        self._stepped += seconds

    def wake_from_sleep(self, seconds: float) -> None:
        """The machine finds that it has slept, while its timers stood still."""
        self._slept += seconds


class SimulatedWorkers:
    """Runs work on the event loop after a random delay, so jobs end in any order."""

    def __init__(self, random: Random) -> None:
        #: The least and the most seconds that a job takes.
        self.latency = (0.0001, 0.003)
        self._random = random
        self._closed = False

    def submit(
        self, pool: Pool, work: Callable[[], T], done: Callable[[outcome.Outcome[T]], object]
    ) -> None:
        async def later() -> None:
            await trio.sleep(self._random.uniform(*self.latency))
            if not self._closed:
                done(outcome.capture(work))

        trio.lowlevel.spawn_system_task(later)

    async def run(self, pool: Pool, work: Callable[[], T]) -> T:
        with trio.CancelScope(shield=True):
            await trio.sleep(self._random.uniform(*self.latency))
        if self._closed:
            await trio.lowlevel.checkpoint()  # A killed broker is cancelled too.
            raise OSError(errno.EIO, "the machine is off")
        return work()

    def reporting_through(self, messenger: object) -> nullcontext[None]:
        return nullcontext()

    def close(self) -> None:
        self._closed = True


def simulated_host(
    network: SimulatedNetwork, name: str, seed: int, disk: SimulatedDisk | None = None
) -> Host:
    """A host for one run of a broker. Pass the last run's `disk` to restart on it."""
    random = Random(f"{name} {seed}")
    return Host(
        clock=SimulatedClock(),
        disk=(disk or SimulatedDisk(random)).mount(),
        network=network.interface(name),
        random=random,
        workers=SimulatedWorkers(random),
    )
