"""What every kind of group has in common. All kinds share one namespace of group ids."""

import logging
from collections.abc import Iterable
from random import Random
from typing import Any, ClassVar, Protocol

from msgspec import Struct

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.heartbeat import HeartbeatRequest
from ....protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from ....protocol.messages.leave_group import MemberIdentity
from ....protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from ...config import Settings
from ...host.events import log_event
from ...metadata.image import Image
from ..machine import Parked, Timers, Turn
from ..record_format import Entry, RecordType
from .records import OffsetCommitKey, OffsetCommitValue

CONSUMER_PROTOCOL = "consumer"

_log = logging.getLogger(__name__)

_HISTORY_LENGTH = 20
_CAUSE_LENGTH = 400

Commit = tuple[OffsetCommitKey, OffsetCommitValue]


class Requester(Protocol):
    """Who sent a request, and in which version."""

    @property
    def version(self) -> int: ...

    @property
    def client_id(self) -> str: ...

    @property
    def client_host(self) -> str: ...


class Metadata(Protocol):
    @property
    def image(self) -> Image: ...


class Context(Struct):
    """What the groups of one shard share."""

    settings: Settings
    metadata: Metadata
    random: Random
    timers: Timers
    groups: dict[str, "Group"]
    #: By topic id, the share groups that may have stored state for it.
    sharing: dict[bytes, dict[str, None]] = {}


class Committer(Struct):
    """Whom an offset commit claims to come from. `epoch` is a classic member's generation."""

    member_id: str
    instance_id: str | None
    epoch: int
    version: int
    transactional: bool

    @property
    def is_anonymous(self) -> bool:
        return self.epoch < 0 and not self.member_id and self.instance_id is None


class Rebalance(Struct):
    """One entry of a group's history. `epoch` is the generation or group epoch that it led to."""

    epoch: int
    cause: str
    started: int
    finished: int | None = None


def host_of(caller: Requester) -> str:
    """As Java prints an address, which is what Kafka's tools show."""
    return f"/{caller.client_host}"


def named(group_id: str) -> str:
    """The empty group id may keep offsets, and nothing more."""
    if not group_id:
        raise KafkaError(ErrorCode.INVALID_GROUP_ID)
    return group_id


def unknown_member(group_id: str, member_id: str | None) -> KafkaError:
    return KafkaError(
        ErrorCode.UNKNOWN_MEMBER_ID,
        f"Member {member_id!s:.500} is not a member of group {group_id:.500}.",
    )


def group_not_found(group_id: str) -> KafkaError:
    return KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id:.500} not found.")


class Group:
    """A group. The defaults are those of a kind with no classic members and no offsets."""

    # As ListGroups spells it.
    type: ClassVar[str]
    # The records that `apply` takes. Deleting the first kind deletes the group.
    record_types: ClassVar[tuple[RecordType, ...]]

    protocol_type: str

    def __init__(self, id: str, context: Context) -> None:
        self.id = id
        self.context = context
        # Recent rebalances, oldest first. Not stored: a new coordinator starts afresh.
        self.history: list[Rebalance] = []

    @property
    def state(self) -> str:
        raise NotImplementedError

    @property
    def is_empty(self) -> bool:
        raise NotImplementedError

    def apply(self, key: Any, value: Any) -> None:
        raise NotImplementedError

    def resume(self, turn: Turn) -> None:
        """Build the soft state, after a load."""
        raise NotImplementedError

    def tombstones(self) -> list[Entry]:
        """The records that delete the group, offsets aside."""
        raise NotImplementedError

    @property
    def is_disposable(self) -> bool:
        """Whether the group may be deleted unasked, once it has no offsets."""
        return self.is_empty

    def forget_deleted_topics(self, turn: Turn) -> None:
        """Drop what the group holds about them, offsets aside."""

    # Offsets

    def check_commit(self, turn: Turn, committer: Committer, commits: Iterable[Commit]) -> None:
        raise group_not_found(self.id)

    def check_fetch(self, member_id: str | None, epoch: int) -> None:
        """Refuse an OffsetFetch from a member that is out of date."""

    def check_offset_delete(self) -> None:
        raise group_not_found(self.id)

    def is_subscribed_to(self, topic: str) -> bool:
        """Whether the topic's offsets are in use, and so can neither expire nor be deleted."""
        return False

    def retained_since(self, offset: OffsetCommitValue) -> int | None:
        """When the retention of an offset that is not in use began; None if it has not."""
        return offset.commit_timestamp

    # The classic protocol

    def join(
        self, turn: Turn, request: JoinGroupRequest, caller: Requester
    ) -> JoinGroupResponse | Parked[JoinGroupResponse]:
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)

    def sync(
        self, turn: Turn, request: SyncGroupRequest
    ) -> SyncGroupResponse | Parked[SyncGroupResponse]:
        raise unknown_member(self.id, request.member_id)

    def classic_heartbeat(self, turn: Turn, request: HeartbeatRequest) -> ErrorCode:
        raise unknown_member(self.id, request.member_id)

    def leave(self, turn: Turn, leavers: list[MemberIdentity]) -> list[ErrorCode]:
        return [ErrorCode.UNKNOWN_MEMBER_ID] * len(leavers)

    # History

    def note_rebalance(self, now: int, epoch: int, cause: str) -> None:
        self.history.append(Rebalance(epoch, cause[:_CAUSE_LENGTH], now))
        del self.history[:-_HISTORY_LENGTH]
        sentence = "Group %(group)r is rebalancing to epoch %(epoch)d: %(cause)r"
        cause = self.history[-1].cause
        log_event(_log, "group_rebalancing", sentence, group=self.id, epoch=epoch, cause=cause)

    def note_settled(self, now: int) -> None:
        if self.history and self.history[-1].finished is None:
            state = "empty" if self.is_empty else "stable"
            log_event(_log, f"group_{state}", f"Group %(group)r is {state}", group=self.id)
        for rebalance in reversed(self.history):
            if rebalance.finished is not None:
                break
            rebalance.finished = now
