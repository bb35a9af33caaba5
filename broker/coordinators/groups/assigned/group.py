"""Groups whose partitions the broker assigns: consumer groups (KIP-848) and share groups.

The group epoch rises with each change of members, subscriptions or subscribed topics. The next
heartbeat computes a target assignment for that epoch, and each member then moves towards its
target at its own pace. How it moves is left to the kind of group.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from .....protocol.errors import ErrorCode, KafkaError
from ....config import GroupSettings
from ....metadata.image import Topic
from ...machine import Turn
from ...record_format import Entry
from ..group import Context, Group, unknown_member
from ..partitions import NO_PARTITIONS, Partitions, flatten, nested
from .assignors import Subscriber
from .records import AssignedRecords, TargetEpochValue, TargetValue, TopicPartitions

JOIN_EPOCH = 0
LEAVE_EPOCH = -1

_QUICKEST_HEARTBEAT_MS = 50
# About what fits into Kafka's record of a member.
_MAX_SUBSCRIPTION_LENGTH = 1 << 20


def check_subscription(names: Iterable[str] | None) -> None:
    if sum(map(len, names or ())) > _MAX_SUBSCRIPTION_LENGTH:
        raise KafkaError(
            ErrorCode.INVALID_REQUEST,
            f"SubscribedTopicNames is longer than {_MAX_SUBSCRIPTION_LENGTH} characters in all.",
        )


class Member(Protocol):
    @property
    def id(self) -> str: ...


M = TypeVar("M", bound=Member)


class AssignedGroup(Group, Generic[M]):
    """A kind of group names its records, and fills in the methods that are not implemented."""

    kinds: ClassVar[AssignedRecords]

    def __init__(self, id: str, context: Context) -> None:
        super().__init__(id, context)
        self.epoch = 1  # A member's epoch of 0 means that it is joining.
        self.metadata_hash = 0
        self.target_epoch = 1
        self.assigned_at = 0
        self.targets: dict[str, Partitions] = {}
        self.members: dict[str, M] = {}
        self.changed_at = 0  # Soft: when the epoch or a member's assignment last moved.
        # The cluster's topics as of the target, and as of an epoch that has no target yet. Each
        # is a whole table of some image, so a group that no heartbeat refreshes must hold neither.
        self._topics_seen: Mapping[str, Topic] | None = None
        self._topics_at_epoch: Mapping[str, Topic] | None = None

    # What differs by kind

    def apply_member(self, key: Any, value: Any) -> None:
        """Apply a record other than those of the epoch and the target.

        After compaction a member's assignment may come before its profile.
        """
        raise NotImplementedError

    def subscription(self, member: M) -> tuple[str, ...]:
        """Topic names, whether or not they exist."""
        raise NotImplementedError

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
        elif kind is not self.kinds.target.key:
            self.apply_member(key, value)
        elif value is None:
            self.targets.pop(key.member_id, None)
        else:
            self.targets[key.member_id] = flatten(value.topic_partitions)

    def epoch_entry(self, epoch: int, metadata_hash: int) -> Entry:
        record = self.kinds.epoch
        return record.key(self.id), record.value(epoch=epoch, metadata_hash=metadata_hash)

    def target_epoch_entry(self, epoch: int, now: int) -> Entry:
        value = TargetEpochValue(assignment_epoch=epoch, assignment_timestamp=now)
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
        self._topics_seen = None
        self._topics_at_epoch = self.context.metadata.image.topics if self.members else None
        self.changed_at = turn.now
        self.note_rebalance(turn.now, self.epoch, cause)

    def update_target(self, turn: Turn) -> None:
        """Bring the target assignment up to date with the members and with the topics, unless
        the last one is too young."""
        topics = self.context.metadata.image.topics
        if topics is self._topics_seen and self.target_epoch == self.epoch:
            return
        subscriptions = {id: self.subscription(member) for id, member in self.members.items()}
        existing = {
            names: sorted((topics[name] for name in set(names) if name in topics), key=_topic_id)
            for names in dict.fromkeys(subscriptions.values())
        }
        sizes = {topic.id: len(topic.partitions) for each in existing.values() for topic in each}
        metadata_hash = _hash(sizes)
        known_hash, earlier = self.metadata_hash, self._topics_at_epoch
        if self.target_epoch != self.epoch:  # The new epoch covers the topics as they then were.
            known_hash = metadata_hash
            if earlier is not None and earlier is not topics:
                then = (earlier[name] for names in existing for name in names if name in earlier)
                known_hash = _hash({topic.id: len(topic.partitions) for topic in then})
        if metadata_hash != known_hash:
            self.advance_epoch(turn, "the subscribed topics changed")
        if self.target_epoch != self.epoch:
            if (
                self.assigned_at
                and 0 <= turn.now - self.assigned_at < self.assignment_interval_ms()
            ):
                return
            ids = {names: tuple(map(_topic_id, each)) for names, each in existing.items()}
            subscribers = [
                Subscriber(
                    id, self.instance_id(member), ids[subscriptions[id]], self.target(member)
                )
                for id, member in self.members.items()
            ]
            entries = [
                self.target_entry(id, partitions)
                for id, partitions in self.assign(subscribers, sizes).items()
                if partitions != self.targets.get(id, NO_PARTITIONS)
            ]
            if metadata_hash != self.metadata_hash:
                entries.append(self.epoch_entry(self.epoch, metadata_hash))
            turn.write([*entries, self.target_epoch_entry(self.epoch, turn.now)])
        self._topics_seen, self._topics_at_epoch = topics, None

    def heartbeat_interval_ms(self, now: int, longest: int) -> int:
        """Short just after a change, and growing to `longest` while nothing more happens.

        A member hears of a change only by asking, and changes come in bursts, as when several
        members start together. The floor holds a group to about 1,000 heartbeats a second.
        """
        if not self.context.settings.behaviour.quickens_heartbeats:
            return longest
        floor = max(_QUICKEST_HEARTBEAT_MS, len(self.members))
        return min(max((now - self.changed_at) // 4, floor), longest)

    # Sessions

    def resume(self, turn: Turn) -> None:
        for member in self.members.values():
            self.keep_alive(turn, member)

    def keep_alive(self, turn: Turn, member: M) -> None:
        deadline = turn.now + self.session_timeout_ms(member)
        self.context.timers.set(deadline, self._time_out, member.id)

    def _time_out(self, turn: Turn, member_id: str) -> None:
        if member_id in self.members:
            self.remove(turn, [member_id], f"the session of {member_id} timed out")

    def remove(self, turn: Turn, member_ids: Sequence[str], cause: str) -> None:
        entries = self.member_tombstones(member_ids)
        if len(member_ids) == len(self.members):  # No heartbeat will come to assign nothing.
            entries.append(self.target_epoch_entry(self.epoch + 1, self.assigned_at))
        self.advance_epoch(turn, cause, entries)
        for member_id in member_ids:
            self.forget(member_id)
        if not self.members:
            self.note_settled(turn.now)

    def forget(self, member_id: str) -> None:
        """Drop the soft state of a member that is gone."""
        self.context.timers.cancel(self._time_out, member_id)


def _topic_id(topic: Topic) -> bytes:
    return topic.id


def _hash(sizes: Mapping[bytes, int]) -> int:
    if not sizes:
        return 0  # as in a new group
    data = b"".join(topic_id + size.to_bytes(4) for topic_id, size in sorted(sizes.items()))
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)
