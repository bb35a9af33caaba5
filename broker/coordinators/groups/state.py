"""The state machine of one partition of `__consumer_offsets`: its groups and their offsets."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from ...host.events import log_event
from ...metadata.image import Topic
from ..machine import Machine, Parked, TransactionOwner, Turn
from ..record_format import RecordFormat
from ..sweep import Sweep
from .assigned.group import JOIN_EPOCH
from .classic.group import ClassicGroup
from .consumer.migration import MixedGroup, upgrade
from .group import Commit, Committer, Context, Group, Metadata, Requester, group_not_found
from .offsets import Offsets
from .partitions import IdPartition
from .records import (
    DELETED_TOPIC,
    OFFSET_COMMIT,
    DeletedTopicKey,
    DeletedTopicValue,
    OffsetCommitKey,
    OffsetCommitValue,
)
from .share.group import ShareGroup
from .streams.group import StreamsGroup

G = TypeVar("G", bound=Group)

KINDS: tuple[type[Group], ...] = (ClassicGroup, MixedGroup, ShareGroup, StreamsGroup)

FORMAT = RecordFormat(
    [OFFSET_COMMIT, DELETED_TOPIC, *(each for kind in KINDS for each in kind.record_types)]
)
_log = logging.getLogger(__name__)

_KIND_OF_KEY = {each.key: kind for kind in KINDS for each in kind.record_types}

# Bad UTF-8 grows when it is read, and the id has to fit the key of a record.
_MAX_ID_BYTES = 2**15 - 1

# Each offset that was asked for, or the reason that it cannot be told. None: there is none.
Fetched = dict[OffsetCommitKey, OffsetCommitValue | ErrorCode | None]

# What a sweep looks at: an offset, or by its id a group.
_Swept = OffsetCommitKey | str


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
        self._orphans = Sweep(self.timers, self._sweep_orphans)
        self._deleted_topics: dict[DeletedTopicKey, None] = {}
        self._expiry = Sweep(self.timers, self._delete_expired)
        self._expiry_is_late = False

    def apply(self, key: Any, value: Any, producer_id: int) -> None:
        if type(key) is OffsetCommitKey:
            self.offsets.apply(key, value, producer_id)
            return
        if type(key) is DeletedTopicKey:
            if value is None:
                self._deleted_topics.pop(key, None)
            else:
                self._deleted_topics[key] = None
                self.offsets.detach(key.topic)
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
        if self.groups or self._deleted_topics:
            self._orphans.add(turn, self._everything())

    def discard(self) -> None:
        super().discard()
        self.groups.clear()
        del self._orphans, self._expiry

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
        log_event(_log, "group_deleted", "Deleted group %(group)r", group=group_id)

    def shared_partitions(self, turn: Turn, group_id: str) -> list[IdPartition]:
        """Those for which share coordinators may hold state of the group."""
        group = self.groups.get(group_id)
        return sorted(group.stateful) if isinstance(group, ShareGroup) else []

    # Membership

    def join(
        self, turn: Turn, request: JoinGroupRequest, caller: Requester
    ) -> JoinGroupResponse | Parked[JoinGroupResponse]:
        group = self.groups.get(request.group_id)
        if isinstance(group, MixedGroup):
            group.make_way(turn, request)
            group = self.groups[request.group_id]  # A classic group may have taken its place.
        if group is None or (isinstance(group, MixedGroup | StreamsGroup) and group.is_empty):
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
        caller: Requester,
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
        producer: TransactionOwner | None = None,
        retention_ms: int = -1,
    ) -> None:
        """With a producer, the offsets take effect when its transaction commits."""
        group = self.groups.get(group_id)
        if group is None:
            is_loose = self.context.settings.behaviour.checks_members_loosely
            if committer.epoch >= 0 and not (is_loose and committer.transactional):
                raise group_not_found(group_id)
            group = self.create(turn, ClassicGroup, group_id)
        group.check_commit(turn, committer, commits)
        if self._orphans.is_running:  # Or an offset that the sweep has yet to reach would live on.
            self._delete_orphans(turn, [key for key, _ in commits])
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
        is_in_transaction = bool(self.offsets.pending.get(group_id))
        turn.write([(key, None) for key in self.offsets.keys(group_id) if key in doomed])
        if not is_in_transaction:
            self._drop_if_idle(turn, group)
        return in_use

    def _drop_if_idle(self, turn: Turn, group: Group) -> None:
        if self.context.settings.behaviour.drops_idle_groups_at_once:
            self._drop_if_unused(turn, group)

    def _drop_if_unused(self, turn: Turn, group: Group) -> None:
        if group.is_disposable and not self.offsets.has_any(group.id):
            turn.write(group.tombstones())

    # Expiry

    def _is_orphan(self, key: OffsetCommitKey, value: OffsetCommitValue) -> bool:
        """Whether the offset's topic is gone, even if another has taken its name."""
        topic = self.context.metadata.image.topics.get(key.topic)
        if topic is not None and value.topic_id == NO_UUID:
            return self.offsets.is_detached(key)
        return topic is None or value.topic_id != topic.id

    @property
    def is_sweeping(self) -> bool:
        return self._orphans.is_running or self._expiry.is_running or self._expiry_is_late

    def _everything(self) -> Iterator[_Swept]:
        for group_id in list(self.groups):
            yield from (*self.offsets.of(group_id), *self.offsets.pending.get(group_id, ()))
            yield group_id

    def _groups_among(self, items: list[_Swept]) -> Iterator[Group]:
        ids = (item for item in items if isinstance(item, str))
        return filter(None, map(self.groups.get, ids))

    def topics_were_deleted(self, turn: Turn, topics: Sequence[Topic]) -> None:
        # Offsets with no topic id need a record, or after a failover during the sweep they could
        # be taken for those of a new topic with the same name.
        lacking_id = [topic.name for topic in topics if topic.name in self.offsets.lacking_id]
        for topic in topics:
            if self.offsets.has_topic(topic.name):
                self._orphans.add(turn, self.offsets.detach(topic.name))
            if group_ids := self.context.sharing.get(topic.id):
                self._orphans.add(turn, list(group_ids))
        if self.groups and self.context.settings.behaviour.drops_idle_groups_at_once:
            self._orphans.add(turn, list(self.groups))
        turn.write([(DeletedTopicKey(name), DeletedTopicValue()) for name in lacking_id])

    def _sweep_orphans(self, turn: Turn, items: list[_Swept]) -> None:
        self._delete_orphans(turn, items)
        if self._orphans.is_ending:
            turn.write([(key, None) for key in self._deleted_topics])

    def _delete_orphans(self, turn: Turn, items: list[_Swept]) -> None:
        turn.write(
            [
                (key, None)
                for key in items
                if isinstance(key, OffsetCommitKey)
                and (self.offsets.is_pending(key) or key in self.offsets.of(key.group_id))
                and all(self._is_orphan(key, value) for value in self.offsets.values(key))
            ]
        )
        for group in self._groups_among(items):
            group.forget_deleted_topics(turn)
            self._drop_if_idle(turn, group)

    def _schedule_expiry(self, turn: Turn) -> None:
        interval = self.context.settings.offsets_retention_check_interval_ms
        self.timers.set(turn.now + interval, self._expire_offsets)

    def _expire_offsets(self, turn: Turn) -> None:
        # If the last sweep is still running, start another when it ends: offsets that it has passed
        # may have expired since.
        self._expiry_is_late = self._expiry.is_running
        if self._expiry_is_late:
            self.timers.set(turn.now + 1, self._expire_offsets)
            return
        self._expiry.add(turn, self._everything())
        self._schedule_expiry(turn)

    def _delete_expired(self, turn: Turn, items: list[_Swept]) -> None:
        keys = (item for item in items if isinstance(item, OffsetCommitKey))
        expired = [key for key in keys if self._has_expired(turn.now, key)]
        turn.write([(key, None) for key in expired])
        for group_id, count in Counter(key.group_id for key in expired).items():
            _log.warning("%d unused offset(s) of the group %r have expired.", count, group_id)
        for group in self._groups_among(items):
            self._drop_if_unused(turn, group)

    def _has_expired(self, now: int, key: OffsetCommitKey) -> bool:
        group, value = self.groups.get(key.group_id), self.offsets.of(key.group_id).get(key)
        if group is None or value is None or self.offsets.is_pending(key):
            return False
        since = group.retained_since(value)
        if since is None:
            return False
        retention_ms = self.context.settings.offsets_retention_minutes * 60_000
        end = since + retention_ms if value.expire_timestamp == -1 else value.expire_timestamp
        return now >= end and not group.is_subscribed_to(key.topic)
