"""This broker's copy of one partition."""

import sys
from collections.abc import Callable

import trio
from msgspec import Struct, field

from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.records import BatchHeader
from ...storage.errors import StorageError
from ...storage.log.log import Log
from ..cluster.cluster import Cluster
from ..config import TopicSettings
from ..metadata.image import Partition
from .backlog import Backlog
from .followers import Followers, IsrProposal
from .throttles import ReplicationThrottle

Watcher = Callable[[], object]

NEVER = sys.maxsize
_NONE = ErrorCode.NONE


class Shared(Struct, kw_only=True):
    """What the replicas of one broker have in common. A task of the broker's takes each backlog."""

    cluster: Cluster
    durable: bool
    flush_before_ack: bool
    sync_soon: Callable[["Replica"], None]
    sync_later: Callable[["Replica"], None]
    checkpoint_soon: Callable[[], None]
    review_role: Callable[["Replica"], None]
    leader_throttle: ReplicationThrottle
    follower_throttle: ReplicationThrottle
    #: Is told the topic, the records and the bytes of each batch that a leader appends.
    count_append: Callable[[str, int, int], None] | None = None
    to_propose: "Backlog[Replica]" = field(default_factory=Backlog)
    to_mend: "Backlog[Replica]" = field(default_factory=Backlog)


class Replica:
    """A log with a role. It has no task or timer of its own.

    The high watermark is the lowest safe end among the leader and the followers that it awaits.
    A log's safe end is its durable offset, or its end where acknowledgements wait for no sync.
    """

    config: TopicSettings

    __slots__ = (
        "_append_watchers",
        "_shared",
        "_watchers",
        "abandoned_epoch",
        "config",
        "deleted",
        "epoch_start",
        "followers",
        "index",
        "inherited_end",
        "is_leader",
        "leader_epoch",
        "log",
        "offline",
        "state",
        "sync_at_offset",
        "syncs_first",
        "topic",
        "topic_id",
        "under_min_isr",
        "vetted_epoch",
    )

    def __init__(
        self, shared: Shared, topic: str, topic_id: bytes, index: int, log: Log, state: Partition
    ) -> None:
        self.topic = topic
        self.topic_id = topic_id
        self.index = index
        self.log = log
        log.on_offline, log.on_journaled = self.fail, self._journaled
        log.on_ready = self._on_log_ready
        self.state = state
        self.leader_epoch = -1
        self.is_leader = False
        self.deleted = False
        self.offline = bool(log.offline)
        """Its log is damaged or has failed, and it has no role until that is mended."""
        self.epoch_start = 0
        """The log's end when this leader epoch began."""
        self.followers: Followers | None = None
        """None unless it is the leader of a partition with other replicas."""
        self.inherited_end = -1
        """While it is unconfirmed: where the log ended when it was opened."""
        self.vetted_epoch = self.abandoned_epoch = -1
        """The last leader epoch in which it was found fit to lead, and unfit: see vetting.py."""
        self.under_min_isr = False
        self.syncs_first = False
        self.sync_at_offset = 0 if shared.durable else NEVER
        """Where no acknowledgement waits for a sync: the log end at which the syncer is told."""
        self._shared = shared
        self._watchers: dict[Watcher, None] | None = None
        self._append_watchers: dict[Watcher, None] | None = None

    def __str__(self) -> str:
        return f"{self.topic}-{self.index}"

    @property
    def usable(self) -> bool:
        return not (self.offline or self.deleted)

    @property
    def unconfirmed(self) -> bool:
        """Its log comes from the disk as it was found, and has not been compared with another."""
        return self.inherited_end >= 0

    def doubt(self) -> None:
        self.inherited_end = self.log.end_offset

    def confirm(self) -> None:
        self.inherited_end = -1

    @property
    def high_watermark(self) -> int:
        return self.log.high_watermark

    @property
    def last_stable_offset(self) -> int:
        unstable, committed = self.log.first_unstable_offset, self.log.high_watermark
        return committed if unstable is None else min(unstable, committed)

    @property
    def safe_end(self) -> int:
        return self.log.durable_offset if self.syncs_first else self.log.end_offset

    @property
    def knows_latest_offset(self) -> bool:
        """False while the last leader may have told of a higher watermark (KIP-207)."""
        return self.log.high_watermark >= self.epoch_start

    # Producers

    @property
    def is_smaller_than_min_isr(self) -> bool:
        return len(self.state.replicas) < self.config.min_insync_replicas

    def append(self, batch: memoryview, header: BatchHeader, now: int, acks_all: bool) -> int:
        """Append as leader and return the base offset: for a duplicate, the original's."""
        if not self.is_leader:
            raise self.refusal()
        if self.under_min_isr and acks_all:
            raise KafkaError(
                ErrorCode.NOT_ENOUGH_REPLICAS,
                f"{self} has {len(self.state.isr)} replicas in sync, under min.insync.replicas.",
            )
        log = self.log
        committed, old_end = log.high_watermark, log.end_offset
        try:
            base_offset = log.append(batch, header, self.leader_epoch, now)
        except StorageError:
            self.fail()
            raise
        if self._shared.count_append is not None and log.end_offset > old_end:
            self._shared.count_append(self.topic, log.end_offset - old_end, len(batch))
        if self.syncs_first:
            self._shared.sync_soon(self)
        else:
            if log.end_offset >= self.sync_at_offset:
                self._shared.sync_later(self)
            if self.followers is None:
                log.high_watermark = log.end_offset
            elif not self.followers.awaited:
                self._commit()
        if self._watchers and log.high_watermark != committed:
            self.notify()
        elif self._append_watchers:
            self._notify_of_append()
        return base_offset

    def outcome(self, end_offset: int, acks_all: bool, leader_epoch: int) -> ErrorCode | None:
        """The answer to an append that ends at `end_offset`, or None while it has to wait."""
        if leader_epoch != self.leader_epoch or not self.is_leader:
            return self.refusal().code
        log = self.log
        if log.high_watermark >= end_offset:
            return _NONE
        if acks_all:
            return ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND if self.under_min_isr else None
        if self.syncs_first and log.durable_offset < end_offset:
            return None
        if self.followers and not self._shared.cluster.lease.holds():
            return ErrorCode.NOT_LEADER_OR_FOLLOWER
        return _NONE

    async def committed(self, end_offset: int, leader_epoch: int, deadline: float) -> None:
        """Wait until acks=all would be answered, and raise if that answer is an error."""
        code = self.outcome(end_offset, True, leader_epoch)
        if code is None:
            with trio.move_on_at(deadline):
                while (code := self.outcome(end_offset, True, leader_epoch)) is None:
                    await self.changed()
        if code is not _NONE:
            raise KafkaError(ErrorCode.REQUEST_TIMED_OUT if code is None else code)

    def refusal(self, leader_epoch: int = -1) -> KafkaError:
        """Why it cannot serve as the leader of that epoch (KIP-320)."""
        if self.offline:
            return KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, f"The log of {self} is offline.")
        if 0 <= leader_epoch < self.leader_epoch:
            return KafkaError(ErrorCode.FENCED_LEADER_EPOCH)
        if leader_epoch > self.leader_epoch:
            return KafkaError(ErrorCode.UNKNOWN_LEADER_EPOCH)
        return KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER)

    async def delete_before(self, offset: int, deadline: float) -> int:
        """Move the log's start, and wait until it has moved, durably, on every live replica."""
        await self.loaded()
        if not self.is_leader:
            raise self.refusal()
        epoch = self.leader_epoch
        if not 0 <= offset <= self.log.high_watermark:
            raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE)
        self.log.advance_start(offset)
        self.notify()
        self._shared.checkpoint_soon()
        with trio.move_on_at(deadline):
            while self.is_leader and self.leader_epoch == epoch:
                if (low_watermark := self._low_watermark()) >= offset:
                    return low_watermark
                await self.changed()
            raise self.refusal()
        raise KafkaError(ErrorCode.REQUEST_TIMED_OUT)

    def _low_watermark(self) -> int:
        image = self._shared.cluster.image
        followers = self.followers.by_id.values() if self.followers else ()
        starts = [each.start_offset for each in followers if image.is_live(each.node_id)]
        return min([self.log.start_offset, *starts])

    # Watchers

    def watch(self, callback: Watcher, appends: bool = False) -> None:
        """Call back once, when an offset or the role changes. It should only wake its owner.

        An append that commits nothing counts only with `appends`: it is news only to followers.
        """
        if appends:
            self._append_watchers = self._append_watchers or {}
            self._append_watchers[callback] = None
        else:
            self._watchers = self._watchers or {}
            self._watchers[callback] = None

    def unwatch(self, callback: Watcher) -> None:
        if self._watchers:
            self._watchers.pop(callback, None)
        if self._append_watchers:
            self._append_watchers.pop(callback, None)

    def notify(self) -> None:
        watchers, self._watchers = self._watchers, None
        for callback in watchers or ():
            callback()
        if self._append_watchers:
            self._notify_of_append()

    def _notify_of_append(self) -> None:
        watchers, self._append_watchers = self._append_watchers, None
        for callback in watchers or ():
            callback()

    async def changed(self) -> None:
        event = trio.Event()
        self.watch(event.set)
        try:
            await event.wait()
        finally:
            self.unwatch(event.set)

    async def loaded(self) -> None:
        """Wait while the log reads its files in the background."""
        while not self.log.is_loaded and self.log.must_wait():
            await self.changed()

    def _on_log_ready(self) -> None:
        self._shared.review_role(self)  # That wakes its watchers too.
        self._shared.checkpoint_soon()  # It saves what was rebuilt.

    # Followers, as their leader sees them

    def diverging(
        self, last_fetched_epoch: int, offset: int, follower: bool
    ) -> tuple[int, int] | None:
        """If a log that ends at `offset` is no prefix of this one: the latest epoch that both may
        hold, and where it ends here (KIP-279, KIP-595)."""
        if last_fetched_epoch < 0:
            return None
        if last_fetched_epoch == self.leader_epoch and offset <= self.log.end_offset:
            return None
        epoch, end_offset = self.log.end_of_epoch(last_fetched_epoch)
        if end_offset < 0 or offset < self.log.start_offset:
            raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE)
        # An end below the start is told as the start. A follower may differ in between.
        exact = self.log.epochs.end_of(epoch, self.log.end_offset)[1] if follower else end_offset
        return (epoch, end_offset) if epoch < last_fetched_epoch or exact < offset else None

    def follower_fetched(
        self, node_id: int, broker_epoch: int, offset: int, log_start: int
    ) -> bool:
        """A follower holds everything below `offset`. Returns whether it is in the ISR.

        Only for a fetch that is not diverging.
        """
        followers, log = self.followers, self.log
        if followers is None:
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"Broker {node_id} is no replica.")
        follower = followers.fetching(node_id, broker_epoch)
        if offset > log.end_offset:
            raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE)
        moved, follower.end_offset = offset != follower.end_offset, offset
        if not follower.in_sync:
            # The last leader may have committed all that this one had at its election.
            committed = max(log.high_watermark, self.epoch_start)
            if followers.admit(follower, committed, log.end_offset, self._shared.cluster.image):
                self._shared.to_propose.add(self)
            moved = True  # It may no longer be awaited.
        if (moved and self._commit()) or follower.start_offset != log_start:
            follower.start_offset = log_start
            self.notify()
        return follower.in_sync

    def throttled_for(self, node_id: int) -> float:
        """The seconds for which a follower gets no records. Writes never wait for such a one."""
        throttle = self._shared.leader_throttle
        if (
            self.followers is None
            or self.followers.awaits(node_id)
            or not throttle.covers(self.config, self.index)
        ):
            return 0.0
        return throttle.pause(trio.current_time())

    def sent_to(self, node_id: int, size: int, next_offset: int) -> None:
        """Records of a topic with throttled replicas are on their way to a follower."""
        throttle, followers = self._shared.leader_throttle, self.followers
        if followers is None:
            return
        if throttle.covers(self.config, self.index):
            throttle.spend(size, trio.current_time(), in_sync=followers.awaits(node_id))
        # They leave it behind, so its own throttle may keep it from asking for more.
        if next_offset < self.high_watermark and followers.stop_joining(node_id) and self._commit():
            self.notify()

    def review_followers(self, now: float, max_lag: float) -> None:
        if self.followers and self.is_leader:
            if self.followers.review(self.log.end_offset, now, max_lag):
                self._shared.to_propose.add(self)
            if self._commit():
                self.notify()

    def proposal_settled(self, proposal: IsrProposal) -> None:
        if self.followers:
            self.followers.settle(proposal)
            if self._commit():
                self.notify()

    def _commit(self) -> bool:
        """Raise the high watermark as far as is safe, and say whether it rose."""
        # Below the minimum, those that left the ISR can still be elected (KIP-966).
        if self.under_min_isr or not self.is_leader:
            return False
        log = self.log
        offset = log.durable_offset if self.syncs_first else log.end_offset
        if self.followers:
            for follower in self.followers.awaited:
                if follower.end_offset < offset:
                    offset = follower.end_offset
        if offset <= log.high_watermark:
            return False
        log.high_watermark = offset
        return True

    # The broker's own tasks

    def configure(self, config: TopicSettings) -> None:
        self.config = self.log.config = config
        shared = self._shared
        # With flush.messages=1 Kafka too syncs before it answers.
        self.syncs_first = shared.durable and (
            shared.flush_before_ack or config.flush_messages == 1
        )
        self.schedule_sync()

    def replace_log(self, log: Log) -> None:
        """Go on with a reopened log. It must not have led in the present epoch."""
        self.log, self.offline = log, bool(log.offline)
        log.on_offline, log.on_journaled = self.fail, self._journaled
        log.on_ready = self._on_log_ready
        self.leader_epoch = -1
        self.doubt()
        self.schedule_sync()

    def assume_role(self, leads: bool, min_isr: int, now: float) -> None:
        """Act on `state`. Even the leader that it names may be told not to lead for now."""
        log, state = self.log, self.state
        if state.leader_epoch != self.leader_epoch:
            self.leader_epoch, self.epoch_start = state.leader_epoch, log.end_offset
            self.followers = None
        if leads:
            log.epochs.assign(self.leader_epoch, self.epoch_start)
            if self.followers is None and len(state.replicas) > 1:
                self.followers = Followers(state)
        if self.followers:
            self.followers.update(state, log.end_offset, now)
        self.is_leader = leads
        self.under_min_isr = len(state.isr) < min(min_isr, len(state.replicas))
        self._commit()
        self.notify()

    def stop(self) -> None:
        self.is_leader = False
        self.notify()

    def delete(self) -> None:
        self.deleted = True
        # A cycle would keep both until a collection, and those are rare.
        self.log.on_offline = self.log.on_ready = self.log.on_journaled = None
        self.stop()

    def schedule_sync(self) -> None:
        log = self.log
        if log.durable_offset < log.end_offset:
            if self.syncs_first:
                self._shared.sync_soon(self)
            elif log.end_offset >= self.sync_at_offset:
                self._shared.sync_later(self)

    def synced(self) -> None:
        self._commit()
        self.notify()

    def _journaled(self) -> None:
        if self.log.needs_own_sync:  # The journal has failed.
            self.schedule_sync()
        self._commit()
        if self._watchers or self._append_watchers:
            self.notify()

    def fail(self) -> None:
        """The disk has refused something. If that leaves the log in doubt, stop at once."""
        if self.log.offline:
            self.offline = True
            self.stop()
        self._shared.to_mend.add(self)
