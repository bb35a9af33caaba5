"""The life of a classic group: its states, the timers that move it on, and what is stored.

    Empty -> PreparingRebalance    a member joins
    PreparingRebalance -> CompletingRebalance    all have joined, or the time is up
    PreparingRebalance -> Empty    none is left
    CompletingRebalance -> Stable    the leader's assignment is stored
    CompletingRebalance, Stable -> PreparingRebalance    a member joins, leaves or changes

Only Empty and Stable are logged. A rebalance in progress is soft state: a new coordinator starts
from the last stored generation, and the members join again.
"""

from collections.abc import Mapping

from .....protocol.errors import ErrorCode, MalformedMessage
from .....protocol.messages.consumer_protocol import read_subscription
from .....protocol.messages.join_group import JoinGroupResponse, JoinGroupResponseMember
from .....protocol.messages.sync_group import SyncGroupResponse
from ...machine import Parked, Turn
from ...record_format import Entry
from ..group import CONSUMER_PROTOCOL, Context, Group
from ..records import GROUP_METADATA, GroupMetadataKey, GroupMetadataValue, MemberMetadata
from .joining import join_refusal
from .roster import ClassicMember, Roster

EMPTY = "Empty"
PREPARING = "PreparingRebalance"
COMPLETING = "CompletingRebalance"
STABLE = "Stable"

_NO_TOPICS: frozenset[str] = frozenset()


class Generations(Group):
    """All of a classic group but the requests, which `ClassicGroup` answers."""

    type = "classic"
    record_types = (GROUP_METADATA,)

    def __init__(self, id: str, context: Context) -> None:
        super().__init__(id, context)
        self.stored: GroupMetadataValue | None = None  # Only this is stored.
        self.protocol_type = ""  # Stays empty in a group that only keeps offsets.
        self.protocol: str | None = None
        self.generation = 0
        self.leader: str | None = None
        self.members = Roster()
        self._state = EMPTY
        self._since: int | None = None
        self._topics: frozenset[str] | None = _NO_TOPICS  # None: cannot tell.
        self._promised: set[str] = set()  # Ids handed out, whose owners have yet to join.
        self._joins: dict[str, Parked[JoinGroupResponse]] = {}
        self._syncs: dict[str, Parked[SyncGroupResponse]] = {}
        self._unsynced: dict[str, None] = {}
        self._gather_until: int | None = None  # Set during the delay of a first rebalance.
        self._timers = context.timers

    @property
    def state(self) -> str:
        return self._state

    @property
    def is_empty(self) -> bool:
        return self._state == EMPTY

    @property
    def is_disposable(self) -> bool:
        return self.is_empty and not self._promised

    # Durable state

    def apply(self, key: GroupMetadataKey, value: GroupMetadataValue | None) -> None:
        self.stored = value

    def tombstones(self) -> list[Entry]:
        return [(GroupMetadataKey(self.id), None)]

    def resume(self, turn: Turn) -> None:
        if (stored := self.stored) is None:
            return
        self.protocol_type, self.protocol = stored.protocol_type, stored.protocol
        self.generation, self.leader = stored.generation, stored.leader
        for saved in stored.members:
            member = ClassicMember(
                id=saved.member_id,
                instance_id=saved.group_instance_id,
                client_id=saved.client_id,
                client_host=saved.client_host,
                rebalance_timeout_ms=saved.rebalance_timeout,
                session_timeout_ms=saved.session_timeout,
                protocols={stored.protocol or "": saved.subscription},
                assignment=saved.assignment,
            )
            self.members.add(member)
            self._keep_alive(turn, member)
        self._state = STABLE if self.members else EMPTY
        if stored.current_state_timestamp >= 0:
            self._since = stored.current_state_timestamp
        self._topics = self._subscribed_topics()

    def _store(self, turn: Turn, assignments: Mapping[str, bytes]) -> None:
        """Members that `assignments` does not name keep what they have."""
        value = GroupMetadataValue(
            protocol_type=self.protocol_type,
            generation=self.generation,
            protocol=self.protocol,
            leader=self.leader,
            current_state_timestamp=turn.now,
            members=[
                MemberMetadata(
                    member_id=member.id,
                    group_instance_id=member.instance_id,
                    client_id=member.client_id,
                    client_host=member.client_host,
                    rebalance_timeout=member.rebalance_timeout_ms,
                    session_timeout=member.session_timeout_ms,
                    subscription=member.protocols[self.protocol or ""],
                    assignment=assignments.get(member.id, member.assignment),
                )
                for member in self.members.by_id.values()
            ],
        )
        turn.write([(GroupMetadataKey(self.id), value)])

    # Rebalancing

    def rebalance(self, turn: Turn, cause: str) -> None:
        """Start a rebalance unless one is open, and end its join phase if nobody is missing."""
        if self._state != PREPARING:
            first = self.is_empty
            # The assignments that members hold are two generations old.
            if self._state == COMPLETING:
                for member in self.members.by_id.values():
                    member.assignment = b""
            self._state, self._since = PREPARING, turn.now
            self.note_rebalance(turn.now, self.generation + 1, cause)
            for member_id in list(self._syncs):
                self._refuse_sync(member_id, ErrorCode.REBALANCE_IN_PROGRESS)
                self._keep_alive(turn, self.members.by_id[member_id])
            self._unsynced.clear()
            self._timers.cancel(self._drop_unsynced)
            deadline = turn.now + self._rebalance_timeout()
            if first:
                self._gather_until = deadline - self._timers.skew
                self._gather(turn)
            else:
                self._timers.set(deadline, self._end_join_phase)
        if self._gather_until is not None:
            complete = self.context.settings.group_initial_rebalance_delay_ms == 0
        else:
            complete = len(self._joins) == len(self.members) and not self._promised
        if complete:
            self._end_join_phase(turn)

    def _gather(self, turn: Turn) -> None:
        """KIP-134: a first rebalance waits until members stop arriving."""
        assert self._gather_until is not None
        quiet = turn.now + self.context.settings.group_initial_rebalance_delay_ms
        self._timers.set(min(quiet, self._gather_until + self._timers.skew), self._end_join_phase)

    def _rebalance_timeout(self) -> int:
        return max((each.rebalance_timeout_ms for each in self.members.by_id.values()), default=0)

    def _end_join_phase(self, turn: Turn) -> None:
        if self._state != PREPARING:
            return
        self._gather_until = None
        self._timers.cancel(self._end_join_phase)
        for member in list(self.members.by_id.values()):
            if member.id not in self._joins and member.instance_id is None:
                self._remove(member, ErrorCode.UNKNOWN_MEMBER_ID)
        if not self.members:
            self._become_empty(turn)
        elif self._joins:
            self._start_generation(turn)
        else:  # Only absent static members are left. They return, or their sessions end.
            self._timers.set(turn.now + max(self._rebalance_timeout(), 1), self._end_join_phase)

    def _become_empty(self, turn: Turn) -> None:
        self._state, self._since = EMPTY, turn.now
        self.generation += 1
        self.protocol = self.leader = None
        self._topics = _NO_TOPICS
        # An empty group may stay for days. Use new tables, since an emptied one keeps its memory.
        self.members, self._joins, self._syncs, self._unsynced = Roster(), {}, {}, {}
        self.note_settled(turn.now)
        # Should the write be refused, the timer tries it again.
        self._timers.set(turn.now, self._store_empty)
        self._store_empty(turn)

    def _store_empty(self, turn: Turn) -> None:
        if self.is_empty and self.context.groups.get(self.id) is self:
            self._store(turn, {})
        self._timers.cancel(self._store_empty)

    def _start_generation(self, turn: Turn) -> None:
        self._state, self._since = COMPLETING, turn.now
        self.generation += 1
        self.protocol = self.members.choose_protocol()
        self._topics = self._subscribed_topics()
        if self.leader not in self._joins:
            self.leader = next(iter(self._joins))
        for member in self.members.by_id.values():
            if parked := self._joins.pop(member.id, None):
                parked.release(self._joined(member))
                self._keep_alive(turn, member)
            member.is_new = False
        self._unsynced = dict.fromkeys(self.members.by_id)
        self._timers.set(turn.now + self._rebalance_timeout(), self._drop_unsynced)

    def _joined(self, member: ClassicMember) -> JoinGroupResponse:
        members = self.members.by_id.values() if member.id == self.leader else ()
        return JoinGroupResponse(
            generation_id=self.generation,
            protocol_type=self.protocol_type,
            protocol_name=self.protocol,
            leader=self.leader or "",
            member_id=member.id,
            members=[
                JoinGroupResponseMember(
                    member_id=each.id,
                    group_instance_id=each.instance_id,
                    metadata=each.protocols[self.protocol or ""],
                )
                for each in members
            ],
        )

    def _subscribed_topics(self) -> frozenset[str] | None:
        if self.protocol_type != CONSUMER_PROTOCOL:
            return _NO_TOPICS
        try:
            return frozenset(
                topic
                for member in self.members.by_id.values()
                for topic in read_subscription(member.protocols[self.protocol or ""]).topics
            )
        except MalformedMessage:
            return None

    # Members that go

    def _drop_unsynced(self, turn: Turn) -> None:
        late = list(self._unsynced)
        for member_id in late:
            self._remove(self.members.by_id[member_id], ErrorCode.UNKNOWN_MEMBER_ID)
        if late:
            self.rebalance(turn, f"{', '.join(late)} did not ask for an assignment in time")

    def _keep_alive(self, turn: Turn, member: ClassicMember) -> None:
        self._timers.set(turn.now + member.session_timeout_ms, self._time_out, member.id)

    def _time_out(self, turn: Turn, member_id: str) -> None:
        if member := self.members.by_id.get(member_id):
            # A member cannot heartbeat while its request is parked.
            if not member.is_new and (member_id in self._joins or member_id in self._syncs):
                return
            self._remove(member, ErrorCode.UNKNOWN_MEMBER_ID)
        else:
            self._promised.discard(member_id)
        if member or self._state == PREPARING:
            self.rebalance(turn, f"the session of {member_id} timed out")

    def _remove(self, member: ClassicMember, code: ErrorCode) -> None:
        self._refuse_join(member.id, code)
        self._refuse_sync(member.id, code)
        self._unsynced.pop(member.id, None)
        self._timers.cancel(self._time_out, member.id)
        self.members.remove(member)

    def _refuse_join(self, member_id: str, code: ErrorCode) -> None:
        if parked := self._joins.pop(member_id, None):
            parked.release(join_refusal(code, member_id))

    def _refuse_sync(self, member_id: str, code: ErrorCode) -> None:
        if parked := self._syncs.pop(member_id, None):
            parked.release(SyncGroupResponse(error_code=code))

    def dissolve(self) -> None:
        """Send waiting members back to join the group that has taken this one's place."""
        self._state = EMPTY
        for member in list(self.members.by_id.values()):
            self._remove(member, ErrorCode.REBALANCE_IN_PROGRESS)
