"""How a consumer moves from what it holds to its target, so that no partition has two owners.

A member first gives up what is no longer its own, still at its old epoch. Only when it confirms
that does it move to the target's epoch, and take those of its partitions that nobody else holds.
"""

from collections.abc import Container, Mapping
from enum import IntEnum

from msgspec import Struct

from ..partitions import IdPartition, Partitions, by_topic
from .records import CurrentValue, HeldPartitions


class MemberState(IntEnum):
    STABLE = 0
    REVOKING = 1  # It must confirm that it has let go of some partitions.
    WAITING = 2  # Others still hold some of its target.


class Holding(Struct, frozen=True):
    """A member's epoch and partitions. Each maps to the epoch at which the member got it."""

    epoch: int = 0
    previous_epoch: int = -1
    progress: MemberState = MemberState.STABLE
    assigned: Mapping[IdPartition, int] = {}
    revoking: Mapping[IdPartition, int] = {}

    @property
    def partitions(self) -> list[IdPartition]:
        return [*self.assigned, *self.revoking]

    def has_reached(self, target_epoch: int) -> bool:
        return self.progress == MemberState.STABLE and self.epoch == target_epoch

    def to_record(self) -> CurrentValue:
        return CurrentValue(
            member_epoch=self.epoch,
            previous_member_epoch=self.previous_epoch,
            state=self.progress,
            assigned_partitions=_to_topics(self.assigned),
            partitions_pending_revocation=_to_topics(self.revoking),
        )

    @classmethod
    def from_record(cls, value: CurrentValue) -> "Holding":
        epoch = value.member_epoch
        return cls(
            epoch,
            value.previous_member_epoch,
            MemberState(value.state),
            _from_topics(value.assigned_partitions, epoch),
            _from_topics(value.partitions_pending_revocation, epoch),
        )


def _to_topics(epochs: Mapping[IdPartition, int]) -> list[HeldPartitions]:
    return [
        HeldPartitions(
            topic_id=topic_id,
            partitions=indexes,
            assignment_epochs=[epochs[topic_id, index] for index in indexes],
        )
        for topic_id, indexes in by_topic(epochs).items()
    ]


def _from_topics(topics: list[HeldPartitions], member_epoch: int) -> dict[IdPartition, int]:
    return {
        (topic.topic_id, index): epoch
        for topic in topics
        for index, epoch in zip(
            topic.partitions,
            topic.assignment_epochs or [max(member_epoch, 0)] * len(topic.partitions),
            strict=True,
        )
    }


def unsubscribe(held: Holding, topic_ids: Container[bytes], reported: Partitions | None) -> Holding:
    """One that cannot move on yet still gives up at once the topics that it no longer wants."""
    kept = {each: epoch for each, epoch in held.assigned.items() if each[0] in topic_ids}
    if len(kept) == len(held.assigned):
        return held
    lost = {each: epoch for each, epoch in held.assigned.items() if each not in kept}
    if still_has(revoking := {**held.revoking, **lost}, reported):
        return Holding(held.epoch, held.epoch, MemberState.REVOKING, kept, revoking)
    return Holding(held.epoch, held.epoch, held.progress, kept, held.revoking)


def still_has(partitions: Mapping[IdPartition, int], reported: Partitions | None) -> bool:
    return bool(partitions) and (reported is None or not reported.isdisjoint(partitions))


def reconcile(
    held: Holding,
    target: Partitions,
    target_epoch: int,
    taken: Container[IdPartition],
    reported: Partitions | None,
) -> Holding:
    """The next step, or `held` itself. `reported` is what the member says it has, if it says."""
    if held.has_reached(target_epoch) or still_has(held.revoking, reported):
        return held
    kept = {each: epoch for each, epoch in held.assigned.items() if each in target}
    lost = {each: epoch for each, epoch in held.assigned.items() if each not in target}
    if still_has(lost, reported):
        return Holding(held.epoch, held.epoch, MemberState.REVOKING, kept, lost)
    for partition in target.difference(kept):
        if partition not in taken or partition in held.revoking:
            kept[partition] = target_epoch
    progress = MemberState.STABLE if len(kept) == len(target) else MemberState.WAITING
    if (target_epoch, progress, kept) == (held.epoch, held.progress, held.assigned):
        return held
    return Holding(target_epoch, held.epoch, progress, kept)
