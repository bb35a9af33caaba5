"""Subscriptions by pattern. RE2 matches in linear time, whatever a client sends."""

import functools
from collections.abc import Iterable

from ....protocol.errors import ErrorCode, KafkaError

_MAX_LENGTH = 16_384


class TopicPattern:
    def __init__(self, text: str) -> None:
        import re2

        if len(text) > _MAX_LENGTH:
            raise KafkaError(
                ErrorCode.INVALID_REGULAR_EXPRESSION,
                f"SubscribedTopicRegex is longer than {_MAX_LENGTH} characters.",
            )
        options = re2.Options()
        options.log_errors = False
        options.never_capture = True
        options.max_mem = 1 << 20
        try:
            self._compiled = re2.compile(text, options)
        except re2.error as error:
            reason = error.args[0].decode(errors="replace")
            raise KafkaError(
                ErrorCode.INVALID_REGULAR_EXPRESSION,
                f"SubscribedTopicRegex `{text[:500]}` is not a valid regular expression:"
                f" {reason[:500]}.",
            ) from None
        self._verdicts: dict[str, bool] = {}

    def select(self, names: Iterable[str]) -> list[str]:
        """The names that match as a whole. Only those new since the last call are tested."""
        known, match = self._verdicts, self._compiled.fullmatch
        self._verdicts = {
            name: known[name] if name in known else match(name) is not None for name in names
        }
        return sorted(name for name, matches in self._verdicts.items() if matches)


@functools.lru_cache(maxsize=64)
def topic_pattern(text: str) -> TopicPattern:
    """Raises INVALID_REGULAR_EXPRESSION."""
    return TopicPattern(text)
