"""Sets of partitions, and their form in messages and records: a list by topic."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

# A topic id and an index.
IdPartition = tuple[bytes, int]
Partitions = frozenset[IdPartition]

NO_PARTITIONS: Partitions = frozenset()


def by_topic(partitions: Iterable[IdPartition]) -> dict[bytes, list[int]]:
    topics: dict[bytes, list[int]] = {}
    for topic_id, index in sorted(partitions):
        topics.setdefault(topic_id, []).append(index)
    return topics


def nested(topic_type: Callable[..., T], partitions: Iterable[IdPartition]) -> list[T]:
    """The inverse of `flatten`."""
    return [topic_type(topic_id=id, partitions=own) for id, own in by_topic(partitions).items()]


def flatten(topics: Iterable[Any]) -> Partitions:
    """From structs that have a `topic_id` and `partitions`."""
    return frozenset((topic.topic_id, index) for topic in topics for index in topic.partitions)
