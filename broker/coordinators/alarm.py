"""One timer for many deadlines: it rings at the earliest, and its owner then sets it again."""

import math
from collections.abc import Callable

import trio


class Alarm:
    """Deadlines are milliseconds on the clock `now`. It never rings within `least_ms`."""

    def __init__(self, now: Callable[[], int], on_ring: Callable[[], None], least_ms: int) -> None:
        self._now = now
        self._on_ring = on_ring
        self._least_ms = least_ms
        self._deadline: float = math.inf
        self._sleep = trio.CancelScope()

    def wake_at(self, deadline: int) -> None:
        if deadline < self._deadline:
            self._deadline = deadline
            delay_ms = max(deadline - self._now(), self._least_ms)
            self._sleep.deadline = trio.current_time() + delay_ms / 1000

    def ring(self) -> None:
        """Also for when the clock has been moved on."""
        self._deadline = math.inf
        self._on_ring()

    async def run(self) -> None:
        while True:
            with self._sleep:
                await trio.sleep_forever()
            self._sleep = trio.CancelScope()
            self.ring()
