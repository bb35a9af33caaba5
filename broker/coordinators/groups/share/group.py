"""Share groups (KIP-932). Members may have partitions in common, so none waits for another."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from msgspec import Struct

from ...machine import Turn
from ...record_format import Entry
from ..assigned.assignors import Subscriber, assign_uniformly
from ..assigned.group import AssignedGroup, Subscription
from ..assigned.records import TopicPartitions
from ..group import Context
from ..partitions import IdPartition, Partitions, by_topic, flatten, nested
from . import records
from .records import Current, Profile, StatefulTopic, TopicsKey


class Sharer(Struct):
    id: str
    profile: Profile
    current: Current


class ShareGroup(AssignedGroup[Sharer]):
    type = "share"
    protocol_type = "share"
    assignor = "simple"
    kinds = records.ASSIGNED
    record_types = (*kinds, records.TOPICS)

    def __init__(self, id: str, context: Context) -> None:
        super().__init__(id, context)
        #: Those that may have stored state. One is listed before its state is made.
        self.stateful: set[IdPartition] = set()
        #: In memory only: those whose stored state this coordinator has seen to exist.
        self.ready: set[IdPartition] = set()

    @property
    def state(self) -> str:
        return "Stable" if self.members else "Empty"

    @property
    def is_disposable(self) -> bool:
        return False  # As in Kafka, its progress never expires.

    def assign(
        self, members: Sequence[Subscriber], sizes: Mapping[bytes, int]
    ) -> Mapping[str, Partitions]:
        shares = assign_shares(members, sizes)
        if self.context.settings.behaviour.assigns_shares_at_once:
            return shares
        return {id: share & self.stateful for id, share in shares.items()}

    def wanted(self, member: Sharer) -> Partitions:
        """The partitions that need stored state for this member's sake.

        Kafka assigns only partitions that have it, so a new group's first heartbeat gets none.
        """
        if self.context.settings.behaviour.assigns_shares_at_once:
            return self.target(member)
        topics = self.context.metadata.image.topics
        return frozenset(
            (topic.id, index)
            for name in member.profile.subscribed_topic_names
            if (topic := topics.get(name))
            for index in range(len(topic.partitions))
        )

    def subscription(self, member: Sharer) -> Subscription:
        return Subscription(tuple(member.profile.subscribed_topic_names))

    def session_timeout_ms(self, member: Sharer) -> int:
        return self.settings.share_session_timeout_ms

    def assignment_interval_ms(self) -> int:
        return self.settings.share_assignment_interval_ms

    # Records

    def apply_member(self, key: Any, value: Any) -> None:
        if isinstance(key, TopicsKey):
            self._keep_state_of(flatten(value.initialized) if value else ())
            return
        member = self.members.get(key.member_id)
        if member is not None:
            self.settled_at.add(member.current.member_epoch, -1)
        elif value is None:
            return
        else:
            member = self.members[key.member_id] = Sharer(key.member_id, Profile(), Current())
        if type(key) is self.kinds.current.key:
            member.current = value or Current()
        else:
            old, member.profile = member.profile, value or Profile()
            self.topics.replace(old.subscribed_topic_names, member.profile.subscribed_topic_names)
            if value is None:
                del self.members[member.id]
                return
        self.settled_at.add(member.current.member_epoch, 1)

    def _keep_state_of(self, partitions: Iterable[IdPartition]) -> None:
        by_topic_id = self.context.sharing
        for topic_id in {topic_id for topic_id, _ in self.stateful}:
            del by_topic_id[topic_id][self.id]
            if not by_topic_id[topic_id]:
                del by_topic_id[topic_id]
        self.stateful = set(partitions)
        self.ready &= self.stateful
        for topic_id, _ in self.stateful:
            by_topic_id.setdefault(topic_id, {})[self.id] = None

    def tombstones(self) -> list[Entry]:
        return [(TopicsKey(self.id), None), *super().tombstones()]

    def set_stateful(self, turn: Turn, partitions: Iterable[IdPartition]) -> None:
        image = self.context.metadata.image
        topics = [
            StatefulTopic(topic_id=topic_id, topic_name=topic.name if topic else "", partitions=own)
            for topic_id, own in by_topic(partitions).items()
            if (topic := image.topics_by_id.get(topic_id)) or topic_id not in image.deleted_topics
        ]
        turn.write([(TopicsKey(self.id), records.Topics(initialized=topics))])

    def forget_deleted_topics(self, turn: Turn) -> None:
        deleted = self.context.metadata.image.deleted_topics
        if any(topic_id in deleted for topic_id, _ in self.stateful):
            self.set_stateful(turn, self.stateful)

    # Heartbeats

    def update(self, turn: Turn, member_id: str, profile: Profile) -> Sharer:
        """Store what a member, new or not, has said of itself."""
        member = self.members.get(member_id)
        entries = [(self.kinds.profile.key(self.id, member_id), profile)]
        if member is None:
            self.check_room(self.context.settings.group_share_max_size)
            self.advance_epoch(turn, f"{member_id} ({profile.client_id}) joined", entries)
        elif profile.subscribed_topic_names != member.profile.subscribed_topic_names:
            self.advance_epoch(turn, f"{member_id} changed its subscription", entries)
        elif profile != member.profile:
            turn.write(entries)
        member = self.members[member_id]
        self.keep_alive(turn, member)
        return member

    def step(self, turn: Turn, member: Sharer) -> None:
        """Give a member its target."""
        if (
            not self.context.settings.behaviour.assigns_shares_at_once
            and self.target_epoch == self.epoch
        ):
            unassigned = (self.wanted(member) & self.stateful).difference(*self.targets.values())
            if unassigned:
                self.advance_epoch(turn, "partitions got their stored state")
        self.update_target(turn)
        if member.current.member_epoch == self.target_epoch:
            return
        current = Current(
            member_epoch=self.target_epoch,
            previous_member_epoch=member.current.member_epoch,
            assigned_partitions=nested(TopicPartitions, self.target(member)),
        )
        turn.write([(self.kinds.current.key(self.id, member.id), current)])
        if self.is_settled:
            self.note_settled(turn.now)


def assign_shares(
    members: Sequence[Subscriber], sizes: Mapping[bytes, int]
) -> dict[str, Partitions]:
    """Even shares. With more members than partitions, each partition goes to several."""
    shares = {id: set(share) for id, share in assign_uniformly(members, sizes).items()}
    readers = sorted((each for each in members if each.topics), key=lambda each: each.id)
    holders = Counter({(id, index): 1 for id in sorted(sizes) for index in range(sizes[id])})

    def give(member: Subscriber, partition: IdPartition) -> None:
        shares[member.id].add(partition)
        holders[partition] += 1

    had: dict[IdPartition, list[int]] = {}
    for number, member in enumerate(readers):
        for partition in member.previous:
            had.setdefault(partition, []).append(number)
    by_load = sorted((len(shares[each.id]), number) for number, each in enumerate(readers))

    def takers(partition: IdPartition, numbers: Iterable[int]) -> Iterator[tuple[int, bool, int]]:
        for number in numbers:
            each = readers[number]
            if partition[0] in each.topics and partition not in shares[each.id]:
                yield len(shares[each.id]), partition not in each.previous, number

    for _ in range((len(readers) - 1) // max(len(holders), 1)):
        for partition in holders:
            lightest = islice(takers(partition, (number for _, number in by_load)), 1)
            if best := min([*lightest, *takers(partition, had.get(partition, ()))], default=None):
                load, _, number = best
                give(readers[number], partition)
                del by_load[bisect_left(by_load, (load, number))]
                insort(by_load, (load + 1, number))
    for member in readers:
        if not shares[member.id]:  # Its topics are few, and others want them too.
            own = [(id, index) for id in member.topics for index in range(sizes[id])]
            give(member, min(own, key=lambda each: (holders[each], each not in member.previous)))
    return {id: frozenset(share) for id, share in shares.items()}
