"""Decisions about one partition: who leads it, and where its replicas are."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from ...protocol.errors import ErrorCode, KafkaError
from ..metadata.image import NO_LEADER, Image, Partition, Topic
from ..metadata.isr import change_partition
from ..metadata.leadership import elect_unclean, with_replicas, without
from ..metadata.records import Decision, Record
from .balance import Key
from .placement import check_replicas

Reply = TypeVar("Reply")


def for_each(
    keys: Iterable[Key], decide: Callable[[str, int], Decision[Reply]]
) -> Decision[dict[Key, KafkaError | None]]:
    """Decide for several partitions, once each. One that is refused does not stop the others."""
    errors: dict[Key, KafkaError | None] = {}
    records: list[Record] = []
    for key in dict.fromkeys(keys):
        try:
            records += decide(*key).records
            errors[key] = None
        except KafkaError as error:
            errors[key] = error
    return Decision(errors, records)


def elect_preferred(image: Image, name: str, index: int) -> Decision[Partition]:
    topic, old = _find(image, name, index)
    if old.leader == old.replicas[0]:
        raise KafkaError(ErrorCode.ELECTION_NOT_NEEDED)
    if old.replicas[0] not in old.isr:
        raise KafkaError(ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE)
    return change_partition(image, topic, index, replace(old, leader=old.replicas[0]))


def elect_any(image: Image, name: str, index: int) -> Decision[Partition]:
    """An unclean election, which may lose committed records."""
    topic, old = _find(image, name, index)
    if old.leader != NO_LEADER:
        raise KafkaError(ErrorCode.ELECTION_NOT_NEEDED)
    wanted = elect_unclean(image, old)
    if wanted is None:
        raise KafkaError(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE)
    return change_partition(image, topic, index, wanted)


def reassign(
    image: Image,
    name: str,
    index: int,
    replicas: Sequence[int],
    *,
    may_resize: bool = True,
    new_term: bool = False,
) -> Decision[Partition]:
    """Start moving a partition (KIP-455). It ends by itself when the new replicas are in sync."""
    topic, old = _find(image, name, index)
    target = check_replicas(image, replicas)
    if not may_resize and len(target) != len(old.target):
        raise KafkaError(
            ErrorCode.INVALID_REPLICATION_FACTOR,
            f"The replication factor is changed from {len(old.target)} to {len(target)}",
        )
    removing = without(old.replicas, target)
    adding = without(target, without(old.replicas, old.adding))
    wanted = replace(old, replicas=target + removing, adding=adding, removing=removing)
    return change_partition(image, topic, index, wanted, new_term=new_term)


def cancel_reassignment(image: Image, name: str, index: int) -> Decision[Partition]:
    topic, old = _find(image, name, index)
    if not old.is_moving:
        raise KafkaError(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS)
    wanted = with_replicas(old, without(old.replicas, old.adding))
    if not wanted.isr and (old.isr or (old.eligible and not wanted.eligible)):
        raise KafkaError(
            ErrorCode.INVALID_REPLICA_ASSIGNMENT,
            f"Unable to revert partition assignment for {name}:{index} because it would require "
            "an unclean leader election.",
        )
    return change_partition(image, topic, index, wanted)


def _find(image: Image, name: str, index: int) -> tuple[Topic, Partition]:
    topic = image.topics.get(name)
    if topic is None or not 0 <= index < len(topic.partitions):
        what = f"topic as {name}" if topic is None else f"partition as {name}-{index}"
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"No such {what}")
    return topic, topic.partitions[index]
