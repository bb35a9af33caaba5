"""A second process, for work on large records.

A thread will not do for it. A parser that is written in C holds Python's global lock until it
returns, and the brokers' event loop would wait as long.
"""

import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import outcome
import trio
from starlette.exceptions import HTTPException

from ...formats import Schema
from ...formats.recent import parse_once

T = TypeVar("T")

#: The slowest parsers take a few milliseconds for this many bytes.
LARGE_BYTES = 64 * 1024
_IDLE_SECONDS = 30
# It is given the broker's own copy of Klamm, and the broker's import path. That path goes last,
# since it may name a user's folder, whose files must not replace libraries.
_PROGRAM = f"""
import importlib.util, sys
sys.path += sys.argv[2:]
spec = importlib.util.spec_from_file_location("klamm", sys.argv[1])
sys.modules["klamm"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["klamm"])
importlib.import_module({__name__!r}).serve()
"""
_PACKAGE_FILE = Path(__file__).parents[3] / "__init__.py"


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
            if self._child is None or self._life.cancel_called or self._child.poll() is not None:
                self._life.cancel()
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


def _start() -> "subprocess.Popen[bytes]":
    path = [each for each in sys.path if isinstance(each, str) and Path(each).is_absolute()]
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM, _PACKAGE_FILE, *path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # Ctrl-C is for the broker, which then ends it. Windows has the second option for that.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


async def _keep_child(task_status: trio.TaskStatus[Any]) -> None:
    child = await trio.to_thread.run_sync(_start)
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
        # Not 503, after which a page asks again and again for the record that was too much.
        text = "The process that handles large records has ended. It may have run out of memory."
        raise HTTPException(500, text) from error


def serve() -> None:
    """The second process. It ends with its input, and so also if the broker is killed."""
    calls, answers = sys.stdin.buffer, sys.stdout.buffer
    ended = EOFError, OSError, pickle.UnpicklingError, MemoryError
    with redirect_stdout(sys.stderr), suppress(*ended), answers:
        while True:
            _send(_outcome_of(pickle.load(calls)), answers)


def _outcome_of(work: Callable[[], T]) -> outcome.Outcome[T]:
    try:
        return outcome.Value(work())
    except MemoryError:
        raise
    except Exception as error:
        return outcome.Error(error)
