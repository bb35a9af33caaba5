"""What a leader knows of its followers during one leader epoch, and the ISR that it wants."""

from collections.abc import Mapping
from enum import Enum, auto

from msgspec import Struct

from ...protocol.errors import ErrorCode, KafkaError
from ..metadata.image import Image, Partition

UNKNOWN = -1


class Screening(Enum):
    """How far the leader has come with a follower's log, since that follower last registered."""

    NEW = auto()
    WAITING = auto()  # for the answer to a question about its log
    EXPELLING = auto()  # it lacks committed records, and the metadata still trusts it
    MUST_EMPTY = auto()
    CLEARED = auto()  # it may be told to cut its log
    DONE = auto()


class Follower(Struct, gc=False):
    node_id: int
    # It lags if it has not reached `goal` long after that was the leader's log end. Both move only
    # in a review, which keeps the clock out of the fetch path.
    goal: int
    goal_set_at: float
    in_sync: bool = False
    joining: bool = False
    broker_epoch: int = UNKNOWN
    start_offset: int = UNKNOWN
    end_offset: int = UNKNOWN
    leader_end_at_last_fetch: int = UNKNOWN
    screening: Screening = Screening.NEW

    def may_join(self, image: Image) -> bool:
        """Not if it is fenced (KIP-841), or has restarted since it fetched (KIP-903)."""
        node = self.node_id
        return image.is_live(node) and image.brokers[node].epoch == self.broker_epoch


class IsrProposal(Struct, frozen=True):
    """An ISR that the metadata log may or may not have accepted yet."""

    leader_epoch: int
    partition_epoch: int
    members: Mapping[int, int]  # broker epochs, UNKNOWN for those in the ISR already


class Followers:
    def __init__(self, state: Partition) -> None:
        self.by_id: dict[int, Follower] = {}
        self.proposal: IsrProposal | None = None
        self.awaited: list[Follower] = []
        """Those that the high watermark waits for."""
        self._state = state

    def update(self, state: Partition, log_end: int, now: float) -> None:
        self._state = state
        if self.proposal and self.proposal.partition_epoch != state.partition_epoch:
            self.proposal = None  # It has been accepted, or now never can be.
        self.by_id = {
            node: self.by_id.get(node) or Follower(node, log_end, now)
            for node in state.replicas
            if node != state.leader
        }
        for follower in self.by_id.values():
            in_sync = follower.node_id in state.isr
            is_trusted = in_sync or follower.node_id in state.eligible
            if follower.screening is Screening.EXPELLING and not is_trusted:
                follower.screening = Screening.NEW
            if in_sync != follower.in_sync:
                follower.in_sync, follower.joining = in_sync, False
                follower.leader_end_at_last_fetch = UNKNOWN
                follower.goal, follower.goal_set_at = log_end, now
        self._choose_awaited()

    def fetching(self, node_id: int, broker_epoch: int) -> Follower:
        """The follower that a fetch comes from."""
        follower = self.by_id.get(node_id)
        if follower is None:
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"Broker {node_id} is no replica.")
        if broker_epoch < follower.broker_epoch:
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"Broker {node_id} has restarted.")
        if broker_epoch > follower.broker_epoch:
            follower.broker_epoch, follower.screening = broker_epoch, Screening.NEW
        return follower

    def admit(self, follower: Follower, committed: int, log_end: int, image: Image) -> bool:
        """Take in the fetch of a follower outside the ISR. True if that makes a proposal."""
        keeps_up = follower.end_offset >= follower.leader_end_at_last_fetch != UNKNOWN
        follower.leader_end_at_last_fetch = log_end
        if not follower.may_join(image):
            return False
        if follower.end_offset >= committed and self.proposal is None:
            self._propose(self._state.isr, follower)
            return True
        if keeps_up != follower.joining:
            # Under steady load it would stay one round trip short of the high watermark for ever.
            follower.joining = keeps_up
            self._choose_awaited()
        return False

    def awaits(self, node_id: int) -> bool:
        return any(follower.node_id == node_id for follower in self.awaited)

    def stop_joining(self, node_id: int) -> bool:
        """Returns whether the follower was being given time to reach the high watermark."""
        follower = self.by_id.get(node_id)
        if follower is None or not follower.joining:
            return False
        follower.joining = False
        self._choose_awaited()
        return True

    def review(self, log_end: int, now: float, max_lag: float) -> bool:
        """Look for followers that lag. True if that makes a proposal."""
        lagging = []
        for follower in self.by_id.values():
            follower.joining = False
            if follower.end_offset >= follower.goal:
                follower.goal, follower.goal_set_at = log_end, now
            elif follower.in_sync and now - follower.goal_set_at > max_lag:
                lagging.append(follower.node_id)
        if lagging and self.proposal is None:
            self._propose(tuple(node for node in self._state.isr if node not in lagging))
            return True
        self._choose_awaited()
        return False

    def settle(self, proposal: IsrProposal) -> None:
        """The proposal's outcome is known, and the state already shows it."""
        if self.proposal is proposal:
            self.proposal = None
            self._choose_awaited()

    def _propose(self, staying: tuple[int, ...], newcomer: Follower | None = None) -> None:
        members = dict.fromkeys(staying, UNKNOWN)
        if newcomer:
            members[newcomer.node_id] = newcomer.broker_epoch
        self.proposal = IsrProposal(self._state.leader_epoch, self._state.partition_epoch, members)
        self._choose_awaited()

    def _choose_awaited(self) -> None:
        # Whoever may be in the ISR may be elected, so a proposed member counts already (KIP-497).
        proposed = self.proposal.members if self.proposal else ()
        self.awaited = [
            follower
            for follower in self.by_id.values()
            if follower.in_sync or follower.joining or follower.node_id in proposed
        ]
