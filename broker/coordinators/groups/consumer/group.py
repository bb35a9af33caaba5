"""Consumer groups (KIP-848): the broker assigns, and members follow by heartbeat."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from .....protocol.messages import consumer_group_heartbeat as wire
from .....protocol.types import uuid_text
from ...machine import Turn
from ...record_format import Entry
from ..assigned.assignors import ASSIGNORS, Subscriber
from ..assigned.group import JOIN_EPOCH, Subscription
from ..group import CONSUMER_PROTOCOL, Commit, Context, Requester
from ..partitions import IdPartition, Partitions, flatten, nested
from ..tally import Tally
from . import records
from .heartbeat import check_pattern, has_subscription, updated_profile
from .patterns import PatternSearch
from .reconciled import ReconciledGroup, check_epoch
from .reconciliation import Holding, reconcile, unsubscribe
from .records import PatternKey, PatternValue, Profile

_KAFKAS_SEARCH_INTERVAL_MS = 10_000


class Consumer(Struct):
    id: str
    profile: Profile
    held: Holding


def _wishes(profile: Profile) -> tuple[list[str], str]:
    return profile.subscribed_topic_names, profile.subscribed_topic_regex or ""


class ConsumerGroup(ReconciledGroup[Consumer]):
    type = "consumer"
    protocol_type = CONSUMER_PROTOCOL
    kinds = records.ASSIGNED
    record_types = (*kinds, records.PATTERN)

    def __init__(self, id: str, context: Context) -> None:
        super().__init__(id, context)
        self.owners: dict[IdPartition, str] = {}
        self.patterns: dict[str, list[str]] = {}  # The topics that each was found to match.
        self._searches: dict[str, PatternSearch] = {}
        self._searched_at = 0
        self._pattern_users: Tally[str | None] = Tally()
        self._votes: Tally[str | None] = Tally()  # For each assignor.

    @property
    def assignor(self) -> str:
        """The one that most members ask for."""
        return self._elected(self._votes)

    def _elected(self, votes: Mapping[str | None, int]) -> str:
        offered = self.context.settings.group_consumer_assignors
        return max(offered, key=lambda assignor: votes.get(assignor, 0))

    def assign(
        self, members: Sequence[Subscriber], sizes: Mapping[bytes, int]
    ) -> Mapping[str, Partitions]:
        return ASSIGNORS[self.assignor](members, sizes)

    def subscription(self, member: Consumer) -> Subscription:
        names, pattern = _wishes(member.profile)
        return Subscription(tuple(names), pattern)

    def names_in(self, subscription: Subscription) -> Iterable[str]:
        return (*subscription.names, *self.patterns.get(subscription.pattern, ()))

    def new_member(self, member_id: str) -> Consumer:
        return Consumer(member_id, Profile(), Holding())

    def max_size(self) -> int:
        return self.context.settings.group_consumer_max_size

    def is_classic(self, member: Consumer) -> bool:
        return member.profile.classic is not None

    def instance_id(self, member: Consumer) -> str | None:
        return member.profile.instance_id

    def session_timeout_ms(self, member: Consumer) -> int:
        classic = member.profile.classic
        return classic.session_timeout_ms if classic else self.settings.consumer_session_timeout_ms

    def assignment_interval_ms(self) -> int:
        return self.settings.consumer_assignment_interval_ms

    # Records

    def apply_member(self, key: Any, value: Any) -> None:
        kind = type(key)
        if kind is PatternKey:
            self.topics.replace(self.patterns.get(key.pattern, ()), value.topics if value else ())
            if value is None:
                self.patterns.pop(key.pattern, None)
            else:
                self.patterns[key.pattern] = value.topics
            return
        if kind is self.kinds.profile.key:
            old = self.members.get(key.member_id)
            before = old.profile.subscribed_topic_names if old else ()
            self.topics.replace(before, value.subscribed_topic_names if value else ())
        super().apply_member(key, value)

    def count(self, member: Consumer, step: int) -> None:
        super().count(member, step)
        self._votes.add(member.profile.server_assignor, step)
        self._pattern_users.add(member.profile.subscribed_topic_regex, step)

    def track(self, member_id: str, old: Holding, new: Holding) -> None:
        for partition in old.partitions:
            # In a compacted log, the next owner's record may have come first.
            if self.owners.get(partition) == member_id:
                del self.owners[partition]
        self.owners.update(dict.fromkeys(new.partitions, member_id))

    def holding_in(self, value: Any) -> Holding:
        return Holding.from_record(value)

    def current_entry(self, member_id: str, held: Holding) -> Entry:
        return self.kinds.current.key(self.id, member_id), held.to_record()

    def tombstones(self) -> list[Entry]:
        return [
            *((PatternKey(self.id, each), None) for each in self.patterns),
            *super().tombstones(),
        ]

    # Heartbeats

    def heartbeat(
        self,
        turn: Turn,
        request: wire.ConsumerGroupHeartbeatRequest,
        caller: Requester,
        may_describe: Callable[[str], bool],
    ) -> wire.ConsumerGroupHeartbeatResponse:
        epoch = request.member_epoch
        if epoch < 0:
            self.withdraw(turn, self.find(request.member_id, request.instance_id), epoch)
            return wire.ConsumerGroupHeartbeatResponse(
                member_id=request.member_id, member_epoch=epoch
            )
        reported = None if request.topic_partitions is None else flatten(request.topic_partitions)
        if epoch == JOIN_EPOCH:
            member_id = request.member_id or uuid_text(self.context.random.randbytes(16))
            self.check_released(member_id, request.instance_id)
            member = self.admit(turn, member_id, request.instance_id)
        else:
            member = self.find(request.member_id, request.instance_id)
            check_epoch(member.held, epoch, reported)
            check_pattern(request)
        before = member.held.assigned
        profile = updated_profile(member.profile, request, caller)
        resubscribed = profile.subscribed_topic_names != member.profile.subscribed_topic_names
        member = self.update(turn, member, profile, self._resolve(turn, profile, may_describe))
        self.step(turn, member, reported, resubscribed)
        longest = self.settings.consumer_heartbeat_interval_ms
        response = wire.ConsumerGroupHeartbeatResponse(
            member_id=member.id,
            member_epoch=member.held.epoch,
            heartbeat_interval_ms=self.member_interval_ms(turn.now, member, longest),
        )
        # A client that may have missed a response sends all its fields again.
        is_full = (
            reported is not None
            and request.rebalance_timeout_ms != -1
            and has_subscription(request)
        )
        assigned = member.held.assigned
        if is_full or (assigned is not before and assigned.keys() != before.keys()):
            topics = nested(wire.TopicPartitions, assigned)
            response.assignment = wire.Assignment(topic_partitions=topics)
        return response

    def update(
        self, turn: Turn, member: Consumer, profile: Profile, matched: Entry | None = None
    ) -> Consumer:
        """Store what a member has said of itself, and what its pattern now matches."""
        entries = [matched] if matched else []
        cause = "the topics that match a pattern changed" if matched else None
        if _wishes(profile) != _wishes(member.profile) or self._changes_assignor(member, profile):
            joins = member.id not in self.members
            what = f"({profile.client_id}) joined" if joins else "changed its subscription"
            cause = f"{member.id} {what}"
        if profile != member.profile or member.id not in self.members:
            entries.append((self.kinds.profile.key(self.id, member.id), profile))
        if cause:
            self.advance_epoch(turn, cause, entries)
            self._drop_unused_patterns(turn)
        else:
            turn.write(entries)
        member = self.members[member.id]
        self.keep_alive(turn, member)
        return member

    def _changes_assignor(self, member: Consumer, profile: Profile) -> bool:
        if profile.server_assignor == member.profile.server_assignor:
            return False
        votes = Tally(self._votes)
        votes.add(profile.server_assignor, 1)
        if member.id in self.members:
            votes.add(member.profile.server_assignor, -1)
        return self._elected(votes) != self.assignor

    def _resolve(
        self, turn: Turn, profile: Profile, may_describe: Callable[[str], bool]
    ) -> Entry | None:
        """A record of what the member's pattern matches, if that has changed."""
        pattern, image = profile.subscribed_topic_regex, self.context.metadata.image
        if not pattern:
            return None
        is_new = pattern not in self._searches
        if is_new:
            self._searches[pattern] = PatternSearch(pattern, self.context.metadata)
        # Kafka searches in the background, and at most this often.
        if not self.context.settings.behaviour.matches_patterns_at_once and (
            is_new or (self.patterns and turn.now <= self._searched_at + _KAFKAS_SEARCH_INTERVAL_MS)
        ):
            return None
        # So on Kafka the topics that a member names come first, in an assignment of their own.
        waits = is_new and profile.subscribed_topic_names
        topics = None if waits else self._searches[pattern].find(may_describe)
        if topics is None:
            self.changed_at = turn.now  # Shortens the heartbeat interval.
            return None
        if topics is (known := self.patterns.get(pattern)) or topics == known:
            self.patterns[pattern] = topics  # The next heartbeat then need not compare them.
            return None
        self._searched_at = turn.now
        value = PatternValue(topics=topics, version=image.index, timestamp=turn.now)
        return PatternKey(self.id, pattern), value

    def _drop_unused_patterns(self, turn: Turn) -> None:
        if self.patterns or self._searches:
            used = self._pattern_users
            self._searches = {text: each for text, each in self._searches.items() if text in used}
            unused = [pattern for pattern in self.patterns if pattern not in used]
            turn.write([(PatternKey(self.id, pattern), None) for pattern in unused])
            self.topics.look(self.context.metadata.image.topics)  # To let go of their topics.

    def step(
        self, turn: Turn, member: Consumer, reported: Partitions | None, resubscribed: bool = False
    ) -> None:
        """Move a member as far towards its target as is safe."""
        self.update_target(turn)
        held = reconcile(member.held, self.target(member), self.target_epoch, self.owners, reported)
        if held is member.held and resubscribed:
            topics = self.context.metadata.image.topics
            names = self.names_in(self.subscription(member))
            wanted = {topics[name].id for name in names if name in topics}
            held = unsubscribe(held, wanted, reported)
        self.move(turn, member, held)

    def remove(self, turn: Turn, member_ids: Sequence[str], cause: str) -> None:
        super().remove(turn, member_ids, cause)
        self._drop_unused_patterns(turn)

    # Offsets

    def held_as(self, commit: Commit) -> IdPartition:
        key, value = commit
        return value.topic_id, key.partition

    def is_subscribed_to(self, topic: str) -> bool:
        return topic in self.topics
