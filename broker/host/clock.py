"""The wall clock. Timers are Trio's."""

import time
from typing import Protocol


class Clock(Protocol):
    def now(self) -> int:
        """Milliseconds since the Unix epoch."""


class SystemClock:
    def now(self) -> int:
        return time.time_ns() // 1_000_000
