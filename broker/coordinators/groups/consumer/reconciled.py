"""Groups in which a member must give something up before another may have it.

Consumer groups hand over partitions in this way, and streams groups tasks.
"""

from collections.abc import Iterable
from copy import copy
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from .....protocol.errors import ErrorCode, KafkaError
from ...machine import Turn
from ...record_format import Entry
from ..assigned.group import LEAVE_EPOCH, AssignedGroup
from ..group import Commit, Committer, Context, unknown_member
from ..partitions import IdPartition, Partitions
from .heartbeat import PAUSE_EPOCH
from .reconciliation import Holding, MemberState

_LONGEST_WAITING_HEARTBEAT_MS = 1000


class Holder(Protocol):
    id: str
    held: Holding

    @property
    def profile(self) -> Any:
        """Its record, which has an `instance_id` and a `rebalance_timeout_ms`."""


H = TypeVar("H", bound=Holder)


class ReconciledGroup(AssignedGroup[H]):
    def __init__(self, id: str, context: Context) -> None:
        super().__init__(id, context)
        self.by_instance: dict[str, H] = {}

    # What differs by kind

    def new_member(self, member_id: str) -> H:
        raise NotImplementedError

    def max_size(self) -> int:
        raise NotImplementedError

    def current_entry(self, member_id: str, held: Holding) -> Entry:
        raise NotImplementedError

    def holding_in(self, value: Any) -> Holding:
        """The inverse of `current_entry`."""
        raise NotImplementedError

    def held_as(self, commit: Commit) -> IdPartition | None:
        """What a member holds if it reads the partition of that commit."""
        raise NotImplementedError

    def track(self, member_id: str, old: Holding, new: Holding) -> None:
        """Bring the group's index of who holds what up to date."""
        raise NotImplementedError

    def is_classic(self, member: H) -> bool:
        return False

    def count(self, member: H, step: int) -> None:
        """Add a member to the group's counts and indexes, or with -1 take it out of them."""
        if member.held.progress == MemberState.STABLE:
            self.settled_at.add(member.held.epoch, step)
        if (instance_id := member.profile.instance_id) is not None:
            if step > 0:
                self.by_instance[instance_id] = member
            elif self.by_instance.get(instance_id) is member:
                del self.by_instance[instance_id]

    # State and records

    @property
    def state(self) -> str:
        if not self.members:
            return "Empty"
        if self.epoch > self.target_epoch:
            return "Assigning"
        return "Stable" if self.is_settled else "Reconciling"

    def apply_member(self, key: Any, value: Any) -> None:
        member: Any = self.members.get(key.member_id)
        if member is not None:
            self.count(member, -1)
        elif value is None:
            return
        else:
            member = self.members[key.member_id] = self.new_member(key.member_id)
        if type(key) is self.kinds.current.key:
            held = Holding() if value is None else self.holding_in(value)
            self.track(member.id, member.held, held)
            member.held = held
        elif value is None:
            self.track(member.id, member.held, Holding())
            del self.members[member.id]
            return
        else:
            member.profile = value
        self.count(member, 1)

    def member_entries(self, member: H, target: Partitions) -> list[Entry]:
        return [
            (self.kinds.profile.key(self.id, member.id), member.profile),
            self.target_entry(member.id, target),
            self.current_entry(member.id, member.held),
        ]

    def resume(self, turn: Turn) -> None:
        super().resume(turn)
        for member in self.members.values():
            self._watch_revocation(turn, member)

    # Heartbeats

    def find(self, member_id: str, instance_id: str | None) -> H:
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

    def check_released(self, member_id: str, instance_id: str | None) -> None:
        holder = self.by_instance.get(instance_id or "")
        if holder is None or self.is_classic(holder):
            return
        if holder.held.epoch != PAUSE_EPOCH:
            raise KafkaError(
                ErrorCode.UNRELEASED_INSTANCE_ID,
                f"Static member {member_id:.500} cannot join the group because its instance id is"
                f" owned by member {holder.id:.500}.",
            )

    def admit(self, turn: Turn, member_id: str, instance_id: str | None) -> H:
        """The member that a join is about. A new one is not part of the group until `update`."""
        old = self.by_instance.get(instance_id or "")
        if old is not None and old.id != member_id:
            if member_id in self.members:
                raise KafkaError(ErrorCode.FENCED_INSTANCE_ID, "The member id is in use.")
            new = copy(old)
            new.id, new.held = member_id, replace(old.held, epoch=0, previous_epoch=0)
            entries = self.member_entries(new, self.target(old))
            turn.write([*self.member_tombstones([old.id]), *entries])
            self.forget(old.id)
            self.keep_alive(turn, new)
        if member_id in self.members:
            return self.members[member_id]
        self.check_room(self.max_size())
        return self.new_member(member_id)

    def move(self, turn: Turn, member: H, held: Holding) -> None:
        """Store the step that reconciliation has found for a member, if it found one."""
        if held is member.held:
            return
        turn.write([self.current_entry(member.id, held)])
        self.changed_at = turn.now
        self._watch_revocation(turn, member)
        if self.state == "Stable":
            self.note_settled(turn.now)

    def member_interval_ms(self, now: int, member: H, longest: int) -> int:
        """The time until its next heartbeat, which is short while it waits for others."""
        if (
            member.held.progress != MemberState.STABLE
            and self.context.settings.behaviour.quickens_heartbeats
        ):
            longest = min(longest, _LONGEST_WAITING_HEARTBEAT_MS)
        return self.heartbeat_interval_ms(now, longest)

    # Leaving

    def withdraw(self, turn: Turn, member: H, epoch: int) -> None:
        """A member leaves, or pauses until another takes over its instance id."""
        if epoch == LEAVE_EPOCH:
            self.remove(turn, [member.id], f"{member.id} left")
            return
        # The static member that replaces it starts at epoch 0, and may commit for all of these.
        held = Holding(epoch, member.held.epoch, assigned=dict.fromkeys(member.held.assigned, 0))
        turn.write([self.current_entry(member.id, held)])
        self._watch_revocation(turn, member)

    def _watch_revocation(self, turn: Turn, member: H) -> None:
        if member.held.revoking:
            self.set_deadline(turn, member)
        else:
            self.context.timers.cancel(self.overdue, member.id)

    def set_deadline(self, turn: Turn, member: H) -> None:
        deadline = turn.now + member.profile.rebalance_timeout_ms
        self.context.timers.set(deadline, self.overdue, member.id)

    def overdue(self, turn: Turn, member_id: str) -> None:
        if member_id in self.members:
            self.remove(turn, [member_id], f"{member_id} did not rebalance in time")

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
        if committer.version < 9 and not committer.transactional and not self.is_classic(member):
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
        held = member.held
        if committer.epoch == held.epoch:
            return
        # KIP-1251: an older epoch will do for partitions that the member has held ever since.
        since: dict[Any, int] = {**held.assigned, **held.revoking}
        if committer.epoch > held.epoch or any(
            committer.epoch < since.get(self.held_as(commit), held.epoch) for commit in commits
        ):
            raise self._stale(member)

    def check_fetch(self, member_id: str | None, epoch: int) -> None:
        if member_id is not None or epoch >= 0:
            member = self.member(member_id)
            if epoch != member.held.epoch:
                raise self._stale(member)

    def check_offset_delete(self) -> None:
        pass

    def _stale(self, member: H) -> KafkaError:
        classic = self.is_classic(member)
        return KafkaError(ErrorCode.ILLEGAL_GENERATION if classic else ErrorCode.STALE_MEMBER_EPOCH)


def check_epoch(held: Holding, epoch: int, reported: Partitions | None) -> None:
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
