"""Long work on a log, written so that its slow parts can run in a thread.

Such work is a generator. It yields each slow part as a function, which touches nothing that the
event loop uses. Whoever drives it calls that function, and throws in what it raises.
"""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias, TypeVar

import outcome

from ..protocol.errors import ErrorCode, KafkaError

T = TypeVar("T")

Part: TypeAlias = Callable[[], object]
Steps: TypeAlias = Generator[Part, object, T]
#: Starts a part in a thread, and calls back on the event loop with its outcome.
Submit: TypeAlias = Callable[[Part, Callable[[outcome.Outcome[Any]], None]], None]

#: Reading more of a log than this at once would hold up the event loop.
SLOW_BYTES = 2 << 20


class LogBusy(KafkaError):
    """The log is sound, and can do what was asked once its work in the background has ended."""

    def __init__(self, name: str) -> None:
        # The one code on which every client asks again, whatever its request.
        super().__init__(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"The log of {name} is being read.")


def run_steps(steps: Steps[T], part: Part = lambda: None) -> T:
    """Blocks. `part` is what `steps` has last yielded, if it has begun."""
    try:
        while True:
            part = outcome.capture(part).send(steps)
    except StopIteration as stop:
        result: T = stop.value
        return result


class Background:
    """Drives steps that have begun. `on_end` gets what they raised, unless they were cancelled."""

    def __init__(
        self,
        steps: Steps[None],
        part: Part,
        submit: Submit,
        on_end: Callable[[Exception | None], None],
    ) -> None:
        self._steps = steps
        self._submit = submit
        self._on_end = on_end
        self._cancelled = self._is_running = False
        submit(part, self._go_on)

    def cancel(self) -> None:
        # While the steps run, only their own failure can have cancelled them.
        if not self._is_running:
            self._cancelled = True
            self._steps.close()

    def _go_on(self, result: outcome.Outcome[Any]) -> None:
        if self._cancelled:
            return
        self._is_running = True
        try:
            part = result.send(self._steps)
        except Exception as error:
            self._on_end(None if isinstance(error, StopIteration) else error)
        else:
            self._is_running = False
            self._submit(part, self._go_on)
