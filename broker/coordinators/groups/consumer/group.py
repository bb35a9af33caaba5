"""Consumer groups (KIP-848): the broker assigns, and members follow by heartbeat."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from .....protocol.errors import ErrorCode, KafkaError
from .....protocol.messages import consumer_group_heartbeat as wire
from .....protocol.types import uuid_text
from ...machine import Turn
from ...record_format import Entry
from ..assigned.assignors import ASSIGNORS, Subscriber
from ..assigned.group import JOIN_EPOCH, LEAVE_EPOCH, AssignedGroup, Subscription
from ..group import CONSUMER_PROTOCOL, Commit, Committer, Context, Requester, unknown_member
from ..partitions import IdPartition, Partitions, flatten, nested
from ..tally import Tally
from . import records
from .heartbeat import PAUSE_EPOCH, check_pattern, has_subscription, updated_profile
from .patterns import PatternSearch
from .reconciliation import Holding, MemberState, reconcile, unsubscribe
from .records import CurrentKey, PatternKey, PatternValue, Profile, ProfileKey

_LONGEST_WAITING_HEARTBEAT_MS = 1000
_KAFKAS_SEARCH_INTERVAL_MS = 10_000


class Consumer(Struct):
    id: str
    profile: Profile
    held: Holding


def _wishes(profile: Profile) -> tuple[list[str], str]:
    return profile.subscribed_topic_names, profile.subscribed_topic_regex or ""


class ConsumerGroup(AssignedGroup[Consumer]):
    type = "consumer"
    protocol_type = CONSUMER_PROTOCOL
    kinds = records.ASSIGNED
    record_types = (*kinds, records.PATTERN)

    def __init__(self, id: str, context: Context) -> None:
        super().__init__(id, context)
        self.by_instance: dict[str, Consumer] = {}
        self.owners: dict[IdPartition, str] = {}
        self.patterns: dict[str, list[str]] = {}  # The topics that each was found to match.
        self._searches: dict[str, PatternSearch] = {}
        self._searched_at = 0
        self._pattern_users: Tally[str | None] = Tally()
        self._votes: Tally[str | None] = Tally()  # For each assignor.

    @property
    def state(self) -> str:
        if not self.members:
            return "Empty"
        if self.epoch > self.target_epoch:
            return "Assigning"
        return "Stable" if self.is_settled else "Reconciling"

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

    def instance_id(self, member: Consumer) -> str | None:
        return member.profile.instance_id

    def session_timeout_ms(self, member: Consumer) -> int:
        classic = member.profile.classic
        return classic.session_timeout_ms if classic else self.settings.consumer_session_timeout_ms

    def assignment_interval_ms(self) -> int:
        return self.settings.consumer_assignment_interval_ms

    # Records

    def apply_member(self, key: Any, value: Any) -> None:
        if isinstance(key, PatternKey):
            self.topics.replace(self.patterns.get(key.pattern, ()), value.topics if value else ())
            if value is None:
                self.patterns.pop(key.pattern, None)
            else:
                self.patterns[key.pattern] = value.topics
            return
        member = self.members.get(key.member_id)
        if member is None:
            if value is None:
                return
            member = self.members[key.member_id] = Consumer(key.member_id, Profile(), Holding())
            self._count(member, 1)
        if isinstance(key, CurrentKey):
            self._hold(member, Holding() if value is None else Holding.from_record(value))
            return
        if self.by_instance.get(member.profile.instance_id or "") is member:
            del self.by_instance[member.profile.instance_id or ""]
        names = value.subscribed_topic_names if value else ()
        self.topics.replace(member.profile.subscribed_topic_names, names)
        if value is None:
            self._hold(member, Holding())
            self._count(member, -1)
            del self.members[member.id]
        else:
            self._count(member, -1)
            member.profile = value
            self._count(member, 1)
            if value.instance_id is not None:
                self.by_instance[value.instance_id] = member

    def _count(self, member: Consumer, step: int) -> None:
        self._votes.add(member.profile.server_assignor, step)
        self._pattern_users.add(member.profile.subscribed_topic_regex, step)
        if member.held.progress == MemberState.STABLE:
            self.settled_at.add(member.held.epoch, step)

    def _hold(self, member: Consumer, held: Holding) -> None:
        for partition in member.held.partitions:
            # In a compacted log, the next owner's record may have come first.
            if self.owners.get(partition) == member.id:
                del self.owners[partition]
        self._count(member, -1)
        member.held = held
        self._count(member, 1)
        self.owners.update(dict.fromkeys(held.partitions, member.id))

    def member_entries(self, member: Consumer, target: Partitions) -> list[Entry]:
        return [
            (ProfileKey(self.id, member.id), member.profile),
            self.target_entry(member.id, target),
            (CurrentKey(self.id, member.id), member.held.to_record()),
        ]

    def tombstones(self) -> list[Entry]:
        return [
            *((PatternKey(self.id, each), None) for each in self.patterns),
            *super().tombstones(),
        ]

    def resume(self, turn: Turn) -> None:
        super().resume(turn)
        for member in self.members.values():
            self._watch_revocation(turn, member)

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
            self._leave(turn, self.find(request.member_id, request.instance_id), epoch)
            return wire.ConsumerGroupHeartbeatResponse(
                member_id=request.member_id, member_epoch=epoch
            )
        reported = None if request.topic_partitions is None else flatten(request.topic_partitions)
        if epoch == JOIN_EPOCH:
            member_id = request.member_id or uuid_text(self.context.random.randbytes(16))
            self._check_released(member_id, request.instance_id)
            member = self.admit(turn, member_id, request.instance_id)
        else:
            member = self.find(request.member_id, request.instance_id)
            _check_epoch(member.held, epoch, reported)
            check_pattern(request)
        before = member.held.assigned
        profile = updated_profile(member.profile, request, caller)
        resubscribed = profile.subscribed_topic_names != member.profile.subscribed_topic_names
        member = self.update(turn, member, profile, self._resolve(turn, profile, may_describe))
        self.step(turn, member, reported, resubscribed)
        longest = self.settings.consumer_heartbeat_interval_ms
        if (
            member.held.progress != MemberState.STABLE
            and self.context.settings.behaviour.quickens_heartbeats
        ):
            longest = min(longest, _LONGEST_WAITING_HEARTBEAT_MS)
        response = wire.ConsumerGroupHeartbeatResponse(
            member_id=member.id,
            member_epoch=member.held.epoch,
            heartbeat_interval_ms=self.heartbeat_interval_ms(turn.now, longest),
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

    def find(self, member_id: str, instance_id: str | None) -> Consumer:
        if instance_id is None:
            return self.member(member_id)
        member = self.by_instance.get(instance_id)
        if member is None:
            raise unknown_member(self.id, member_id)
        if member.id != member_id:
            raise KafkaError(
                ErrorCode.FENCED_INSTANCE_ID,
                f"Static member {member_id:.500} was fenced by member {member.id:.500}.",
            )
        return member

    def _check_released(self, member_id: str, instance_id: str | None) -> None:
        holder = self.by_instance.get(instance_id or "")
        if holder is None or holder.profile.classic:
            return
        if holder.held.epoch != PAUSE_EPOCH:
            raise KafkaError(
                ErrorCode.UNRELEASED_INSTANCE_ID,
                f"Static member {member_id:.500} cannot join the group because its instance id is"
                f" owned by member {holder.id:.500}.",
            )

    def admit(self, turn: Turn, member_id: str, instance_id: str | None) -> Consumer:
        """The member that a join is about. A new one is not part of the group until `update`."""
        old = self.by_instance.get(instance_id or "")
        if old is not None and old.id != member_id:
            if member_id in self.members:
                raise KafkaError(ErrorCode.FENCED_INSTANCE_ID, "The member id is in use.")
            new = Consumer(member_id, old.profile, replace(old.held, epoch=0, previous_epoch=0))
            entries = self.member_entries(new, self.target(old))
            turn.write([*self.member_tombstones([old.id]), *entries])
            self.forget(old.id)
            self.keep_alive(turn, new)
        if member_id in self.members:
            return self.members[member_id]
        self.check_room(self.context.settings.group_consumer_max_size)
        return Consumer(member_id, Profile(), Holding())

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
            entries.append((ProfileKey(self.id, member.id), profile))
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
        if held is member.held:
            return
        turn.write([(CurrentKey(self.id, member.id), held.to_record())])
        self.changed_at = turn.now
        self._watch_revocation(turn, member)
        if self.state == "Stable":
            self.note_settled(turn.now)

    # Leaving

    def _leave(self, turn: Turn, member: Consumer, epoch: int) -> None:
        if epoch == LEAVE_EPOCH:
            self.remove(turn, [member.id], f"{member.id} left")
            return
        # The static member that replaces it starts at epoch 0, and may commit for all these
        # partitions.
        held = Holding(epoch, member.held.epoch, assigned=dict.fromkeys(member.held.assigned, 0))
        turn.write([(CurrentKey(self.id, member.id), held.to_record())])
        self._watch_revocation(turn, member)

    def _watch_revocation(self, turn: Turn, member: Consumer) -> None:
        if member.held.revoking:
            self.set_deadline(turn, member)
        else:
            self.context.timers.cancel(self.overdue, member.id)

    def set_deadline(self, turn: Turn, member: Consumer) -> None:
        deadline = turn.now + member.profile.rebalance_timeout_ms
        self.context.timers.set(deadline, self.overdue, member.id)

    def overdue(self, turn: Turn, member_id: str) -> None:
        if member_id in self.members:
            self.remove(turn, [member_id], f"{member_id} did not rebalance in time")

    def remove(self, turn: Turn, member_ids: Sequence[str], cause: str) -> None:
        super().remove(turn, member_ids, cause)
        self._drop_unused_patterns(turn)

    def forget(self, member_id: str) -> None:
        super().forget(member_id)
        self.context.timers.cancel(self.overdue, member_id)

    # Offsets

    def check_commit(self, turn: Turn, committer: Committer, commits: Iterable[Commit]) -> None:
        if committer.epoch < 0 and not self.members:
            return
        if committer.is_anonymous and committer.transactional:
            return
        member = self.member(committer.member_id)
        if committer.version < 9 and not committer.transactional and not member.profile.classic:
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
        held = member.held
        if committer.epoch == held.epoch:
            return
        # KIP-1251: an older epoch will do for partitions that the member has held ever since.
        since = {**held.assigned, **held.revoking}
        if committer.epoch > held.epoch or any(
            committer.epoch < since.get((value.topic_id, key.partition), held.epoch)
            for key, value in commits
        ):
            raise _stale(member)

    def check_fetch(self, member_id: str | None, epoch: int) -> None:
        if member_id is not None or epoch >= 0:
            member = self.member(member_id)
            if epoch != member.held.epoch:
                raise _stale(member)

    def check_offset_delete(self) -> None:
        pass

    def is_subscribed_to(self, topic: str) -> bool:
        return topic in self.topics


def _stale(member: Consumer) -> KafkaError:
    classic = member.profile.classic
    return KafkaError(ErrorCode.ILLEGAL_GENERATION if classic else ErrorCode.STALE_MEMBER_EPOCH)


def _check_epoch(held: Holding, epoch: int, reported: Partitions | None) -> None:
    if epoch == held.epoch:
        return
    # The response that raised its epoch may have been lost.
    missed_response = epoch == held.previous_epoch < held.epoch
    if missed_response and reported is not None and reported.issubset(held.assigned):
        return
    raise KafkaError(
        ErrorCode.FENCED_MEMBER_EPOCH,
        f"The member's epoch is {epoch}, and the coordinator knows it as {held.epoch}."
        " It must give up its partitions and join again.",
    )
