"""What a topology needs of the cluster's topics, and how many tasks it has.

A subtopology reads source topics, which the user makes, and repartition topics, which other
subtopologies write. It logs its state in changelog topics. The last two kinds are internal: the
broker works out how many partitions they need, and creates them.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from .....protocol.errors import ErrorCode, KafkaError
from .....protocol.messages.streams_group_heartbeat import (
    Status,
    StatusCode,
    Subtopology,
    TopicInfo,
    Topology,
    inputs_of,
)

_NAMES_SHOWN = 5


class Plan(Struct, kw_only=True):
    #: Why no task can be assigned. None if the topology is ready.
    obstacle: Status | None = None
    #: Of each subtopology, once the topology is ready.
    task_counts: dict[str, int] = {}
    #: The internal topics that have yet to be created, each with its number of partitions.
    missing: list[TopicInfo] = []
    #: The number of partitions of each topic that exists.
    sizes: Mapping[str, int] = {}


class _Unfit(Exception):
    """Topics have numbers of partitions that do not go together."""


def topics_in(subtopologies: Iterable[Any]) -> set[str]:
    return {
        name
        for each in subtopologies
        for name in (
            *inputs_of(each),
            *each.repartition_sink_topics,
            *(topic.name for topic in each.state_changelog_topics),
        )
    }


def invalid_topology(message: str) -> KafkaError:
    return KafkaError(ErrorCode.STREAMS_INVALID_TOPOLOGY, message)


def check_topology(topology: Topology) -> None:
    """Refuse one that could never run, whatever topics the cluster has."""
    parts = topology.subtopologies
    if topology.epoch < 0:
        raise invalid_topology("The topology's epoch is negative.")
    if len({each.subtopology_id for each in parts}) < len(parts):
        raise invalid_topology("Two subtopologies have the same id.")
    # No client builds such a topology. Without them a group has no more tasks than partitions.
    readers = Counter(name for each in parts for name in set(inputs_of(each)))
    if shared := [name for name, count in readers.items() if count > 1]:
        raise invalid_topology(f"Two subtopologies read the same topic: {_some(shared)}.")
    counts = _derive_counts(parts, {name: 1 for each in parts for name in each.source_topics})
    for each in parts:
        faults = {
            "reads no topic": not inputs_of(each),
            "sets the number of partitions of a changelog topic": any(
                topic.partitions for topic in each.state_changelog_topics
            ),
            "reads a repartition topic that no source topic leads to": any(
                counts.get(name, 0) < 1 for name in inputs_of(each)
            ),
            "joins a topic that it does not read": not all(
                0 <= place < len(topics)
                for group in each.copartition_groups
                for places, topics in (
                    (group.source_topics, each.source_topics),
                    (group.repartition_source_topics, each.repartition_source_topics),
                )
                for place in places
            ),
        }
        for fault, found in faults.items():
            if found:
                raise invalid_topology(f"The subtopology {each.subtopology_id:.200} {fault}.")


def plan(topology: Topology, sizes: Mapping[str, int]) -> Plan:
    """`sizes` has the number of partitions of each of its topics that exists."""
    parts = topology.subtopologies
    sources = {name for each in parts for name in each.source_topics}
    if absent := sources - sizes.keys():
        detail = f"These source topics do not exist: {_some(absent)}."
        return _held_up(StatusCode.MISSING_SOURCE_TOPICS, detail)
    counts = _derive_counts(parts, {name: sizes[name] for name in sources})
    try:
        _fit_joined_topics(parts, counts, sizes)
        tasks = {
            each.subtopology_id: max(map(counts.__getitem__, inputs_of(each))) for each in parts
        }
        missing = _missing_topics(parts, counts, tasks, sizes)
    except _Unfit as error:
        return _held_up(StatusCode.INCORRECTLY_PARTITIONED_TOPICS, str(error))
    if missing:
        detail = f"These internal topics do not exist yet: {_some([t.name for t in missing])}."
        return replace(_held_up(StatusCode.MISSING_INTERNAL_TOPICS, detail), missing=missing)
    return Plan(task_counts=tasks)


def _held_up(code: StatusCode, detail: str) -> Plan:
    return Plan(obstacle=Status(status_code=code, status_detail=detail))


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(sorted(names)[:_NAMES_SHOWN]) + more


def _fixed_counts(parts: list[Subtopology]) -> dict[str, int]:
    topics = (topic for each in parts for topic in each.repartition_source_topics)
    return {topic.name: topic.partitions for topic in topics if topic.partitions}


def _derive_counts(parts: list[Subtopology], sources: Mapping[str, int]) -> dict[str, int]:
    """A repartition topic is as wide as the widest topic that feeds it, unless its count is set."""
    counts = {**_fixed_counts(parts), **sources}
    readers: dict[str, list[Subtopology]] = {}
    for each in parts:
        for name in inputs_of(each):
            readers.setdefault(name, []).append(each)
    # The widest is followed first, so the first count to reach a subtopology is its last.
    waiting = sorted(counts, key=counts.__getitem__)
    reached = set()
    while waiting:
        name = waiting.pop()
        for each in readers.get(name, ()):
            if each.subtopology_id not in reached:
                reached.add(each.subtopology_id)
                sinks = [sink for sink in each.repartition_sink_topics if sink not in counts]
                counts.update(dict.fromkeys(sinks, counts[name]))
                waiting += sinks
    return counts


def _fit_joined_topics(
    parts: list[Subtopology], counts: dict[str, int], sizes: Mapping[str, int]
) -> None:
    """Topics that are joined need equal counts. Repartition topics give way where they can."""
    fixed = _fixed_counts(parts)
    for each in parts:
        for group in each.copartition_groups:
            sources = {each.source_topics[place] for place in group.source_topics}
            internal = {
                each.repartition_source_topics[place].name
                for place in group.repartition_source_topics
            }
            given = sources | {name for name in internal if name in fixed}
            if len({counts[name] for name in given}) > 1:
                found = _some([f"{name} has {counts[name]}" for name in given])
                raise _Unfit(f"Topics that are joined differ in their partitions: {found}.")
            # Repartition topics that are joined only with each other keep the count that they have.
            wanted = [counts[name] for name in given] or [
                sizes.get(name, counts[name]) for name in internal
            ]
            count = max(wanted, default=0)
            counts.update(dict.fromkeys(internal, count))


def _missing_topics(
    parts: list[Subtopology],
    counts: Mapping[str, int],
    task_counts: Mapping[str, int],
    sizes: Mapping[str, int],
) -> list[TopicInfo]:
    needed: dict[str, TopicInfo] = {}
    for each in sorted(parts, key=lambda each: task_counts[each.subtopology_id]):
        for topic in each.repartition_source_topics:
            needed[topic.name] = replace(topic, partitions=counts[topic.name])
        for topic in each.state_changelog_topics:
            needed[topic.name] = replace(topic, partitions=task_counts[each.subtopology_id])
    for name, topic in needed.items():
        if sizes.get(name, topic.partitions) != topic.partitions:
            raise _Unfit(
                f"The topic {name} has {sizes[name]} partitions, and needs {topic.partitions}."
            )
    return [topic for name, topic in needed.items() if name not in sizes]
