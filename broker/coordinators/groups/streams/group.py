"""Streams groups (KIP-1071). Members move towards their tasks as consumers do to partitions."""

from collections.abc import Iterable, Sequence
from functools import partial
from operator import attrgetter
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
from ..consumer.reconciliation import Holding
from ..group import Commit, Context
from ..partitions import IdPartition, Partitions
from . import assignor, records, tasks
from .reconciliation import reconcile_tasks
from .records import Profile, TargetValue, TopologyKey
from .tasks import ACTIVE, Task, copy_of, role_of, task_of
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
        #: For the topics as they were at the last heartbeat.
        self.plan = Plan()
        self._latest_plan = self.plan
        self._planned_for: dict[str, tuple[bytes, int]] | None = None
        self._topics_hash = 0

    @property
    def state(self) -> str:
        return "NotReady" if self.members and self.plan.obstacle else super().state

    def latest_plan(self) -> Plan:
        """For the topics as they are now."""
        self.topics.look(self.context.metadata.image.topics)
        if self.topology is not None and self._planned_for != self.topics.found:
            self._planned_for = dict(self.topics.found)
            sizes = {name: size for name, (_, size) in self.topics.found.items()}
            self._latest_plan = replace(plan(self.topology, sizes), sizes=sizes)
            self._topics_hash = hash_of(self._sizes())
        return self._latest_plan

    def partitions_of(self, copies: Iterable[IdPartition], role: bytes) -> dict[str, list[int]]:
        """By topic, the partitions that the tasks with that role read."""
        return partitions_read(tasks.task_ids(copies, role), self.subtopologies, self.plan.sizes)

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
        self.plan = self.latest_plan()
        for member in self.members.values():
            member.knows_endpoints = False

    # Epochs

    def update(self, turn: Turn, member: Thread, profile: Profile, topology: Topology) -> Thread:
        """Store what a member has said of itself. All that has changed shares one new epoch."""
        entries: list[Entry] = [] if self.topology else [(TopologyKey(self.id), topology)]
        is_first, is_new = self.is_empty, member.id not in self.members
        if is_new or profile != member.profile:
            entries.append((self.kinds.profile.key(self.id, member.id), profile))
        if is_new:
            cause = f"{member.id} ({profile.client_id}) joined"
        elif _needs_rebalance(member.profile, profile):
            cause = f"{member.id} changed its settings"
        else:
            cause = ""
        self._update_epoch(turn, cause, entries)
        delay_ms = self.settings.streams_initial_rebalance_delay_ms
        if is_first and delay_ms and not self.context.timers.is_set(self._end_delay):
            self.context.timers.set(turn.now + delay_ms, self._end_delay)
        member = self.members[member.id]
        self.keep_alive(turn, member)
        return member

    def _update_epoch(self, turn: Turn, cause: str = "", entries: Sequence[Entry] = ()) -> None:
        """Write the entries, in a new epoch if there is a cause or the inputs have changed."""
        if not cause and self._inputs_hash() == self.metadata_hash:
            turn.write(entries)
            return
        cause = cause or "its topics or its number of standby copies changed"
        self.advance_epoch(turn, cause, entries)
        # Only now, since the entries may hold the topology.
        if (inputs := self._inputs_hash()) != self.metadata_hash:
            turn.write([self.epoch_entry(self.epoch, inputs)])

    def _inputs_hash(self) -> int:
        """Stands for all that an assignment depends on, members aside."""
        self.plan = self.latest_plan()
        return self._topics_hash ^ self.settings.streams_num_standby_replicas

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
        self._update_epoch(turn)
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
        self._partition_count = sum(self.plan.task_counts.values())

    def step(self, turn: Turn, member: Thread, reported: Partitions | None) -> None:
        """Move a member as far towards its target as is safe."""
        self.update_target(turn)
        is_taken = partial(self._is_taken, member)
        held = reconcile_tasks(
            member.held, self.target(member), self.target_epoch, is_taken, reported
        )
        self.move(turn, member, held)

    def _is_taken(self, member: Thread, copy: IdPartition) -> bool:
        """A task has one active copy in the group, and one copy of any role in a process."""
        task = task_of(copy)
        return any(
            role == role_of(copy) == ACTIVE
            or self.members[holder].profile.process_id == member.profile.process_id
            for holder, role in self._holders.get(task, ())
            if holder != member.id or copy_of(task, role) in member.held.revoking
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


def _needs_rebalance(old: Profile, new: Profile) -> bool:
    """A static member comes back under another client id, and perhaps at another address."""
    if new.instance_id is None:
        return old != new
    placed_by = attrgetter("topology_epoch", "rack_id", "client_tags", "process_id")
    return bool(placed_by(old) != placed_by(new))
