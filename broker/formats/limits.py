"""What one schema, comparison or payload may cost. docs/schema-registry.md states these."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import thread_time

MAX_SCHEMA_BYTES = 1_000_000
MAX_NESTING = 100
MAX_REFERENCES = 500
MAX_SECONDS = 2.0
MAX_MESSAGES = 100


class Budget:
    """Ends work that has used MAX_SECONDS of processor time. A busy machine does not use it up."""

    def __init__(self, error: type[Exception], work: str) -> None:
        self._error = error
        self._work = work
        self._steps = 0
        self._end = thread_time() + MAX_SECONDS

    def spend(self) -> None:
        """For a small step, after which it is not worth reading the clock every time."""
        self._steps += 1
        if self._steps % 128 == 0:
            self.check()

    def check(self) -> None:
        if thread_time() > self._end:
            raise self._error(f"{self._work} takes longer than the limit of {MAX_SECONDS:g} s")


@contextmanager
def within_stack(error: type[Exception]) -> Iterator[None]:
    """Types that name each other, and their values, can nest deeper than any text shows."""
    try:
        yield
    except RecursionError:
        raise error("The schema or its value is nested too deeply") from None
