"""Streams groups (KIP-1071). Members move towards their tasks as consumers do to partitions."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from .....protocol.messages.streams_group_heartbeat import (
    Status,
    StatusCode,
    Subtopology,
    TaskOffset,
    Topology,
    inputs_of,
    partitions_read,
)
from ...machine import Turn
from ...record_format import Entry
from ..assigned.group import hash_of
from ..consumer.reconciled import ReconciledGroup
from ..consumer.reconciliation import Holding, reconcile
from ..group import Commit, Context
from ..partitions import IdPartition, Partitions
from . import assignor, records, tasks
from .records import Profile, TargetValue, TopologyKey
from .tasks import ACTIVE, STANDBY, Task, copy_of, role_of, task_of
from .topology import Plan, plan, topics_in


class Thread(Struct):
    """A member: one thread of an application."""

    id: str
    profile: Profile
    held: Holding
    # Not stored: how far its copies of tasks' state have come, and how far they have to go.
    offsets: list[TaskOffset] = []
    end_offsets: list[TaskOffset] = []
    #: Not stored: whether this coordinator has told it which endpoint serves which partitions.
    knows_endpoints: bool = True


class StreamsGroup(ReconciledGroup[Thread]):
    type = "streams"
    protocol_type = "streams"
    assignor = assignor.NAME
    kinds = records.ASSIGNED
    record_types = (*kinds, records.TOPOLOGY)

    def __init__(self, id: str, context: Context) -> None:
        super().__init__(id, context)
        self.topology: Topology | None = None
        self.subtopologies: dict[str, Subtopology] = {}
        #: Not stored: the member that asked for the whole application to stop.
        self.stopped_by: str | None = None
        #: Not stored: rises when the partitions that members' endpoints serve have changed.
        self.endpoints_epoch = 0
        self._readers: dict[str, str] = {}  # By topic, the subtopology that reads it.
        self._holders: dict[Task, set[tuple[str, bytes]]] = {}  # Member ids and roles.
        self._plan = Plan()
        self._planned_for: dict[str, tuple[bytes, int]] | None = None
        self._topics_hash = 0

    @property
    def state(self) -> str:
        return "NotReady" if self.members and self.plan.obstacle else super().state

    @property
    def plan(self) -> Plan:
        """For the topics as they were at the last heartbeat."""
        if self.topology is not None and self._planned_for != self.topics.found:
            self._planned_for = dict(self.topics.found)
            self._plan = plan(self.topology, self._sizes_by_name())
            self._topics_hash = hash_of(self._sizes())
        return self._plan

    def partitions_of(self, copies: Iterable[IdPartition], role: bytes) -> dict[str, list[int]]:
        """By topic, the partitions that the tasks with that role read."""
        return partitions_read(
            tasks.task_ids(copies, role), self.subtopologies, self._sizes_by_name()
        )

    def _sizes_by_name(self) -> dict[str, int]:
        return {name: size for name, (_, size) in self.topics.found.items()}

    def new_member(self, member_id: str) -> Thread:
        return Thread(member_id, Profile(), Holding())

    def max_size(self) -> int:
        return self.context.settings.group_streams_max_size

    def session_timeout_ms(self, member: Thread) -> int:
        return self.settings.streams_session_timeout_ms

    def assignment_interval_ms(self) -> int:
        return self.settings.streams_assignment_interval_ms

    # Records

    def apply(self, key: Any, value: Any) -> None:
        kind = type(key)
        if kind is TopologyKey:
            self._take_topology(value)
        elif kind is self.kinds.target.key and value is not None:
            self.targets[key.member_id] = tasks.copies_in(value)
        else:
            super().apply(key, value)

    def _take_topology(self, topology: Topology | None) -> None:
        parts = topology.subtopologies if topology else []
        self.topics.replace(topics_in(self.subtopologies.values()), topics_in(parts))
        self.topology, self._planned_for = topology, None
        self.subtopologies = {each.subtopology_id: each for each in parts}
        self._readers = {name: each.subtopology_id for each in parts for name in inputs_of(each)}

    def holding_in(self, value: Any) -> Holding:
        return tasks.from_record(value)

    def track(self, member_id: str, old: Holding, new: Holding) -> None:
        for copy in old.partitions:
            holders = self._holders[task_of(copy)]
            holders.remove((member_id, role_of(copy)))
            if not holders:
                del self._holders[task_of(copy)]
        for copy in new.partitions:
            self._holders.setdefault(task_of(copy), set()).add((member_id, role_of(copy)))

    def target_entry(self, member_id: str, partitions: Partitions) -> Entry:
        return self.kinds.target.key(self.id, member_id), TargetValue(**tasks.by_role(partitions))

    def current_entry(self, member_id: str, held: Holding) -> Entry:
        return self.kinds.current.key(self.id, member_id), tasks.to_record(held)

    def tombstones(self) -> list[Entry]:
        return [(TopologyKey(self.id), None), *super().tombstones()]

    def resume(self, turn: Turn) -> None:
        super().resume(turn)
        self.topics.look(self.context.metadata.image.topics)
        for member in self.members.values():
            member.knows_endpoints = False

    # Epochs

    def update(self, turn: Turn, member: Thread, profile: Profile, topology: Topology) -> Thread:
        """Store what a member has said of itself. All that has changed shares one new epoch."""
        if self.topology is None:
            turn.write([(TopologyKey(self.id), topology)])
        delay_ms = self.settings.streams_initial_rebalance_delay_ms
        if delay_ms and self.is_empty and not self.context.timers.is_set(self._end_delay):
            self.context.timers.set(turn.now + delay_ms, self._end_delay)
        entries = [(self.kinds.profile.key(self.id, member.id), profile)]
        if member.id not in self.members:
            self._follow_topics(turn, f"{member.id} ({profile.client_id}) joined", entries)
        elif profile != member.profile:
            self._follow_topics(turn, f"{member.id} changed its settings", entries)
        else:
            self._follow_topics(turn)
        member = self.members[member.id]
        self.keep_alive(turn, member)
        return member

    def _follow_topics(self, turn: Turn, cause: str = "", entries: Iterable[Entry] = ()) -> None:
        self.topics.look(self.context.metadata.image.topics)
        # The hash stands for all that an assignment depends on, members aside.
        is_ready = self.plan.obstacle is None
        inputs = self._topics_hash ^ (self.settings.streams_num_standby_replicas * is_ready)
        if cause or inputs != self.metadata_hash:
            cause = cause or "its topics or its number of standby copies changed"
            self.advance_epoch(turn, cause, list(entries))
        if inputs != self.metadata_hash:
            turn.write([self.epoch_entry(self.epoch, inputs)])

    def _end_delay(self, turn: Turn) -> None:
        if self.members:
            self.update_target(turn)

    def delay(self, now: int) -> Status | None:
        """Why the target assignment is not brought up to date yet."""
        if self.context.timers.is_set(self._end_delay):
            detail = "The first assignment waits for more members to join."
        elif self.target_epoch != self.epoch and self.is_target_young(now):
            detail = "The next assignment waits, since the last one is recent."
        else:
            return None
        return Status(status_code=StatusCode.ASSIGNMENT_DELAYED, status_detail=detail)

    def update_target(self, turn: Turn) -> None:
        self._follow_topics(turn)
        if self.target_epoch == self.epoch or self.delay(turn.now):
            return
        candidates = [
            assignor.Candidate(
                id,
                member.profile.process_id,
                self.target(member),
                [(each.subtopology_id, each.partition) for each in member.offsets],
            )
            for id, member in sorted(self.members.items())
        ]
        stateful = {id for id, each in self.subtopologies.items() if each.state_changelog_topics}
        shares = assignor.assign_tasks(
            candidates, self.plan.task_counts, stateful, self.settings.streams_num_standby_replicas
        )
        entries = [
            self.target_entry(each.id, shares[each.id])
            for each in candidates
            if shares[each.id] != each.previous
        ]
        turn.write([*entries, self.target_epoch_entry(self.epoch, turn.now)])

    def step(self, turn: Turn, member: Thread, reported: Partitions | None) -> None:
        """Move a member as far towards its target as is safe."""
        self.update_target(turn)
        if not member.held.has_reached(self.target_epoch):
            target = self.target(member)
            taken = {copy for copy in target if self._is_taken(copy, member)}
            # A standby copy turns active in place, if nothing else holds the member back.
            ready = {
                copy_of(task_of(it), STANDBY) for it in target - taken if role_of(it) == ACTIVE
            }
            others = {it: since for it, since in member.held.assigned.items() if it not in ready}
            start = replace(member.held, assigned=others)
            held = reconcile(start, target, self.target_epoch, taken, reported)
            if held is start or held.revoking:
                held = reconcile(member.held, target, self.target_epoch, taken, reported)
            self.move(turn, member, held)

    def _is_taken(self, copy: IdPartition, member: Thread) -> bool:
        """A task has one active copy in the group, and one copy of any role in a process."""
        return any(
            role == role_of(copy) == ACTIVE
            or self.members[holder].profile.process_id == member.profile.process_id
            for holder, role in self._holders.get(task_of(copy), ())
            if holder != member.id
        )

    def forget(self, member_id: str) -> None:
        super().forget(member_id)
        if not self.members:
            self.stopped_by = None

    # Offsets

    def held_as(self, commit: Commit) -> IdPartition | None:
        key, _ = commit
        reader = self._readers.get(key.topic)
        return None if reader is None else copy_of((reader, key.partition), ACTIVE)

    def is_subscribed_to(self, topic: str) -> bool:
        return bool(self.members) and topic in self._readers
