"""Where no replica is known to hold all that is committed, the most complete log leads.

Every live replica of such a partition does this. Whichever proposes first decides.
"""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import trio

from ...protocol.errors import KafkaError
from ..cluster.cluster import Cluster
from ..cluster.peers import Peers
from ..config import Settings
from ..metadata.decisions import is_live_at
from ..metadata.image import Image, Partition
from ..metadata.isr import change_partition
from ..metadata.leadership import given_to, is_untrusted, without
from ..metadata.records import Decision, Record
from .backlog import Backlog
from .log_ends import LogEnd, ask_for_log_ends, log_end_of, most_complete
from .replica import Replica

logger = logging.getLogger(__name__)

# The last leader is back, and can have lost only a tail that was not synced.
SHORT_WAIT_SECONDS = 2.0
_FIRST_PAUSE_SECONDS = 0.01
_LONGEST_PAUSE_SECONDS = 0.5
_CHANGES_PER_ENTRY = 500

#: The state that a partition was in, and the logs that its replicas had then.
_Ballot = tuple[Partition, dict[int, LogEnd]]


class Elections:
    def __init__(self, settings: Settings, cluster: Cluster, peers: Peers) -> None:
        self._settings = settings
        self._cluster = cluster
        self._peers = peers
        self._waiting_since: dict[Replica, float] = {}
        self._new: Backlog[Replica] = Backlog()

    def review(self, replica: Replica) -> None:
        """Call whenever the replica's state has changed."""
        if replica.deleted or not is_untrusted(replica.state):
            self._waiting_since.pop(replica, None)
        elif replica not in self._waiting_since:
            self._waiting_since[replica] = trio.current_time()
            self._new.add(replica)

    async def run(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            if not self._waiting_since:
                await self._new.take()
                pause = _FIRST_PAUSE_SECONDS
                self._tell_of_waits()
            changed = self._cluster.changed.next()
            with suppress(KafkaError):
                await self._hold_elections()
            with trio.move_on_after(pause):
                await changed.wait()
                pause = _FIRST_PAUSE_SECONDS
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _tell_of_waits(self) -> None:
        if first := next(iter(self._waiting_since), None):
            logger.warning(
                "No replica of %d partition(s), such as %s, is known to be complete. They have no "
                "leader until their logs have been compared, so start all of their brokers.",
                *(len(self._waiting_since), first),
            )

    async def _hold_elections(self) -> None:
        cluster = self._cluster
        states = {replica: replica.state for replica in self._waiting_since}
        live = {
            each: tuple(filter(cluster.image.is_live, states[each].replicas)) for each in states
        }
        due = {replica: nodes for replica, nodes in live.items() if self._is_due(replica, nodes)}
        ballots: list[tuple[Replica, _Ballot]] = []
        for replica, logs in (await ask_for_log_ends(due, cluster, self._peers)).items():
            state = states[replica]
            logs[cluster.node_id] = log_end_of(replica, cluster.broker_epoch)
            # A replica that has not heard of this epoch may still be copying from a leader.
            final = {
                node: logs[node]
                for node in state.replicas
                if node in logs and logs[node].leader_epoch == state.leader_epoch
            }
            if replica.state is state and final and self._is_due(replica, tuple(final)):
                ballots.append((replica, (state, final)))
        for first in range(0, len(ballots), _CHANGES_PER_ENTRY):
            some = dict(ballots[first : first + _CHANGES_PER_ENTRY])
            for replica, leader in await cluster.propose(partial(_decide, some)):
                _tell_of_election(replica, leader, *some[replica])

    def _is_due(self, replica: Replica, present: tuple[int, ...]) -> bool:
        if replica not in self._waiting_since:
            return False
        waited = trio.current_time() - self._waiting_since[replica]
        longest = self._settings.replica_election_wait_ms / 1000
        return waited >= seconds_to_wait(self._cluster.image, replica.state, present, longest)


def seconds_to_wait(
    image: Image, state: Partition, present: tuple[int, ...], longest: float
) -> float:
    """For the replicas that are not `present`."""
    if not any(node in image.brokers for node in without(state.replicas, present)):
        return 0
    intact = without(present, state.emptied)
    if state.last_leader in intact:
        return min(SHORT_WAIT_SECONDS, longest)
    return longest if intact else math.inf


def _decide(
    ballots: Mapping[Replica, _Ballot], image: Image
) -> Decision[list[tuple[Replica, int]]]:
    records: list[Record] = []
    elected = []
    for replica, (state, logs) in ballots.items():
        topic, leader = image.topics_by_id.get(replica.topic_id), most_complete(logs)
        is_current = topic is not None and topic.partitions[replica.index] == state
        if topic and is_current and is_live_at(image, leader, logs[leader].broker_epoch):
            records += change_partition(
                image, topic, replica.index, given_to(state, leader)
            ).records
            elected.append((replica, leader))
    return Decision(elected, records)


def _tell_of_election(
    replica: Replica, leader: int, state: Partition, logs: Mapping[int, LogEnd]
) -> None:
    absent = list(without(state.replicas, logs))
    logger.warning(
        "Broker %d leads %s: its log, which ends at offset %d, is the most complete.%s",
        *(leader, replica, logs[leader].end_offset),
        f" Broker(s) {absent} did not answer, and may hold more." if absent else "",
    )
