"""Tests wait for conditions, never for time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(
    condition: Callable[[], T], what: str = "", timeout: float = 60, interval: float = 0.05
) -> T:
    """Returns the first true result of `condition`. An AssertionError counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        failure = None
        try:
            if result := condition():
                return result
        except AssertionError as error:
            failure = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition}") from failure
        time.sleep(interval)
