"""What one schema, comparison or payload may cost. docs/schema-registry.md states these."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import thread_time

from .errors import SchemaError

MAX_SCHEMA_BYTES = 1_000_000
MAX_STORED_BYTES = 4 * MAX_SCHEMA_BYTES  # the canonical text can be longer than what was sent
MAX_NAME_SIZE = 500
MAX_PATTERN_SIZE = 10_000
MAX_NESTING = 100
MAX_REFERENCES = 500
MAX_DECODED_SIZE = 64_000_000
MAX_DECODED_FIELDS = 1_000_000  # of Protobuf, whose library cannot be stopped by time
MAX_SECONDS = 2.0
MAX_MESSAGES = 100


class CpuBudget:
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


def checked_name(name: str) -> str:
    """A long namespace would be repeated in the full name of every type."""
    if len(name) > MAX_NAME_SIZE:
        raise SchemaError(f"The name {name[:40]}... has more than {MAX_NAME_SIZE} characters")
    return name


def checked_text(text: str, most: int = MAX_STORED_BYTES) -> str:
    if len(text) > most or len(text.encode()) > most:
        raise SchemaError(f"The schema's text is longer than the limit of {most:,} bytes")
    return text


@contextmanager
def within_stack(error: type[Exception]) -> Iterator[None]:
    """Types that name each other, and their values, can nest deeper than any text shows."""
    try:
        yield
    except RecursionError:
        raise error("The schema or its value is nested too deeply") from None
