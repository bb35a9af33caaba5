"""The state machine of one partition of `__consumer_offsets`: its groups and their offsets."""

from collections.abc import Callable, Iterable, Sequence
from random import Random
from typing import Any, TypeVar

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from ....protocol.messages.heartbeat import HeartbeatRequest
from ....protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from ....protocol.messages.leave_group import MemberIdentity
from ....protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from ....protocol.types import NO_UUID
from ...config import Settings
from ..machine import Machine, Parked, Producer, Turn
from ..record_format import RecordFormat
from .assigned.group import JOIN_EPOCH
from .classic.group import ClassicGroup
from .consumer.migration import MixedGroup, upgrade
from .group import Caller, Commit, Committer, Context, Group, Metadata, group_not_found
from .offsets import Offsets
from .partitions import IdPartition
from .records import OFFSET_COMMIT, OffsetCommitKey, OffsetCommitValue
from .share.group import ShareGroup

G = TypeVar("G", bound=Group)

KINDS: tuple[type[Group], ...] = (ClassicGroup, MixedGroup, ShareGroup)

FORMAT = RecordFormat([OFFSET_COMMIT, *(each for kind in KINDS for each in kind.record_types)])
_KIND_OF_KEY = {each.key: kind for kind in KINDS for each in kind.record_types}

# Bad UTF-8 grows when it is read, and the id has to fit the key of a record.
_MAX_ID_BYTES = 2**15 - 1

# Each offset that was asked for, or the reason that it cannot be told. None: there is none.
Fetched = dict[OffsetCommitKey, OffsetCommitValue | ErrorCode | None]


class Groups(Machine):
    """`census` counts the groups of the whole broker."""

    format = FORMAT

    def __init__(
        self, settings: Settings, metadata: Metadata, random: Random, census: Callable[[], int]
    ) -> None:
        super().__init__()
        self.groups: dict[str, Group] = {}
        self.offsets = Offsets()
        self.context = Context(settings, metadata, random, self.timers, self.groups)
        self._census = census

    def apply(self, key: Any, value: Any, producer_id: int) -> None:
        if type(key) is OffsetCommitKey:
            self.offsets.apply(key, value, producer_id)
            return
        kind, group_id = _KIND_OF_KEY[type(key)], key.group_id
        group = self.groups.get(group_id)
        if not isinstance(group, kind):
            if value is None:
                return
            group = self.groups[group_id] = kind(group_id, self.context)
        group.apply(key, value)
        if value is None and type(key) is kind.record_types[0].key:
            del self.groups[group_id]

    def end_transaction(self, producer_id: int, commit: bool) -> None:
        self.offsets.end_transaction(producer_id, commit)

    def resume(self, turn: Turn) -> None:
        # A group that never had a member leaves no record but its offsets.
        for group_id in (*self.offsets.committed, *self.offsets.pending):
            if group_id not in self.groups:
                self.groups[group_id] = ClassicGroup(group_id, self.context)
        for group in self.groups.values():
            group.resume(turn)
        self._schedule_expiry(turn)
        self.topics_were_deleted(turn)

    # The namespace

    def get(self, group_id: str) -> Group:
        if group_id not in self.groups:
            raise group_not_found(group_id)
        return self.groups[group_id]

    def get_as(self, kind: type[G], group_id: str) -> G:
        group = self.get(group_id)
        if not isinstance(group, kind):
            raise KafkaError(
                ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id:.500} is not a {kind.type} group."
            )
        return group

    def create(self, turn: Turn, kind: type[G], group_id: str) -> G:
        """A new group, which is logged once it has something to keep.

        It takes the place, and the offsets, of any group of that id.
        """
        if len(group_id.encode()) > _MAX_ID_BYTES:
            raise KafkaError(ErrorCode.INVALID_GROUP_ID)
        limit = self.context.settings.max_groups
        if group_id in self.groups:
            turn.write(self.groups[group_id].tombstones())
        elif self._census() >= limit:
            raise KafkaError(
                ErrorCode.GROUP_MAX_SIZE_REACHED,
                f"This broker coordinates {limit} groups, the most that max.groups allows.",
            )
        group = self.groups[group_id] = kind(group_id, self.context)
        return group

    def delete(self, turn: Turn, group_id: str) -> None:
        group = self.get(group_id)
        if not group.is_empty or self.shared_partitions(turn, group_id):
            raise KafkaError(ErrorCode.NON_EMPTY_GROUP)
        turn.write([*((key, None) for key in self.offsets.keys(group_id)), *group.tombstones()])

    def shared_partitions(self, turn: Turn, group_id: str) -> list[IdPartition]:
        """Those for which share coordinators may hold state of the group."""
        group = self.groups.get(group_id)
        return sorted(group.stateful) if isinstance(group, ShareGroup) else []

    # Membership

    def join(
        self, turn: Turn, request: JoinGroupRequest, caller: Caller
    ) -> JoinGroupResponse | Parked[JoinGroupResponse]:
        group = self.groups.get(request.group_id)
        if isinstance(group, MixedGroup):
            group.make_way(turn, request)
            group = self.groups[request.group_id]  # A classic group may have taken its place.
        if group is None or (isinstance(group, MixedGroup) and group.is_empty):
            if request.member_id:
                raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
            group = self.create(turn, ClassicGroup, request.group_id)
        return group.join(turn, request, caller)

    def _of_member(self, group_id: str) -> Group:
        if group_id not in self.groups:
            raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
        return self.groups[group_id]

    def sync(
        self, turn: Turn, request: SyncGroupRequest
    ) -> SyncGroupResponse | Parked[SyncGroupResponse]:
        return self._of_member(request.group_id).sync(turn, request)

    def classic_heartbeat(self, turn: Turn, request: HeartbeatRequest) -> ErrorCode:
        return self._of_member(request.group_id).classic_heartbeat(turn, request)

    def leave(self, turn: Turn, group_id: str, leavers: list[MemberIdentity]) -> list[ErrorCode]:
        if group_id not in self.groups:
            return [ErrorCode.UNKNOWN_MEMBER_ID] * len(leavers)
        return self.groups[group_id].leave(turn, leavers)

    def consumer_heartbeat(
        self,
        turn: Turn,
        request: ConsumerGroupHeartbeatRequest,
        caller: Caller,
        may_describe: Callable[[str], bool],
    ) -> ConsumerGroupHeartbeatResponse:
        if request.member_epoch == JOIN_EPOCH:
            old = self.groups.get(request.group_id)
            if old is None or (isinstance(old, ClassicGroup) and old.is_empty):
                self.create(turn, MixedGroup, request.group_id)
            elif isinstance(old, ClassicGroup):
                upgrade(turn, old)
        group = self.get_as(MixedGroup, request.group_id)
        return group.heartbeat(turn, request, caller, may_describe)

    # Offsets

    def commit(
        self,
        turn: Turn,
        group_id: str,
        committer: Committer,
        commits: Sequence[Commit],
        producer: Producer | None = None,
        retention_ms: int = -1,
    ) -> None:
        """With a producer, the offsets take effect when its transaction commits."""
        group = self.groups.get(group_id)
        if group is None:
            if committer.epoch >= 0:
                raise group_not_found(group_id)
            group = self.create(turn, ClassicGroup, group_id)
        group.check_commit(turn, committer, commits)
        for _, value in commits:
            value.commit_timestamp = turn.now
            if retention_ms != -1:  # The record version that can say so has no topic id.
                value.expire_timestamp = min(max(turn.now + retention_ms, 0), 2**63 - 1)
                value.topic_id = NO_UUID
        turn.write(commits, producer)

    def fetch(
        self,
        turn: Turn,
        group_id: str,
        keys: Iterable[OffsetCommitKey] | None,
        require_stable: bool = False,
        member_id: str | None = None,
        epoch: int = -1,
    ) -> Fetched:
        """The offsets of those partitions, or with None all that the group has."""
        if group := self.groups.get(group_id):
            group.check_fetch(member_id, epoch)
        offsets = self.offsets.of(group_id)
        fetched: Fetched = {}
        for key in offsets if keys is None else keys:
            value = offsets.get(key)
            if require_stable and self.offsets.is_pending(key):
                fetched[key] = ErrorCode.UNSTABLE_OFFSET_COMMIT
            elif value is not None and not self._is_orphan(key, value):
                fetched[key] = value
            elif keys is not None:
                fetched[key] = None
        return fetched

    def delete_offsets(
        self, turn: Turn, group_id: str, keys: Sequence[OffsetCommitKey]
    ) -> set[str]:
        """Returns the topics that were spared, since the group is subscribed to them."""
        group = self.get(group_id)
        group.check_offset_delete()
        in_use = set(filter(group.is_subscribed_to, {key.topic for key in keys}))
        doomed = {key for key in keys if key.topic not in in_use}
        turn.write([(key, None) for key in self.offsets.keys(group_id) if key in doomed])
        self._drop_if_idle(turn, group)
        return in_use

    def _drop_if_idle(self, turn: Turn, group: Group) -> None:
        drops = self.context.settings.behaviour.drops_idle_groups_at_once
        if drops and group.is_disposable and not self.offsets.keys(group.id):
            turn.write(group.tombstones())

    # Expiry

    def _is_orphan(self, key: OffsetCommitKey, value: OffsetCommitValue) -> bool:
        """Whether the offset's topic is gone, even if another has taken its name."""
        topic = self.context.metadata.image.topics.get(key.topic)
        return topic is None or value.topic_id not in (topic.id, NO_UUID)

    def topics_were_deleted(self, turn: Turn) -> None:
        if self.groups:
            self.timers.set(turn.now, self._delete_orphans)

    def _delete_orphans(self, turn: Turn) -> None:
        for group_id, group in list(self.groups.items()):
            turn.write(
                [
                    (key, None)
                    for key in self.offsets.keys(group_id)
                    if all(self._is_orphan(key, value) for value in self.offsets.values(key))
                ]
            )
            group.forget_deleted_topics(turn)
            self._drop_if_idle(turn, group)

    def _schedule_expiry(self, turn: Turn) -> None:
        interval = self.context.settings.offsets_retention_check_interval_ms
        self.timers.set(turn.now + interval, self._expire_offsets)

    def _expire_offsets(self, turn: Turn) -> None:
        for group in list(self.groups.values()):
            turn.write([(key, None) for key in self._expired(turn.now, group)])
            if group.is_disposable and not self.offsets.keys(group.id):
                turn.write(group.tombstones())
        self._schedule_expiry(turn)

    def _expired(self, now: int, group: Group) -> Iterable[OffsetCommitKey]:
        retention_ms = self.context.settings.offsets_retention_minutes * 60_000
        for key, value in self.offsets.of(group.id).items():
            since = group.retained_since(value)
            if since is None or self.offsets.is_pending(key):
                continue
            end = since + retention_ms if value.expire_timestamp == -1 else value.expire_timestamp
            if now >= end and not group.is_subscribed_to(key.topic):
                yield key
