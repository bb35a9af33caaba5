"""Subscriptions by pattern. RE2 matches in linear time, whatever a client sends."""

import functools
import time
from collections.abc import Callable
from weakref import WeakValueDictionary

from .....protocol.errors import ErrorCode, KafkaError
from ....metadata.image import Topic
from ....metadata.table import Table
from ..group import Metadata

_MAX_LENGTH = 16_384
# Matching takes linear time, but that can be milliseconds for one name, and it blocks the event
# loop. A pattern's size does not predict its cost, so work in slices of measured processor time.
# One step of the matcher takes up to about 5 ns.
_SLICE_S = 0.005
_MANY_MATCHES = 1000
_STEPS_OF_A_CALL = 1000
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

    def take_matches(self, untested: list[str]) -> list[str]:
        """Takes names off `untested` for a slice of time. Returns those that match as a whole."""
        match, size = self._compiled.fullmatch, self._compiled.programsize
        matches = []
        steps, end = 0, time.thread_time() + _SLICE_S
        while untested:
            if steps > _STEPS_BETWEEN_CHECKS:
                if time.thread_time() >= end:
                    break
                steps = 0
            name = untested.pop()
            if match(name):
                matches.append(name)
            steps += _STEPS_OF_A_CALL + size * len(name)
        return matches


@functools.lru_cache(maxsize=64)
def topic_pattern(text: str) -> TopicPattern:
    """Raises INVALID_REGULAR_EXPRESSION."""
    return TopicPattern(text)


class _Matches:
    """The topics of one broker that match one pattern. Each name is tested once."""

    def __init__(self, text: str, metadata: Metadata) -> None:
        self._text = text
        self._metadata = metadata
        self._unfinished: TopicPattern | None = None  # Held, since the cache may drop it.
        self._topics: Table[str, Topic] = Table()
        self._untested: list[str] = []
        self._matching: set[str] = set()
        self._sorted: list[str] | None = None

    def find(self) -> list[str] | None:
        """The same list until it changes, or None while there are more names to test."""
        old, topics = self._topics, self._metadata.image.topics
        self._topics = topics
        changed = topics.changed_since(old)
        self._untested += [name for name in changed if name not in old] if old else changed
        for name in self._matching.intersection(changed):
            if name not in topics:
                self._matching.remove(name)
                self._sorted = None
        if self._untested:
            pattern = self._unfinished = self._unfinished or topic_pattern(self._text)
            if new := [name for name in pattern.take_matches(self._untested) if name in topics]:
                self._matching.update(new)
                self._sorted = None
            # Assigning many topics is work enough for a heartbeat of its own.
            if self._untested or len(new) > _MANY_MATCHES:
                return None
        self._unfinished = None
        if self._sorted is None:
            self._sorted = sorted(self._matching)
        return self._sorted


# By the id of a broker's metadata and the pattern, for as long as a group has that pattern.
_shared: WeakValueDictionary[tuple[int, str], _Matches] = WeakValueDictionary()


class PatternSearch:
    """One group's search for the topics of one pattern. It is soft state."""

    def __init__(self, text: str, metadata: Metadata) -> None:
        self._metadata = metadata
        self._all = _shared.setdefault((id(metadata), text), _Matches(text, metadata))
        self._acls: object = None
        self._matches: list[str] | None = None
        self._visible: list[str] = []

    def find(self, may_describe: Callable[[str], bool]) -> list[str] | None:
        """The matching topics, or None while there are more to test.

        Members may differ in what they are allowed to see. The first to ask after the matches or
        the ACLs change decides for all, or each heartbeat would undo the one before.
        """
        matches, acls = self._all.find(), self._metadata.image.acls
        if matches is None:
            return None
        if acls is not self._acls or matches is not self._matches:
            self._visible = list(filter(may_describe, matches))
        self._acls, self._matches = acls, matches
        return self._visible
