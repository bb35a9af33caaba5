"""Clocks that go on while a test has frozen its own."""

import importlib.util
from typing import Any

import trio

from ..host.clock import SystemClock


def _private_time_module() -> Any:
    """freezegun replaces the functions of every module in `sys.modules`, where this copy is not."""
    spec = importlib.util.find_spec("time")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_time = _private_time_module()


class RealTime(SystemClock, trio.abc.Clock):
    """Serves as Trio's clock and as the brokers' clocks."""

    def __init__(self) -> None:
        super().__init__(_time)

    def start_clock(self) -> None:
        pass

    def current_time(self) -> float:
        seconds: float = _time.perf_counter()
        return seconds

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return deadline - self.current_time()
