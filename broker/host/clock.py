"""The machine's three clocks, which differ when the date is set or the machine sleeps.

Timers are Trio's. Whether those count a sleep depends on the system, so code to which that matters
reads one of these clocks when its timer ends.
"""

import sys
import time
from types import ModuleType
from typing import Protocol


class Clock(Protocol):
    def now(self) -> int:
        """Milliseconds since the Unix epoch, for timestamps. It jumps when the date is set."""

    def awake(self) -> int:
        """Milliseconds that never jump, and stand still while the machine sleeps.

        For timeouts of clients: none of them could have reached a sleeping broker.
        """

    def elapsed(self) -> float:
        """Seconds that count a sleep too, but no change of the date.

        For leases: the other brokers' time goes on while this one sleeps.
        """


class SystemClock:
    def __init__(self, source: ModuleType = time) -> None:
        self._time = source

    def now(self) -> int:
        nanoseconds: int = self._time.time_ns()
        return nanoseconds // 1_000_000

    def awake(self) -> int:
        if sys.platform == "win32":  # Its monotonic clock counts a sleep.
            import ctypes

            ticks = ctypes.c_ulonglong()  # of 100 ns
            ctypes.windll.kernel32.QueryUnbiasedInterruptTime(ctypes.byref(ticks))
            return ticks.value // 10_000
        nanoseconds: int = self._time.monotonic_ns()
        return nanoseconds // 1_000_000

    def elapsed(self) -> float:
        if sys.platform == "win32":
            return float(self._time.monotonic())
        if sys.platform == "linux":
            return float(self._time.clock_gettime(time.CLOCK_BOOTTIME))
        # On macOS this counts a sleep, and time.monotonic() does not.
        return float(self._time.clock_gettime(time.CLOCK_MONOTONIC))
