"""Decisions that create topics and add partitions to them, with Kafka's refusals."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from random import Random
from typing import TypeVar

from msgspec import Struct

from ...protocol.errors import ErrorCode, KafkaError
from ..config import Settings, check_topic_overrides
from ..metadata.decisions import random_id
from ..metadata.image import ConfigKind, Image, folded
from ..metadata.records import ConfigsChanged, Decision, PartitionsAdded, Record, TopicCreated
from ..security.quotas import UNCOUNTED, Mutations
from .placement import Replicas, check_replicas, place

Item = TypeVar("Item")
Result = TypeVar("Result")

DEFAULT = -1
MAX_NAME_LENGTH = 249
MAX_PARTITIONS_PER_REQUEST = 10_000

_LEGAL_NAME = re.compile(r"[A-Za-z0-9._-]+")


class NewTopic(Struct, frozen=True):
    name: str
    partitions: int = DEFAULT
    replication_factor: int = DEFAULT
    assignments: Sequence[tuple[int, Sequence[int]]] = ()  # partition index and replicas
    configs: Mapping[str, str | None] = {}


class Created(Struct, frozen=True):
    id: bytes
    partitions: int
    replication_factor: int


class MorePartitions(Struct, frozen=True):
    name: str
    total: int
    assignments: Sequence[Sequence[int]] | None = None


def check_topic_name(name: str) -> None:
    if not name:
        problem = "the empty string is not allowed"
    elif name in (".", ".."):
        problem = f"'{name}' is not allowed"
    elif len(name) > MAX_NAME_LENGTH:
        problem = f"its length is longer than the max allowed length {MAX_NAME_LENGTH}"
    elif not _LEGAL_NAME.fullmatch(name):
        problem = (
            f"{name!r} contains one or more characters other than "
            "ASCII alphanumerics, '.', '_' and '-'"
        )
    else:
        return
    raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, f"Topic name is invalid: {problem}")


def attempt(decide: Callable[[Item], Result], item: Item) -> Result | KafkaError:
    """For requests whose items succeed or fail one by one."""
    try:
        return decide(item)
    except KafkaError as error:
        return error.with_traceback(None)  # Its frames would hold it, and the image, in a cycle.


def create_topics(
    image: Image,
    settings: Settings,
    random: Random,
    topics: Sequence[NewTopic],
    quota: Mutations = UNCOUNTED,
) -> Decision[list[Created | KafkaError]]:
    _check_request_size(
        len(topic.assignments)
        or (settings.num_partitions if topic.partitions == DEFAULT else topic.partitions)
        for topic in topics
    )
    planner = _Planner(image, settings, random, quota)
    return Decision([attempt(planner.create, topic) for topic in topics], planner.records)


def add_partitions(
    image: Image,
    settings: Settings,
    random: Random,
    topics: Sequence[MorePartitions],
    quota: Mutations = UNCOUNTED,
) -> Decision[list[KafkaError | None]]:
    """No topic may be named twice."""
    _check_request_size(
        topic.total - len(image.topics[topic.name].partitions)
        for topic in topics
        if topic.name in image.topics
    )
    planner = _Planner(image, settings, random, quota)
    return Decision([attempt(planner.grow, topic) for topic in topics], planner.records)


def _check_request_size(counts: Iterable[int]) -> None:
    if sum(max(0, count) for count in counts) > MAX_PARTITIONS_PER_REQUEST:
        raise KafkaError(
            ErrorCode.POLICY_VIOLATION, "Excessively large number of partitions per request."
        )


class _Planner:
    """Decides the items of one request, each with those before it in mind."""

    def __init__(self, image: Image, settings: Settings, random: Random, quota: Mutations) -> None:
        quota.give_back()
        self._quota = quota
        self.records: list[Record] = []
        self._image = image
        self._settings = settings
        self._random = random
        self._room = settings.max_partitions - image.partition_count
        self._folds_case = any(broker.folds_case for broker in image.brokers.values())
        self._new_names: dict[str, str] = {}

    def create(self, topic: NewTopic) -> Created:
        name = topic.name
        self._check_name(name)
        if nulls := [key for key, value in topic.configs.items() if value is None]:
            raise KafkaError(
                ErrorCode.INVALID_CONFIG,
                f"Null value not supported for topic configs: {','.join(nulls)}",
            )
        if topic.configs:
            check_topic_overrides(self._settings, topic.configs)
        assignments = self._as_assigned(topic) if topic.assignments else self._placed(topic)
        self._take_room(len(assignments))
        topic_id = random_id(self._random)
        self.records.append(TopicCreated(name, topic_id))
        if topic.configs:  # First, since min.insync.replicas decides who starts out eligible.
            self.records.append(ConfigsChanged(ConfigKind.TOPIC, name, topic.configs))
        self.records.append(PartitionsAdded(topic_id, assignments))
        self._new_names[self._fold(name)] = name
        return Created(topic_id, len(assignments), len(assignments[0]))

    def grow(self, wanted: MorePartitions) -> None:
        topic = self._image.topic(wanted.name)
        count, factor = len(topic.partitions), len(topic.partitions[0].target)
        if wanted.total <= count:
            raise KafkaError(
                ErrorCode.INVALID_PARTITIONS,
                f"Topic already has {count} partition(s)."
                if wanted.total == count
                else f"The topic {topic.name} currently has {count} partition(s); "
                f"{wanted.total} would not be an increase.",
            )
        if wanted.assignments is None:
            assignments = place(self._image, wanted.total - count, factor, self._random)
        elif len(wanted.assignments) == wanted.total - count:
            assignments = self._checked(wanted.assignments, factor, first=count)
        else:
            raise KafkaError(
                ErrorCode.INVALID_REPLICA_ASSIGNMENT,
                f"Attempted to add {wanted.total - count} additional partition(s), but only "
                f"{len(wanted.assignments)} assignment(s) were specified.",
            )
        self._take_room(len(assignments))
        self.records.append(PartitionsAdded(topic.id, assignments))

    def _check_name(self, name: str) -> None:
        check_topic_name(name)
        if name == "__cluster_metadata":
            raise KafkaError(
                ErrorCode.INVALID_REQUEST, f"Creation of internal topic {name} is prohibited."
            )
        if name in self._image.topics:
            raise KafkaError(ErrorCode.TOPIC_ALREADY_EXISTS, f"Topic '{name}' already exists.")
        key = self._fold(name)
        similar = self._image.topic_names_by_folded.get(folded(name), ())
        old = (each for each in similar if self._fold(each) == key)
        other = self._new_names.get(key) or next(old, None)
        if other is not None:
            raise KafkaError(
                ErrorCode.INVALID_TOPIC_EXCEPTION,
                f"Topic '{name}' collides with existing topic: {other}",
            )

    def _fold(self, name: str) -> str:
        """Case counts, unless a broker's disk ignores it."""
        return folded(name) if self._folds_case else name.replace(".", "_")

    def _placed(self, topic: NewTopic) -> list[Replicas]:
        count, factor = topic.partitions, topic.replication_factor
        if factor == DEFAULT:
            factor = self._settings.default_replication_factor
        if count == DEFAULT:
            count = self._settings.num_partitions
        if factor <= 0:
            raise KafkaError(
                ErrorCode.INVALID_REPLICATION_FACTOR,
                "Replication factor must be larger than 0, or -1 to use the default value.",
            )
        if count <= 0:
            raise KafkaError(
                ErrorCode.INVALID_PARTITIONS,
                "Number of partitions was set to an invalid non-positive value.",
            )
        return place(self._image, count, factor, self._random)

    def _as_assigned(self, topic: NewTopic) -> list[Replicas]:
        if (topic.partitions, topic.replication_factor) != (DEFAULT, DEFAULT):
            field = "numPartitions" if topic.replication_factor == DEFAULT else "replication factor"
            raise KafkaError(
                ErrorCode.INVALID_REQUEST,
                f"A manual partition assignment was specified, but {field} was not set to -1.",
            )
        indexes, assignments = zip(*sorted(topic.assignments), strict=True)
        if indexes != tuple(range(len(indexes))):
            raise KafkaError(
                ErrorCode.INVALID_REPLICA_ASSIGNMENT,
                "partitions should be a consecutive 0-based integer sequence",
            )
        return self._checked(assignments, len(assignments[0]), first=0)

    def _checked(
        self, assignments: Sequence[Sequence[int]], factor: int, first: int
    ) -> list[Replicas]:
        checked = [check_replicas(self._image, replicas, factor) for replicas in assignments]
        for index, replicas in enumerate(checked, first):
            if not any(map(self._image.is_live, replicas)):
                raise KafkaError(
                    ErrorCode.INVALID_REPLICA_ASSIGNMENT,
                    f"All brokers specified in the manual partition assignment for partition "
                    f"{index} are fenced or in controlled shutdown.",
                )
        return checked

    def _take_room(self, count: int) -> None:
        if count > self._room:
            raise KafkaError(
                ErrorCode.POLICY_VIOLATION,
                f"The cluster would exceed max.partitions={self._settings.max_partitions}.",
            )
        self._quota.take(count)
        self._room -= count
