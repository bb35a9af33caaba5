"""The work that one log has under way in threads."""

import logging
from collections.abc import Callable
from functools import partial

from ..errors import Damage, StorageError
from ..folder import Folder
from ..segment.segment import Segment
from ..steps import Background, Steps, run_steps

logger = logging.getLogger(__name__)


class BackgroundWork:
    """At most one recovery, and one rebuild of each segment's index."""

    __slots__ = ("_folder", "_on_end", "running")

    def __init__(self, folder: Folder, on_end: Callable[[StorageError | None], None]) -> None:
        """`on_end` is called for each work that left the event loop, with what stopped it."""
        self._folder = folder
        self._on_end = on_end
        self.running: dict[Segment | None, Background] = {}
        """By the segment whose index is rebuilt. None stands for the whole log."""

    def start(self, steps: Steps[None], subject: Segment | None = None) -> None:
        """Runs them as far as is quick, and the rest in the background."""
        submit = self._folder.volume.submit
        if submit is None:
            run_steps(steps)
        elif part := next(steps, None):
            self.running[subject] = Background(steps, part, submit, partial(self._ended, subject))

    def rebuild_index(self, segment: Segment) -> None:
        if segment not in self.running:
            self.start(_rebuilding_index(segment), segment)

    def cancel(self) -> None:
        cancelled, self.running = self.running, {}
        for work in cancelled.values():
            work.cancel()

    def _ended(self, subject: Segment | None, error: Exception | None) -> None:
        self.running.pop(subject, None)
        if error is not None and not isinstance(error, StorageError):
            logger.error("A bug stopped the work on %s.", self._folder.name, exc_info=error)
            error = StorageError(f"Cannot open {self._folder.path!r}: {error!r}")
        self._on_end(error)


def _rebuilding_index(segment: Segment) -> Steps[None]:
    try:
        yield from segment.rebuild_index(is_slow=True)
    except (OSError, Damage) as error:
        if segment.file.retired:  # The path may have led to the file that replaced it.
            return
        if isinstance(error, Damage):
            raise
        raise StorageError(f"Cannot read {segment.path!r}: {error}") from error
