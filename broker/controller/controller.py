"""Housekeeping. Every broker runs this, and does the work while it is the controller.

Each duty compares the image with what should be and proposes the difference. So a new controller
needs no handover, and two at once do no harm.
"""

import logging
import math
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import TypeVar

import trio

from ...protocol.errors import KafkaError
from ..cluster.cluster import Cluster
from ..cluster.local_store import LocalStore
from ..cluster.peers import Peers
from ..cluster.store import Unavailable
from ..config import Settings
from ..host import Host
from ..host.failures import side_job
from ..metadata.decisions import fence
from ..metadata.formats import raise_format
from ..metadata.image import NO_LEADER, Image
from ..metadata.records import Decision
from .balance import MOVES_AT_ONCE, Key, plan_moves
from .internal_topics import grow_internal_topics
from .partitions import elect_any, elect_preferred, for_each, reassign
from .peer_watch import START_GRACE_SECONDS, PeerWatch

logger = logging.getLogger(__name__)

Reply = TypeVar("Reply")

# How long a new broker is given for others to join with it, before replicas move.
SETTLE_SECONDS = 5.0
_ELECTIONS_AT_ONCE = 10_000
# The pause between rounds of housekeeping, so that a run of changes does not pay for each.
_SWEEP_PAUSE_SECONDS = 0.25
_RETRY_SECONDS = 0.2


class Controller:
    def __init__(self, cluster: Cluster, settings: Settings, host: Host, peers: Peers) -> None:
        self._cluster = cluster
        self._settings = settings
        self._host = host
        self._peers = peers
        self._started = trio.current_time()
        self._seen: set[int] = set()  # brokers that have been members since this one started
        self._live_since: dict[int, float] = {}
        self._away_since: dict[int, float] = {}
        self._balanced_for: list[int] = []
        self._leaders_checked = self._started
        self._leaderless: dict[str, None] = {}  # topics with a partition that has no leader

    async def run(self) -> None:
        self._cluster.subscribe(self._follow)
        self._follow(Image(), self._cluster.image)
        async with trio.open_nursery() as nursery:
            watch = PeerWatch(self._cluster, self._settings, self._peers)
            nursery.start_soon(side_job, "Watching the other brokers", watch.run)
            nursery.start_soon(side_job, "Fencing", self._repeat, self._fence_absent, 0)
            nursery.start_soon(
                side_job, "Housekeeping", self._repeat, self._sweep, _SWEEP_PAUSE_SECONDS
            )
            if not isinstance(self._cluster.store, LocalStore):
                from .zookeeper_view import ZooKeeperView

                view = ZooKeeperView(self._cluster, self._settings, self._host.random)
                nursery.start_soon(side_job, "Showing topics in ZooKeeper", view.run)

    async def _repeat(self, duty: Callable[[], Awaitable[float]], pause: float) -> None:
        """Do `duty` after each change, and at the time that it returns."""
        cluster = self._cluster
        while True:
            if pause:
                await trio.sleep(pause)
            changed = cluster.changed.next()
            self._seen.update(cluster.members.ids)
            again = math.inf
            if cluster.controller_id == cluster.node_id:
                try:
                    again = await duty()
                except (KafkaError, Unavailable):
                    again = trio.current_time() + _RETRY_SECONDS
            with trio.move_on_at(again):
                await changed.wait()

    async def _fence_absent(self) -> float:
        cluster = self._cluster
        if promised := cluster.lease.promised_seconds:
            return trio.current_time() + promised
        grace_end = self._started + START_GRACE_SECONDS
        in_grace = trio.current_time() < grace_end
        epochs = {
            broker.id: broker.epoch
            for broker in cluster.image.live_brokers()
            if broker.id not in cluster.members.ids and (broker.id in self._seen or not in_grace)
        }
        if epochs:
            # A broker joins before it registers, so only members read after the image count.
            members = await cluster.store.members(fresh=True)
            absent = {node: epoch for node, epoch in epochs.items() if node not in members.ids}
            if absent:
                logger.warning("Fencing broker(s) %s, whose sessions have ended.", list(absent))
                await cluster.propose(lambda image: fence(image, absent))
        return grace_end if in_grace else math.inf

    async def _sweep(self) -> float:
        settings, journal = self._settings, self._cluster.metadata_log
        await self._propose_if_needed(raise_format)  # once an older broker is unregistered
        for topic, index in await self._propose_if_needed(self._elect_unclean):
            logger.warning("%s-%d had an unclean election and may have lost records.", topic, index)
        await self._propose_if_needed(lambda image: grow_internal_topics(image, settings))
        again = math.inf
        if settings.auto_replica_rebalance_enable:
            again = await self._rebalance()
        if settings.auto_leader_rebalance_enable and len(self._cluster.image.brokers) > 1:
            interval = settings.leader_imbalance_check_interval_seconds
            if trio.current_time() >= self._leaders_checked + interval:
                await self._propose_if_needed(_restore_preferred_leaders)
                self._leaders_checked = trio.current_time()
            again = min(again, self._leaders_checked + interval)
        if journal.snapshot_due:
            await journal.save_snapshot(self._host.workers)
        return again

    async def _propose_if_needed(self, decide: Callable[[Image], Decision[Reply]]) -> Reply:
        decision = decide(self._cluster.image)
        return await self._cluster.propose(decide) if decision.records else decision.reply

    def _elect_unclean(self, image: Image) -> Decision[list[Key]]:
        leaderless = (
            (topic.name, index)
            for topic in filter(None, map(image.topics.get, self._leaderless))
            for index, partition in enumerate(topic.partitions)
            if partition.leader == NO_LEADER
            and any(map(image.is_live, partition.replicas))
            and self._settings.topic(image.topic_configs(topic.name)).unclean_leader_election_enable
        )
        keys = list(islice(leaderless, _ELECTIONS_AT_ONCE))
        return Decision(keys, for_each(keys, lambda *key: elect_any(image, *key)).records)

    def _follow(self, old: Image, new: Image) -> None:
        self._note_brokers(new)
        for name in new.topics.changed_since(old.topics):
            self._leaderless.pop(name, None)
            topic = new.topics.get(name)
            if topic and any(each.leader == NO_LEADER for each in topic.partitions):
                self._leaderless[name] = None

    def _note_brokers(self, image: Image) -> None:
        now = trio.current_time()
        for node, broker in image.brokers.items():
            state, other = self._live_since, self._away_since
            if broker.fenced:
                state, other = other, state
            state.setdefault(node, now)
            other.pop(node, None)

    async def _rebalance(self) -> float:
        """Move replicas onto brokers that have joined, and off those that stay away."""
        image = self._cluster.image
        racks = {broker.id: broker.rack for broker in image.live_brokers()}
        delay = self._settings.auto_replica_rebalance_delay_ms / 1000
        due = max(
            self._live_since[node] + SETTLE_SECONDS
            if node in racks
            else self._away_since[node] + delay
            for node in image.brokers
        )
        if trio.current_time() < due:
            return due
        # Only a change of brokers starts this, so it does not undo what an operator arranges.
        if len(racks) == 1:  # There is nowhere to move to.
            self._balanced_for = list(racks)
        if self._balanced_for == list(racks):
            return math.inf
        movable = {
            (topic.name, index): partition
            for topic, index, partition in image.partitions()
            if partition.leader != NO_LEADER and len(partition.target) <= len(racks)
        }
        moves = plan_moves({key: partition.target for key, partition in movable.items()}, racks)
        if not moves:
            self._balanced_for = list(racks)
        copying = sum(any(map(image.is_live, each.adding)) for each in movable.values())
        if keys := list(islice(moves, max(0, MOVES_AT_ONCE - copying))):
            await self._cluster.propose(
                lambda image: for_each(
                    keys, lambda name, i: reassign(image, name, i, moves[name, i])
                )
            )
        return math.inf


def _restore_preferred_leaders(image: Image) -> Decision[object]:
    displaced = (
        (topic.name, index)
        for topic, index, partition in image.partitions()
        if partition.leader != partition.replicas[0] and partition.replicas[0] in partition.isr
    )
    return for_each(islice(displaced, _ELECTIONS_AT_ONCE), lambda *k: elect_preferred(image, *k))
