"""The classic protocol: all members join, one of them assigns, and all learn the result."""

from collections.abc import Iterable, Mapping

from .....protocol.errors import ErrorCode, KafkaError
from .....protocol.messages.heartbeat import HeartbeatRequest
from .....protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from .....protocol.messages.leave_group import MemberIdentity
from .....protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from ...machine import Parked, Turn
from ..group import CONSUMER_PROTOCOL, Commit, Committer, Requester
from ..records import OffsetCommitValue
from .generations import COMPLETING, PREPARING, STABLE, Generations
from .joining import (
    join_refusal,
    needs_member_id,
    new_member,
    new_member_id,
    offered_protocols,
    rebalance_timeout,
    with_reason,
)
from .roster import ClassicMember

# A newcomer's client may give up and join under another id, so its place is not held for ever.
_NEW_MEMBER_TIMEOUT_MS = 5 * 60_000


class ClassicGroup(Generations):
    # Joining

    def join(
        self, turn: Turn, request: JoinGroupRequest, caller: Requester
    ) -> JoinGroupResponse | Parked[JoinGroupResponse]:
        protocols = offered_protocols(request)
        self._check_room(request)
        if not self._accepts(request.protocol_type, protocols):
            raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        instance_id = request.group_instance_id
        if request.member_id and (request.member_id not in self._promised or instance_id):
            return self._rejoin(turn, request, protocols)
        member_id = request.member_id or new_member_id(self.context, request, caller)
        if needs_member_id(request, caller):
            self._promised.add(member_id)
            self._timers.set(turn.now + request.session_timeout_ms, self._time_out, member_id)
            return join_refusal(ErrorCode.MEMBER_ID_REQUIRED, member_id)
        member = new_member(member_id, request, caller)
        if instance_id is not None and instance_id in self.members.by_instance:
            return self._replace(turn, self.members.by_instance[instance_id], member, caller)
        self._promised.discard(member_id)
        self.protocol_type = request.protocol_type
        self.leader = self.leader or member_id
        member.is_new = True
        self.members.add(member)
        self._timers.set(turn.now + _NEW_MEMBER_TIMEOUT_MS, self._time_out, member_id)
        if self._gather_until is not None:
            self._gather(turn)
        return self._await_join(turn, member, with_reason(f"{member_id} joined", request.reason))

    def _check_room(self, request: JoinGroupRequest) -> None:
        known = request.member_id in self.members.by_id or request.member_id in self._promised
        if known or request.group_instance_id in self.members.by_instance:
            return
        if len(self.members) + len(self._promised) >= self.context.settings.group_max_size:
            raise KafkaError(ErrorCode.GROUP_MAX_SIZE_REACHED)

    def _accepts(self, protocol_type: str, protocols: Mapping[str, bytes]) -> bool:
        if self.is_empty:
            return bool(protocol_type and protocols)
        return protocol_type == self.protocol_type and self.members.all_support_one_of(protocols)

    def _rejoin(
        self, turn: Turn, request: JoinGroupRequest, protocols: dict[str, bytes]
    ) -> JoinGroupResponse | Parked[JoinGroupResponse]:
        member = self.members.find(request.member_id, request.group_instance_id)
        changed = list(protocols.items()) != list(member.protocols.items())
        # The leader joins again when it sees a reason to assign anew, such as more partitions.
        insists = self._state == STABLE and member.id == self.leader
        if self._state != PREPARING and not changed and not insists:
            return self._joined(member)
        self.members.set_protocols(member, protocols)
        member.rebalance_timeout_ms = rebalance_timeout(request)
        member.session_timeout_ms = request.session_timeout_ms
        cause = f"{member.id} {'changed its subscription' if changed else 'joined again'}"
        return self._await_join(turn, member, with_reason(cause, request.reason))

    def _replace(
        self, turn: Turn, old: ClassicMember, new: ClassicMember, caller: Requester
    ) -> JoinGroupResponse | Parked[JoinGroupResponse]:
        """KIP-345: a static member that restarts takes its old place, under a new id."""
        old_leader = self.leader
        new.assignment = old.assignment
        self._remove(old, ErrorCode.FENCED_INSTANCE_ID)
        self.members.add(new)
        self.leader = new.id if old_leader == old.id else old_leader
        self._keep_alive(turn, new)
        if self._state != STABLE or self.members.choose_protocol() != self.protocol:
            return self._await_join(turn, new, f"{new.instance_id} restarted")
        self._store(turn, {})
        if not self.context.settings.behaviour.keeps_topics_until_rebalance:
            self._topics = self._subscribed_topics()
        response = self._joined(new)
        # A stable group would ignore a new assignment. An old client is told that it is not the
        # leader; a newer one to skip that step (KIP-814).
        if caller.version >= 9:
            response.skip_assignment = new.id == self.leader
        else:
            response.leader, response.members = old_leader or "", []
        return response

    def _await_join(
        self, turn: Turn, member: ClassicMember, cause: str
    ) -> Parked[JoinGroupResponse]:
        self._refuse_join(member.id, ErrorCode.REBALANCE_IN_PROGRESS)
        parked = self._joins[member.id] = Parked()
        self.rebalance(turn, cause)
        return parked

    # Syncing

    def sync(
        self, turn: Turn, request: SyncGroupRequest
    ) -> SyncGroupResponse | Parked[SyncGroupResponse]:
        member = self._current(request.member_id, request.group_instance_id, request.generation_id)
        if request.protocol_type not in (None, self.protocol_type) or (
            request.protocol_name not in (None, self.protocol)
        ):
            raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        if self._state == PREPARING:
            raise KafkaError(ErrorCode.REBALANCE_IN_PROGRESS)
        self._unsynced.pop(member.id, None)
        if not self._unsynced:
            self._timers.cancel(self._drop_unsynced)
        if self._state == STABLE:
            self._keep_alive(turn, member)
            return self._synced(member)
        self._refuse_sync(member.id, ErrorCode.REBALANCE_IN_PROGRESS)
        parked = self._syncs[member.id] = Parked()
        if member.id == self.leader:
            given = {each.member_id: each.assignment for each in request.assignments}
            self._assign(turn, {id: given.get(id, b"") for id in self.members.by_id})
        return parked

    def _assign(self, turn: Turn, assignments: Mapping[str, bytes]) -> None:
        try:
            self._store(turn, assignments)
        except KafkaError:
            self.rebalance(turn, "the assignment could not be stored")
            raise
        self._state, self._since = STABLE, turn.now
        self.note_settled(turn.now)
        for member in self.members.by_id.values():
            member.assignment = assignments[member.id]
            if parked := self._syncs.pop(member.id, None):
                parked.release(self._synced(member))
                self._keep_alive(turn, member)

    def _synced(self, member: ClassicMember) -> SyncGroupResponse:
        return SyncGroupResponse(
            protocol_type=self.protocol_type,
            protocol_name=self.protocol,
            assignment=member.assignment,
        )

    # Staying and leaving

    def classic_heartbeat(self, turn: Turn, request: HeartbeatRequest) -> ErrorCode:
        member = self._current(request.member_id, request.group_instance_id, request.generation_id)
        self._keep_alive(turn, member)
        return ErrorCode.REBALANCE_IN_PROGRESS if self._state == PREPARING else ErrorCode.NONE

    def _current(self, member_id: str, instance_id: str | None, generation: int) -> ClassicMember:
        member = self._named(member_id, instance_id)
        if generation != self.generation:
            raise KafkaError(ErrorCode.ILLEGAL_GENERATION)
        return member

    def _named(self, member_id: str, instance_id: str | None) -> ClassicMember:
        is_unknown = instance_id is not None and instance_id not in self.members.by_instance
        if is_unknown and self.context.settings.behaviour.checks_members_loosely:
            instance_id = None
        return self.members.find(member_id, instance_id)

    def leave(self, turn: Turn, leavers: list[MemberIdentity]) -> list[ErrorCode]:
        codes, causes = [], []
        for leaver in leavers:
            member_id, instance_id = leaver.member_id, leaver.group_instance_id
            if not member_id and instance_id is not None:  # Removed by an administrator.
                static = self.members.by_instance.get(instance_id)
                member_id = static.id if static else ""
            try:
                if member_id in self._promised:
                    self._promised.remove(member_id)
                else:
                    member = self._named(member_id, instance_id)
                    self._remove(member, ErrorCode.UNKNOWN_MEMBER_ID)
                    causes.append(with_reason(f"{member_id} left", leaver.reason))
                codes.append(ErrorCode.NONE)
            except KafkaError as error:
                codes.append(error.code)
        if causes or self._state == PREPARING:
            self.rebalance(turn, "; ".join(causes))
        return codes

    # Offsets

    def check_commit(self, turn: Turn, committer: Committer, commits: Iterable[Commit]) -> None:
        if committer.transactional and self.context.settings.behaviour.checks_members_loosely:
            if committer.member_id or committer.instance_id in self.members.by_instance:
                self._named(committer.member_id, committer.instance_id)
            if 0 <= committer.epoch != self.generation:
                raise KafkaError(ErrorCode.ILLEGAL_GENERATION)
            return
        if committer.epoch < 0 and self.is_empty:
            return
        if committer.is_anonymous and committer.transactional:  # From before KIP-447.
            return
        member = self._current(committer.member_id, committer.instance_id, committer.epoch)
        if committer.transactional:
            return
        if self._state == COMPLETING:
            raise KafkaError(ErrorCode.REBALANCE_IN_PROGRESS)
        self._keep_alive(turn, member)

    def check_offset_delete(self) -> None:
        if not self.is_empty and self.protocol_type != CONSUMER_PROTOCOL:
            raise KafkaError(ErrorCode.NON_EMPTY_GROUP)

    def is_subscribed_to(self, topic: str) -> bool:
        return self._topics is None or topic in self._topics

    def retained_since(self, offset: OffsetCommitValue) -> int | None:
        if self.is_empty:
            # KIP-211 counts from when the last member left. An offset set after that, as by
            # the reset tool, gets its whole term too.
            return max(self._since or 0, offset.commit_timestamp)
        if self._state == STABLE and self.protocol_type == CONSUMER_PROTOCOL:
            return offset.commit_timestamp
        return None
