"""Partitions as the coordinator lists them, and as messages and records nest them by topic."""

from collections.abc import Iterable, Mapping

from ....protocol.errors import ErrorCode

NamedPartition = tuple[str, int]
#: The partitions for which a request failed. Those that are absent succeeded.
Failures = Mapping[NamedPartition, ErrorCode]


def by_topic(partitions: Iterable[NamedPartition]) -> Iterable[tuple[str, list[int]]]:
    topics: dict[str, list[int]] = {}
    for topic, index in partitions:
        topics.setdefault(topic, []).append(index)
    return topics.items()
