"""Finds a replica that has lost records although the metadata trusts it.

A copy of a directory that was taken since its last stamp looks like what a kill leaves. So a
replica is *unconfirmed* from a start until its log has been compared with another.

- An unconfirmed replica asks the other live replicas for their logs before it leads.
- A leader screens each follower's first fetch, before it tells that follower to cut anything.

A leader that is found to lack records hands over to a replica that holds all it may have committed.
"""

import logging
from collections.abc import Callable, Mapping

import trio

from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.fetch import FetchPartition
from ..cluster.cluster import Cluster
from ..cluster.peers import Peers
from ..metadata.image import Image
from ..metadata.isr import expel, hand_over, outdo_epoch
from ..metadata.records import Decision
from .backlog import Backlog
from .followers import Follower, Screening
from .log_ends import LogEnd, ask_for_log_ends, can_answer, most_complete, shared_end
from .replica import Replica

logger = logging.getLogger(__name__)

_CHANGES_PER_ENTRY = 500
_RETRY_SECONDS = 0.2

_Change = Callable[[Image], Decision[None]]


class Vetting:
    def __init__(
        self, cluster: Cluster, peers: Peers, review_role: Callable[[Replica], None]
    ) -> None:
        self._cluster = cluster
        self._peers = peers
        self._review_role = review_role
        # Each with the leader epoch to ask in, and the follower to ask, or None for all.
        self._to_ask: Backlog[tuple[Replica, int, int | None]] = Backlog()
        self._to_propose: Backlog[_Change] = Backlog()

    def lets_lead(self, replica: Replica) -> bool:
        """For a replica that the metadata names as leader. If not yet, its role is reviewed."""
        epoch = replica.state.leader_epoch
        if epoch == replica.abandoned_epoch:
            return False
        if not replica.unconfirmed or epoch == replica.vetted_epoch:
            return True
        if (used := replica.log.epochs.epoch_at(replica.log.end_offset - 1)) >= epoch:
            # One epoch must never stand for two histories.
            replica.abandoned_epoch, key = epoch, (replica.topic_id, replica.index)
            self._to_propose.add(lambda image: outdo_epoch(image, *key, epoch, used))
        elif len(replica.state.replicas) > 1:
            self._to_ask.add((replica, epoch, None))
        else:
            replica.confirm()
        return not replica.unconfirmed

    def screen(
        self, replica: Replica, node: int, broker_epoch: int, wanted: FetchPartition
    ) -> bool:
        """Whether a follower must empty its log. Raises KafkaError while it has to wait."""
        if replica.followers is None or broker_epoch < 0:
            return False
        follower = replica.followers.fetching(node, broker_epoch)
        if follower.screening is Screening.DONE:
            return False
        log, state, is_empty = replica.log, replica.state, wanted.last_fetched_epoch < 0
        epoch, end = log.epochs.end_of(wanted.last_fetched_epoch, log.end_offset)
        agreed = min(wanted.fetch_offset, log.end_offset if end < 0 else end)  # at most
        diverges = agreed < wanted.fetch_offset or epoch < wanted.last_fetched_epoch
        if agreed < log.high_watermark and node in state.isr + state.eligible:
            self._expel(replica, follower, agreed)
        elif follower.screening is Screening.NEW and can_answer(self._cluster, node):
            may_be_ahead = diverges and (replica.unconfirmed or wanted.high_watermark > agreed)
            if may_be_ahead or (agreed < log.purged_offset and not is_empty):
                follower.screening = Screening.WAITING
                self._to_ask.add((replica, replica.leader_epoch, node))
        if follower.screening in (Screening.WAITING, Screening.EXPELLING):
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        if follower.screening is Screening.MUST_EMPTY and not is_empty:
            return True
        if not diverges:
            follower.screening = Screening.DONE
        return False

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._propose)
            while True:
                # A broker that does not answer must not hold up the next question.
                nursery.start_soon(self._ask, await self._to_ask.take())

    async def _ask(self, questions: list[tuple[Replica, int, int | None]]) -> None:
        wanted: dict[Replica, list[int]] = {}
        for replica, _, node in questions:
            live = filter(self._cluster.image.is_live, replica.state.replicas)
            wanted.setdefault(replica, []).extend(live if node is None else [node])
        answers = await ask_for_log_ends(wanted, self._cluster, self._peers)
        for replica, epoch, node in questions:
            if replica.usable and replica.leader_epoch == epoch != replica.abandoned_epoch:
                logs = answers[replica]
                if self._hand_over_if_behind(replica, logs):
                    self._review_role(replica)
                elif node is not None:
                    self._judge_follower(replica, node, logs.get(node))
                else:
                    replica.vetted_epoch = epoch
                    if len(logs) == len(replica.state.replicas) - 1:
                        replica.confirm()
                    self._review_role(replica)

    def _hand_over_if_behind(self, replica: Replica, logs: Mapping[int, LogEnd]) -> bool:
        ahead = {node: log for node, log in sorted(logs.items()) if should_lead(replica, node, log)}
        if not ahead:
            return False
        node, epoch = most_complete(ahead), replica.leader_epoch
        logger.warning(
            "%s lacks records that broker %d has, whose log ends at offset %d. That broker takes "
            "over as its leader.",
            *(replica, node, ahead[node].end_offset),
        )
        replica.abandoned_epoch = epoch
        key = replica.topic_id, replica.index
        self._to_propose.add(
            lambda image: hand_over(image, *key, epoch, node, ahead[node].broker_epoch)
        )
        return True

    def _judge_follower(self, replica: Replica, node: int, theirs: LogEnd | None) -> None:
        follower = replica.followers.by_id.get(node) if replica.followers else None
        if follower is None or follower.screening is not Screening.WAITING:
            return
        if theirs is None or theirs.broker_epoch != follower.broker_epoch:
            follower.screening = Screening.NEW  # Its next fetch asks again.
        elif theirs.unconfirmed and shared_end(replica.log, theirs) < replica.log.purged_offset:
            logger.warning(
                "Broker %d has an older copy of %s, with values whose tombstones may be gone. "
                "It must copy the partition afresh.",
                *(node, replica),
            )
            follower.screening = Screening.MUST_EMPTY
        else:
            follower.screening = Screening.CLEARED

    def _expel(self, replica: Replica, follower: Follower, end: int) -> None:
        if follower.screening is not Screening.EXPELLING:
            logger.warning(
                "Broker %d has lost committed records of %s, from offset %d on. It cannot lead "
                "until it has caught up.",
                *(follower.node_id, replica, end),
            )
            follower.screening = Screening.EXPELLING
            key, epoch = (replica.topic_id, replica.index), replica.leader_epoch
            self._to_propose.add(lambda image: expel(image, *key, epoch, follower.node_id))

    async def _propose(self) -> None:
        while True:
            changes = await self._to_propose.take(_CHANGES_PER_ENTRY)
            # One proposal each, as two may be about one partition. The log joins them in an entry.
            async with trio.open_nursery() as nursery:
                for change in changes:
                    nursery.start_soon(self._insist, change)

    async def _insist(self, change: _Change) -> None:
        while True:
            try:
                return await self._cluster.propose(change)
            except KafkaError:
                await trio.sleep(_RETRY_SECONDS)


def should_lead(replica: Replica, node: int, theirs: LogEnd) -> bool:
    """Whether another replica has records that this leader lacks, and all that it has committed."""
    log, state = replica.log, replica.state
    shared = shared_end(log, theirs)
    if node in state.isr + state.eligible and theirs.high_watermark > shared >= log.high_watermark:
        # Nothing was committed without that replica, and it has seen more committed.
        return True
    # An earlier leader may have committed all that this one had at its election.
    committed = max(log.high_watermark, replica.epoch_start)
    if theirs.end_offset <= max(shared, committed):
        return False
    if shared >= committed:
        return True
    # Logs that share no epoch, because one of them began afresh when old records were gone.
    if committed == log.start_offset:
        return theirs.high_watermark >= committed
    is_later = bool(theirs.epochs) and theirs.epochs[0].epoch >= log.epochs.epoch_at(committed - 1)
    return is_later and theirs.start_offset >= committed
