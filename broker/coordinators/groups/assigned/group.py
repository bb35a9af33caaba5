"""Groups whose partitions the broker assigns: consumer groups (KIP-848) and share groups.

The group epoch rises with each change of members, subscriptions or subscribed topics. The next
heartbeat computes a target assignment for that epoch, and each member then moves towards its
target at its own pace. How it moves is left to the kind of group.

Only an assignment passes over all members and partitions. So that its cost is shared, a large group
makes one assignment for all the changes that come within a short time.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from .....protocol.errors import ErrorCode, KafkaError
from ....config import GroupSettings
from ...machine import Turn
from ...record_format import Entry
from ..group import Context, Group, unknown_member
from ..partitions import NO_PARTITIONS, Partitions, flatten, nested
from ..records import OffsetCommitValue
from ..tally import Tally
from .assignors import Subscriber
from .records import AssignedRecords, TargetEpochValue, TargetValue, TopicPartitions
from .topics import SubscribedTopics

JOIN_EPOCH = 0
LEAVE_EPOCH = -1

_QUICKEST_HEARTBEAT_MS = 50
# The pause between two assignments is 1 ms for each member, plus 1 ms for this many partitions. If
# that comes to less than the shortest pause, there is none.
_PARTITIONS_PER_MS = 8
_SHORTEST_PAUSE_MS = 20
_LONGEST_PAUSE_MS = 1000  # Kafka's default.
# An assignment of more members and partitions than this is made in steps, between heartbeats.
_MOST_ASSIGNED_AT_ONCE = 2000
# About what fits into Kafka's record of a member.
_MAX_SUBSCRIPTION_LENGTH = 1 << 20


def check_subscription(names: Iterable[str] | None) -> None:
    if sum(map(len, names or ())) > _MAX_SUBSCRIPTION_LENGTH:
        raise KafkaError(
            ErrorCode.INVALID_REQUEST,
            f"SubscribedTopicNames is longer than {_MAX_SUBSCRIPTION_LENGTH} characters in all.",
        )


class Subscription(NamedTuple):
    names: tuple[str, ...]
    pattern: str = ""


class _Draft(Struct):
    """An assignment on its way: the group as it was when that began, and then the result."""

    epoch: int
    target_epoch: int
    subscriptions: dict[str, Subscription]
    subscribers: list[Subscriber]
    sizes: Mapping[bytes, int]
    metadata_hash: int
    shares: Mapping[str, Partitions] | None = None


class AssignedMember(Protocol):
    @property
    def id(self) -> str: ...


M = TypeVar("M", bound=AssignedMember)


class AssignedGroup(Group, Generic[M]):
    """A kind of group names its records, and fills in the methods that are not implemented."""

    kinds: ClassVar[AssignedRecords]

    def __init__(self, id: str, context: Context) -> None:
        super().__init__(id, context)
        self.epoch = 1  # A member's epoch of 0 means that it is joining.
        self.metadata_hash = 0
        self.target_epoch = 1
        self.assigned_at = 0
        self.emptied_at = 0
        self.targets: dict[str, Partitions] = {}
        self.members: dict[str, M] = {}
        self.changed_at = 0  # Not stored: when the epoch or a member's assignment last changed.
        self.topics = SubscribedTopics()  # Subclasses keep its names up to date.
        # For each epoch, how many members hold their whole target. Subclasses update it.
        self.settled_at: Tally[int] = Tally()
        self._draft: _Draft | None = None  # Not stored: a large assignment that is under way.
        self._partition_count = 0  # Not stored: the partitions in the last assignment.
        # Not stored: whether the topics changed after the epoch began. None if the epoch began
        # before this coordinator loaded the group.
        self._topics_changed: bool | None = None

    # What differs by kind

    def apply_member(self, key: Any, value: Any) -> None:
        """Apply a record other than those of the epoch and the target.

        After compaction a member's assignment may come before its profile.
        """
        raise NotImplementedError

    def subscription(self, member: M) -> Subscription:
        raise NotImplementedError

    def names_in(self, subscription: Subscription) -> Iterable[str]:
        """Of topics, whether or not they exist."""
        return subscription.names

    def instance_id(self, member: M) -> str | None:
        return None

    def assign(
        self, members: Sequence[Subscriber], sizes: Mapping[bytes, int]
    ) -> Mapping[str, Partitions]:
        raise NotImplementedError

    def session_timeout_ms(self, member: M) -> int:
        raise NotImplementedError

    def assignment_interval_ms(self) -> int:
        raise NotImplementedError

    # State

    @property
    def is_empty(self) -> bool:
        return not self.members

    @property
    def is_settled(self) -> bool:
        """Whether every member has all of its latest target."""
        return self.settled_at.get(self.epoch, 0) == len(self.members)

    @property
    def settings(self) -> GroupSettings:
        return self.context.settings.group(self.context.metadata.image.group_configs(self.id))

    def member(self, member_id: str | None) -> M:
        if member_id not in self.members:
            raise unknown_member(self.id, member_id)
        return self.members[member_id]

    def target(self, member: M) -> Partitions:
        return self.targets.get(member.id, NO_PARTITIONS)

    def check_room(self, limit: int) -> None:
        if len(self.members) >= limit:
            raise KafkaError(
                ErrorCode.GROUP_MAX_SIZE_REACHED,
                f"The {self.type} group has reached its maximum capacity of {limit} members.",
            )

    # Records

    def apply(self, key: Any, value: Any) -> None:
        kind = type(key)
        if kind is self.kinds.epoch.key:
            if value is not None:
                self.epoch, self.metadata_hash = value.epoch, value.metadata_hash
        elif kind is self.kinds.target_epoch.key:
            self.target_epoch = -1 if value is None else value.assignment_epoch
            self.assigned_at = 0 if value is None else value.assignment_timestamp
            self.emptied_at = 0 if value is None else value.emptied_at
        elif kind is not self.kinds.target.key:
            self.apply_member(key, value)
        elif value is None:
            self.targets.pop(key.member_id, None)
        else:
            self.targets[key.member_id] = flatten(value.topic_partitions)

    def epoch_entry(self, epoch: int, metadata_hash: int) -> Entry:
        record = self.kinds.epoch
        return record.key(self.id), record.value(epoch=epoch, metadata_hash=metadata_hash)

    def target_epoch_entry(self, epoch: int, now: int, emptied_at: int = 0) -> Entry:
        value = TargetEpochValue(
            assignment_epoch=epoch, assignment_timestamp=now, emptied_at=emptied_at
        )
        return self.kinds.target_epoch.key(self.id), value

    def target_entry(self, member_id: str, partitions: Partitions) -> Entry:
        topics = nested(TopicPartitions, partitions)
        return self.kinds.target.key(self.id, member_id), TargetValue(topic_partitions=topics)

    def member_tombstones(self, member_ids: Iterable[str]) -> list[Entry]:
        records = (self.kinds.current, self.kinds.target, self.kinds.profile)
        return [(record.key(self.id, id), None) for id in member_ids for record in records]

    def tombstones(self) -> list[Entry]:
        return [
            *self.member_tombstones(self.members),
            (self.kinds.target_epoch.key(self.id), None),
            (self.kinds.epoch.key(self.id), None),
        ]

    # Epochs

    def advance_epoch(self, turn: Turn, cause: str, entries: Sequence[Entry] = ()) -> None:
        """Write the entries together with a new group epoch."""
        turn.write([*entries, self.epoch_entry(self.epoch + 1, self.metadata_hash)])
        self.topics.look(self.context.metadata.image.topics)
        self._topics_changed = False  # The new epoch covers them as they are now.
        self.changed_at = turn.now
        self.note_rebalance(turn.now, self.epoch, cause)

    def update_target(self, turn: Turn) -> None:
        """Bring the target assignment up to date with the members and with the topics, unless
        the last one is too young."""
        changed = self.topics.look(self.context.metadata.image.topics)
        if self._topics_changed is None:
            is_assigned = self.target_epoch == self.epoch
            self._topics_changed = is_assigned and self.metadata_hash != hash_of(self._sizes())
        elif changed:
            self._topics_changed = True
        if self._topics_changed:
            self.advance_epoch(turn, "the subscribed topics changed")
        if self.target_epoch == self.epoch or self.is_target_young(turn.now):
            return
        size = len(self.members) + sum(size for _, size in self.topics.found.values())
        if size > _MOST_ASSIGNED_AT_ONCE and self.context.settings.behaviour.quickens_heartbeats:
            self.changed_at = turn.now  # So that the member soon asks again.
            if self._draft is None:
                self.context.timers.set(turn.now, self._assign_in_steps)
        else:
            draft = self._new_draft()
            self._store(turn, draft, self.assign(draft.subscribers, draft.sizes))

    def _assign_in_steps(self, turn: Turn) -> None:
        """Gathers, assigns and stores, with other requests served in between."""
        draft, self._draft = self._draft, None
        is_current = self.context.groups.get(self.id) is self
        if not (is_current and self.members and self.target_epoch != self.epoch):
            return
        if draft is None:
            draft = self._new_draft()
        elif draft.shares is None:
            draft.shares = self.assign(draft.subscribers, draft.sizes)
        else:
            if self._still_fits(draft):  # Otherwise the next heartbeat starts again.
                self._store(turn, draft, draft.shares)
            return
        self._draft = draft
        self.context.timers.set(turn.now + 1, self._assign_in_steps)

    def _still_fits(self, draft: _Draft) -> bool:
        """Members may have come and gone: that began a new epoch, which gets its own assignment."""
        return (
            draft.target_epoch == self.target_epoch
            and self.targets.keys() <= draft.subscriptions.keys()  # No static member took over.
            and all(
                self.subscription(self.members[id]) == subscription
                for id, subscription in draft.subscriptions.items()
                if id in self.members
            )
        )

    def _sizes(self) -> Mapping[bytes, int]:
        return self.topics.sizes

    def is_target_young(self, now: int) -> bool:
        pause = min(
            len(self.members) + self._partition_count // _PARTITIONS_PER_MS, _LONGEST_PAUSE_MS
        )
        if pause < _SHORTEST_PAUSE_MS or not self.context.settings.behaviour.quickens_heartbeats:
            pause = 0
        age = now - self.assigned_at
        return self.assigned_at > 0 and 0 <= age < max(pause, self.assignment_interval_ms())

    def _new_draft(self) -> _Draft:
        found, sizes = self.topics.found, self._sizes()

        @cache
        def topic_ids(subscription: Subscription) -> tuple[bytes, ...]:
            names = self.names_in(subscription)
            ids = {found[name][0] for name in names if name in found}
            return tuple(sizes if len(ids) == len(sizes) else sorted(ids))

        subscriptions = {id: self.subscription(member) for id, member in self.members.items()}
        subscribers = [
            Subscriber(id, self.instance_id(each), topic_ids(subscriptions[id]), self.target(each))
            for id, each in self.members.items()
        ]
        return _Draft(
            self.epoch, self.target_epoch, subscriptions, subscribers, sizes, hash_of(sizes)
        )

    def _store(self, turn: Turn, draft: _Draft, shares: Mapping[str, Partitions]) -> None:
        entries = [
            self.target_entry(id, partitions)
            for id, partitions in shares.items()
            if id in self.members and partitions != self.targets.get(id, NO_PARTITIONS)
        ]
        if draft.metadata_hash != self.metadata_hash:
            entries.append(self.epoch_entry(self.epoch, draft.metadata_hash))
        turn.write([*entries, self.target_epoch_entry(draft.epoch, turn.now)])
        self._partition_count = sum(draft.sizes.values())

    def heartbeat_interval_ms(self, now: int, longest: int) -> int:
        """Short just after a change, and growing to `longest` while nothing more happens.

        A member hears of a change only by asking, and changes come in bursts, as when several
        members start together. The floor holds a group to about 1,000 heartbeats a second.
        """
        if not self.context.settings.behaviour.quickens_heartbeats:
            return longest
        floor = max(_QUICKEST_HEARTBEAT_MS, len(self.members))
        return min(max(abs(now - self.changed_at) // 4, floor), longest)

    # Sessions

    def resume(self, turn: Turn) -> None:
        for member in self.members.values():
            self.keep_alive(turn, member)

    def retained_since(self, offset: OffsetCommitValue) -> int:
        return max(self.emptied_at, offset.commit_timestamp)

    def keep_alive(self, turn: Turn, member: M) -> None:
        deadline = turn.now + self.session_timeout_ms(member)
        self.context.timers.set(deadline, self._time_out, member.id)

    def _time_out(self, turn: Turn, member_id: str) -> None:
        if member_id in self.members:
            self.remove(turn, [member_id], f"the session of {member_id} timed out")

    def remove(self, turn: Turn, member_ids: Sequence[str], cause: str) -> None:
        entries = self.member_tombstones(member_ids)
        # The group is now empty, so no heartbeat will write its empty assignment. Do it here.
        if len(member_ids) == len(self.members):
            keeps = self.context.settings.behaviour.keeps_offsets_after_last_member
            emptied_at = turn.now if keeps else 0
            entries.append(self.target_epoch_entry(self.epoch + 1, self.assigned_at, emptied_at))
        self.advance_epoch(turn, cause, entries)
        for member_id in member_ids:
            self.forget(member_id)
        if not self.members:
            self._partition_count = 0
            self.note_settled(turn.now)

    def forget(self, member_id: str) -> None:
        """Drop the soft state of a member that is gone."""
        self.context.timers.cancel(self._time_out, member_id)


def hash_of(sizes: Mapping[bytes, int]) -> int:
    """`sizes` is sorted."""
    if not sizes:
        return 0  # as in a new group
    data = b"".join(topic_id + size.to_bytes(4) for topic_id, size in sizes.items())
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)
