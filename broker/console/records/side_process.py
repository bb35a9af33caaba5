"""A second process, for work on large records.

A thread will not do for it. A parser that is written in C holds Python's global lock until it
returns, and the brokers' event loop would wait as long.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar, cast

import outcome
import trio

from ...formats import Schema
from ...formats.recent import parse_once

T = TypeVar("T")

#: The slowest parsers take a few milliseconds for this many bytes.
LARGE_BYTES = 64 * 1024
_IDLE_SECONDS = 30


class SideProcess:
    """It starts when it is needed, and ends when it has been idle for a while."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._turn = trio.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._life = trio.CancelScope()

    async def run_if_large(self, size: int, work: Callable[[], T]) -> T:
        return await self.run(work) if size > LARGE_BYTES else work()

    async def run(self, work: Callable[[], T]) -> T:
        """`work` and its result travel by pickle, and a memoryview arrives as bytes."""
        async with self._turn:
            self._life.deadline = float("inf")
            if self._child is None or self._life.cancel_called:
                self._child, self._life = await self._nursery.start(_keep_child)
            try:
                result = await trio.to_thread.run_sync(
                    _ask, self._child, work, abandon_on_cancel=True
                )
            except BaseException:
                self._life.cancel()  # Or its answer would be taken for that of the next call.
                raise
            self._life.relative_deadline = _IDLE_SECONDS
        return result.unwrap()


async def _keep_child(task_status: trio.TaskStatus[Any]) -> None:
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C is for the broker, which then ends it.
    )
    try:
        with trio.CancelScope() as life:
            task_status.started((child, life))
            await trio.sleep_forever()
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(_end, child)


def _end(child: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), child:  # Closing a pipe fails if some of a call is still unsent.
        child.kill()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, memoryview):  # Its bytes go straight to the pipe, without a copy.
            return bytes, (pickle.PickleBuffer(value),)
        if isinstance(value, Schema):
            return _parsed, (value.type, value.text, value.references)
        return NotImplemented


def _parsed(type: str, text: str, references: dict[str, Schema]) -> Schema:
    return parse_once(type, text, references, False)


def _send(value: object, pipe: IO[bytes]) -> None:
    _Pickler(pipe, protocol=5).dump(value)
    pipe.flush()


def _ask(child: "subprocess.Popen[bytes]", work: Callable[[], T]) -> outcome.Outcome[T]:
    assert child.stdin and child.stdout
    try:
        _send(work, child.stdin)
        return cast(outcome.Outcome[T], pickle.load(child.stdout))
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise OSError("The process that reads large records has ended. Try again.") from error


def _serve(calls: IO[bytes], answers: IO[bytes]) -> None:
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # The broker has gone.
        while True:
            _send(outcome.capture(pickle.load(calls)), answers)


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
