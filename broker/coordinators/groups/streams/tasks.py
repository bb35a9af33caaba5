"""Tasks, and their form in messages and records.

A task is one partition's share of a subtopology's work. Its active copy does that work, and a
standby copy only follows its state. A copy is written as a partition is, with the role and the
subtopology's id in the place of the topic id, so that it is reconciled as a partition is.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from .....protocol.messages.streams_group_heartbeat import TaskIds
from ..consumer.reconciliation import Holding, MemberState
from ..partitions import IdPartition, Partitions, by_topic
from .records import CurrentValue, HeldTasks

ACTIVE, STANDBY = b"a", b"s"
#: The protocol's third role. Members may name it, but as on Kafka 4.4 it is never assigned.
WARMUP = b"w"

#: A subtopology's id and a partition's index.
Task = tuple[str, int]


def copy_of(task: Task, role: bytes) -> IdPartition:
    return role + task[0].encode(), task[1]


def task_of(copy: IdPartition) -> Task:
    return copy[0][1:].decode(), copy[1]


def role_of(copy: IdPartition) -> bytes:
    return copy[0][:1]


def task_ids(copies: Iterable[IdPartition], role: bytes) -> list[TaskIds]:
    return [
        TaskIds(subtopology_id=key[1:].decode(), partitions=indexes)
        for key, indexes in by_topic(each for each in copies if role_of(each) == role).items()
    ]


def by_role(copies: Iterable[IdPartition]) -> dict[str, list[TaskIds]]:
    """The fields that list these in a message or a record."""
    return {"active_tasks": task_ids(copies, ACTIVE), "standby_tasks": task_ids(copies, STANDBY)}


def copies_in(lists: Any) -> Partitions:
    """The inverse of `by_role`."""
    roles = {ACTIVE: lists.active_tasks, STANDBY: lists.standby_tasks, WARMUP: lists.warmup_tasks}
    return frozenset(
        copy_of((each.subtopology_id, index), role)
        for role, listed in roles.items()
        for each in listed
        for index in each.partitions
    )


def to_record(held: Holding) -> CurrentValue:
    return CurrentValue(
        member_epoch=held.epoch,
        previous_member_epoch=held.previous_epoch,
        state=held.progress + 1,
        active_tasks=_listed(held.assigned, ACTIVE),
        standby_tasks=_listed(held.assigned, STANDBY),
        active_tasks_pending_revocation=_listed(held.revoking, ACTIVE),
        standby_tasks_pending_revocation=_listed(held.revoking, STANDBY),
    )


def from_record(value: CurrentValue) -> Holding:
    return Holding(
        value.member_epoch,
        value.previous_member_epoch,
        MemberState(value.state - 1),
        _epochs(value.active_tasks, value.standby_tasks),
        _epochs(value.active_tasks_pending_revocation, value.standby_tasks_pending_revocation),
    )


def _listed(epochs: Mapping[IdPartition, int], role: bytes) -> list[HeldTasks]:
    return [
        HeldTasks(
            subtopology_id=each.subtopology_id,
            partitions=each.partitions,
            assignment_epochs=[
                epochs[copy_of((each.subtopology_id, index), role)] for index in each.partitions
            ],
        )
        for each in task_ids(epochs, role)
    ]


def _epochs(active: list[HeldTasks], standby: list[HeldTasks]) -> dict[IdPartition, int]:
    return {
        copy_of((each.subtopology_id, index), role): epoch
        for role, listed in ((ACTIVE, active), (STANDBY, standby))
        for each in listed
        for index, epoch in zip(each.partitions, each.assignment_epochs or (), strict=True)
    }
