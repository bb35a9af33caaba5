"""Chooses, at random, faults that a healthy Kafka in production has and a test broker has not.

Each choice is an ordinary fault for one request, so a test can set the same ones by hand.
"""

from collections import Counter
from collections.abc import Callable
from random import Random
from typing import Any

from msgspec.structs import replace

from ....protocol.errors import KafkaError
from ....protocol.records import iter_batches
from ...metadata.image import Image
from ...monitoring.contents import groups_in, partitions_in
from .faults import MOVES, Fault

_DELAY = Fault(action="delay")
_LOSS = Fault(action="lose-reply")
_NOT_LEADER = Fault(action="error", error="NOT_LEADER_OR_FOLLOWER")
_NOT_COORDINATOR = Fault(action="error", error="NOT_COORDINATOR")
_LOADING = Fault(action="error", error="COORDINATOR_LOAD_IN_PROGRESS")
_NEW_LEADER = Fault(action="move-leader")
_NEW_COORDINATOR = Fault(action="move-coordinator")
_REBALANCE = Fault(action="rebalance")

_OF_HEARTBEATS = {_REBALANCE: 0.1, _NOT_COORDINATOR: 0.02, _NEW_COORDINATOR: 0.02, _DELAY: 0.03}
_OF_TRANSACTIONS = {_NOT_COORDINATOR: 0.05, _LOADING: 0.05, _DELAY: 0.1}
#: For each API, what may happen to its first request, and how likely that is.
_CHANCES: dict[str, dict[Fault, float]] = {
    "Produce": {_LOSS: 0.2, _NOT_LEADER: 0.07, _NEW_LEADER: 0.07, _DELAY: 0.15},
    "Fetch": {_LOSS: 0.03, _NOT_LEADER: 0.07, _NEW_LEADER: 0.03, _DELAY: 0.07},
    "OffsetCommit": {
        _REBALANCE: 0.3,
        _LOSS: 0.05,
        _NOT_COORDINATOR: 0.03,
        _LOADING: 0.03,
        _NEW_COORDINATOR: 0.05,
        _DELAY: 0.05,
    },
    "Heartbeat": _OF_HEARTBEATS,
    "ConsumerGroupHeartbeat": _OF_HEARTBEATS,
    **dict.fromkeys(("AddPartitionsToTxn", "AddOffsetsToTxn"), _OF_TRANSACTIONS),
    **dict.fromkeys(("TxnOffsetCommit", "EndTxn"), _OF_TRANSACTIONS),
    **{
        api: {_DELAY: 0.1}
        for api in ("JoinGroup", "SyncGroup", "OffsetFetch", "ListOffsets", "ShareFetch")
    },
}
# Tests are short, so faults come early. After this many requests of an API its chances have
# halved, and they go on falling to a floor. That lets a long test get its work done.
_HALVED_AFTER = 10
_FLOOR = 0.02
_DELAY_MILLISECONDS = (10, 200)


class Chaos:
    """The seed, the API and the request's number decide, so one API's traffic moves no other's."""

    def __init__(self, seed: int, can_move: Callable[[], bool]) -> None:
        self.seed = seed
        #: What it has done, as faults that would do the same if they were set at its start.
        self.done: list[Fault] = []
        self._can_move = can_move
        # The requests so far: by API, and by API and each group or partition that they named.
        self._seen: Counter[tuple[object, ...]] = Counter()
        self._just_hit: set[str] = set()
        self._reorders = Random(seed).random() < 0.5
        if self._reorders:
            self.done.append(Fault(action="reorder", apis=("Fetch", "ShareFetch")))

    def concerns(self, api: str) -> bool:
        return api in _CHANCES

    def faults_for(self, api: str, request: Any, image: Image) -> list[Fault]:
        """Those that this request meets."""
        partitions = sorted(set(partitions_in(request, image)))
        groups = list(groups_in(request))
        faults = self.done[:1] if self._reorders and api in self.done[0].apis else []
        if api in self._just_hit:  # A client's first retry succeeds.
            self._just_hit.remove(api)
        elif fault := self._choose(api, request, partitions, groups):
            self._just_hit.add(api)
            self.done.append(fault)
            faults.append(replace(fault, after=0))
        self._seen.update([(api,), *((api, each) for each in (*partitions, *groups))])
        return faults

    def _choose(
        self, api: str, request: Any, partitions: list[tuple[str, int]], groups: list[str]
    ) -> Fault | None:
        number = self._seen[api,]
        random = Random(f"{self.seed} {api} {number}")
        scale = max(_HALVED_AFTER / (_HALVED_AFTER + number), _FLOOR)
        chances = [chance * scale for chance in _CHANCES[api].values()]
        (kind,) = random.choices([*_CHANCES[api], None], [*chances, 1 - sum(chances)])
        if kind in (_NEW_LEADER, _NEW_COORDINATOR) and not self._can_move():
            kind = _NOT_LEADER if kind is _NEW_LEADER else _NOT_COORDINATOR  # as a client sees it
        if kind is None or (api == "Produce" and not _can_be_retried(request, kind)):
            return None
        fault = replace(kind, apis=(api,), after=number, times=1)
        if kind is _DELAY:
            return replace(fault, seconds=random.randint(*_DELAY_MILLISECONDS) / 1000)
        if kind in (_NOT_LEADER, _NEW_LEADER):
            if not partitions:
                return None
            topic, index = partition = random.choice(partitions)
            earlier = self._seen[api, partition]
            return replace(fault, topics=(topic,), partitions=(index,), after=earlier)
        if kind.action in MOVES:
            if kind is _REBALANCE and not _is_from_member(request):
                return None
            return replace(fault, groups=(groups[0],), after=self._seen[api, groups[0]])
        return fault

    def report(self) -> str:
        title = f"Chaos with seed {self.seed}"
        if not self.done:
            return f"{title} has done nothing."
        calls = (f"  cluster.faults.{fault.as_call()}" for fault in self.done)
        return "\n".join([f"{title} did what these calls would, at the start of the test:", *calls])


def _is_from_member(request: Any) -> bool:
    """And not from one that is joining or leaving, or from a tool that commits offsets."""
    return bool(request.member_id) and getattr(request, "member_epoch", 1) > 0


def _can_be_retried(produce: Any, kind: Fault) -> bool:
    """Chaos must not fail a service that does everything right."""
    if kind is _DELAY:
        return True
    if produce.acks == 0:
        return False
    # A transaction cannot store a record twice. And librdkafka 2.16 may hang in
    # send_offsets_to_transaction once it has lost its only connection to a broker.
    if kind is _LOSS:
        return produce.transactional_id is None
    if kind is not _NOT_LEADER:
        return True
    # A log takes any sequence from a producer that it does not know. So if only the very first
    # batch were refused, the next would overtake it for good.
    sent = (each.records for topic in produce.topic_data for each in topic.partition_data)
    try:
        return all(h.base_sequence != 0 for data in sent for h, _ in iter_batches(data or b""))
    except KafkaError:
        return False
