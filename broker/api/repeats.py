"""What a request names twice is answered twice, as by Kafka, but only a few times.

A few bytes can ask for a long answer, so repeats without end could fill the broker's memory.
"""

from collections.abc import Hashable

_MOST = 16


class Repeats:
    """Of one request."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._left = _MOST

    def is_answered(self, asked: Hashable) -> bool:
        if asked not in self._seen:
            self._seen.add(asked)
            return True
        self._left -= 1
        return self._left >= 0
