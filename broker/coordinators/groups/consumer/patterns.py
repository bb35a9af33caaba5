"""Subscriptions by pattern. RE2 matches in linear time, whatever a client sends."""

import functools
import time
from collections.abc import Callable, Collection

from .....protocol.errors import ErrorCode, KafkaError
from ....metadata.image import Image

_MAX_LENGTH = 16_384
# Linear can still be milliseconds a name, and nothing else runs meanwhile. What a pattern costs
# cannot be told from its size, so the processor's time is measured. A step takes up to about 5 ns.
_SLICE_S = 0.02
_STEPS_BETWEEN_CHECKS = 1_000_000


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

    def select(self, names: Collection[str]) -> list[str] | None:
        """The names that match as a whole. Only those not seen before are tested.

        None if that takes more than a slice of time. The next call goes on from there.
        """
        verdicts, match, size = self._verdicts, self._compiled.fullmatch, self._compiled.programsize
        steps, end = 0, time.thread_time() + _SLICE_S
        for name in names:
            if name not in verdicts:
                if steps > _STEPS_BETWEEN_CHECKS:
                    if time.thread_time() >= end:
                        return None
                    steps = 0
                verdicts[name] = match(name) is not None
                steps += size * len(name)
        if len(verdicts) > len(names):
            verdicts = self._verdicts = {name: verdicts[name] for name in names}
        return sorted(name for name, matches in verdicts.items() if matches)


@functools.lru_cache(maxsize=64)
def topic_pattern(text: str) -> TopicPattern:
    """Raises INVALID_REGULAR_EXPRESSION."""
    return TopicPattern(text)


class Search:
    """One group's search for the topics of one pattern. It is soft state."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._unfinished: TopicPattern | None = None  # Held, since the cache may drop it.
        self._topics: object = None
        self._acls: object = None
        self._matches: list[str] | None = None
        self._visible: list[str] = []

    def find(self, image: Image, may_describe: Callable[[str], bool]) -> list[str] | None:
        """The matching topics, or None while there are more to test.

        Members may differ in what they are allowed to see. The first to ask after the matches or
        the ACLs change decides for all, or each heartbeat would undo the one before.
        """
        matches = self._matches
        if image.topics is not self._topics:
            pattern = self._unfinished = self._unfinished or topic_pattern(self._text)
            matches = pattern.select(image.topics)
        if matches is None:
            return None
        if image.acls is not self._acls or matches != self._matches:
            self._visible = list(filter(may_describe, matches))
        self._topics, self._acls, self._matches = image.topics, image.acls, matches
        self._unfinished = None
        return self._visible
