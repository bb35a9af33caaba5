"""What becomes of a task's failure."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVarTuple

import trio

logger = logging.getLogger(__name__)

Args = TypeVarTuple("Args")

_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0


def first_cause(failure: BaseException) -> BaseException:
    """Each nursery that a failure passes wraps it in a group. A user is told only of its cause."""
    while isinstance(failure, BaseExceptionGroup):
        failure = failure.exceptions[0]
    return failure


@contextmanager
def contained(what: str) -> Iterator[None]:
    """Log a failure of the block, and carry on after it."""
    try:
        yield
    except Exception:
        logger.exception("%s failed. The broker carries on.", what)


async def side_job(what: str, job: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
    """Run a job that clients can be served without, and start it again whenever it fails.

    An exception in any other task ends the broker.
    """
    pause = _FIRST_PAUSE_SECONDS
    while True:
        started = trio.current_time()
        with contained(what):
            await job(*args)
            return
        if trio.current_time() - started > _LONGEST_PAUSE_SECONDS:
            pause = _FIRST_PAUSE_SECONDS
        await trio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
