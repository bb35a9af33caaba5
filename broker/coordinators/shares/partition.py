"""A share group's window on a partition, joined to the log that this broker leads."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator

from msgspec import Struct

from ....protocol.errors import KafkaError
from ....protocol.messages import read_share_group_state as reading
from ....protocol.messages import write_share_group_state as writing
from ....protocol.records import HEADER_SIZE, BatchHeader, read_header
from ....storage.log.timestamps import Walks
from ....storage.segment.region import Region
from ...config import GroupSettings
from ...config.keys.group import reset_duration_ms
from ...replication.replica import Replica
from .ranges import Span, count_done
from .records import NO_OFFSET, to_batches, to_spans
from .window import Window


class Offer(Struct):
    """Records that a member could acquire. It is good only until the next await."""

    first: int
    stop: int
    region: Region
    #: Whether the log has more, so that waiting would not make the offer larger.
    is_full: bool


class SharePartition:
    """Lives for one leader epoch and one state epoch at most.

    A change takes effect here at once and raises `version`. Nothing that rests on it is told to a
    client until `saved_version` has caught up.
    """

    window: Window

    def __init__(self, group_id: str, replica: Replica) -> None:
        self.group_id = group_id
        self.id = replica.topic_id, replica.index
        self.replica = replica
        self.leader_epoch = replica.leader_epoch
        self.state_epoch = -1
        self.version = self.saved_version = 0
        self.sessions = 0
        self.loaded = False
        self.closed = False
        self.sends_dead_letters = False
        #: Why the coordinator would not give the state, when last asked.
        self.refusal: KafkaError | None = None
        #: Called, and kept, when there may be more to acquire.
        self.watchers: dict[Callable[[], None], None] = {}

    @property
    def is_current(self) -> bool:
        replica = self.replica
        return not self.closed and replica.is_leader and replica.leader_epoch == self.leader_epoch

    @property
    def is_saved(self) -> bool:
        return self.saved_version == self.version

    def changed(self) -> None:
        self.version += 1
        self.notify()

    def notify(self) -> None:
        for watcher in self.watchers:
            watcher()

    # Stored state

    def load(
        self, stored: reading.PartitionResult, now: int, rules: GroupSettings, walks: Walks
    ) -> None:
        """If `walks` raises PutOff, nothing has changed."""
        start = stored.start_offset
        if start == NO_OFFSET:
            start = self._first_offset(now, rules.share_auto_offset_reset, walks)
            self.version += 1  # "Latest" must not come to mean a later offset after a restart.
        self.window = Window(start, to_spans(stored.state_batches))
        self.state_epoch = stored.state_epoch
        self.loaded, self.refusal = True, None
        self.notify()

    def _first_offset(self, now: int, strategy: str, walks: Walks) -> int:
        log = self.replica.log
        if strategy == "earliest":
            return log.start_offset
        duration = reset_duration_ms(strategy)
        if duration is not None:
            match = log.offset_for_time(max(now - duration, 0), log.high_watermark, walks)
            if match is not None:
                return match[0]
        return log.high_watermark

    def to_store(self) -> writing.PartitionData:
        spans = self.window.durable_spans()
        return writing.PartitionData(
            partition=self.replica.index,
            state_epoch=self.state_epoch,
            leader_epoch=self.leader_epoch,
            start_offset=self.window.start,
            delivery_complete_count=min(count_done(spans), 2**31 - 1),
            state_batches=to_batches(spans, writing.StateBatch),
        )

    # Handing out records

    def skip_deleted(self) -> bool:
        """Follow the start of the log, as must be done before an offer. True if it had moved."""
        start = self.replica.log.start_offset
        if not self.loaded or self.window.start >= start:
            return False
        self.window.advance(start)
        self.version += 1
        return True

    def offer(
        self, most: int, exactly: bool, max_bytes: int, oversize: bool, rules: GroupSettings
    ) -> Offer | None:
        """About `most` records in whole batches, or `exactly` no more than that."""
        replica, window = self.replica, self.window
        log = replica.log
        below = replica.last_stable_offset if _reads_committed(rules) else replica.high_watermark
        run = window.next_run(most, rules)
        if run is None or run[0] >= below:
            return None
        first, stop, suspect = run
        last_batch = log.read(stop - 1, 0, below, True) if stop < below else None
        region = log.read(
            first, max_bytes, last_batch.next_offset if last_batch else below, oversize
        )
        if region is None:
            return None
        stop = min(stop, region.next_offset) if exactly or suspect else region.next_offset
        return Offer(first, stop, region, stop < below)

    def acquire(self, offer: Offer, member: str, now: int, rules: GroupSettings) -> list[Span]:
        """Nothing, if the offer held only offsets to pass over."""
        region = offer.region
        aborted = []
        if _reads_committed(rules):
            aborted = self.replica.log.aborted_transactions(offer.first, region.next_offset)
        may_be_hollow = aborted or region.segment.has_gaps
        if may_be_hollow and (hollow := list(_hollow_ranges(region, offer.first, aborted))):
            self.window.archive(hollow)
            self.changed()
        taken = self.window.acquire(member, offer.first, offer.stop, now, rules)
        if taken and len(self.replica.state.replicas) > 1:
            # Another broker may lead by now, and have confirmed these records as done. It would
            # have fenced this one at the coordinator, which a write finds out.
            self.version += 1
        return taken


def in_runs(spans: list[Span], region: Region, size: int) -> Iterator[Span]:
    """First deliveries, cut where a batch begins `size` or more records after the last cut."""
    starts = [header.base_offset for header in _headers(region)]
    for first, stop, lock in spans:
        if lock.deliveries == 1:
            for start in starts[bisect_right(starts, first) : bisect_left(starts, stop)]:
                if start - first >= size:
                    yield first, start, lock
                    first = start
        yield first, stop, lock


def _headers(region: Region) -> Iterator[BatchHeader]:
    position = 0
    while position < len(region):
        header = read_header(region.read_at(position, HEADER_SIZE))
        position += header.size
        yield header


def _reads_committed(rules: GroupSettings) -> bool:
    return rules.share_isolation_level == "read_committed"


def _hollow_ranges(
    region: Region, offset: int, aborted: list[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """The offsets with no record to deliver: compacted away, aborted, or of a marker."""
    starts: dict[int, list[int]] = {}  # By producer, those of its aborted transactions in order.
    for producer_id, first_offset in aborted:
        starts.setdefault(producer_id, []).append(first_offset)
    for header in _headers(region):
        pending = starts.get(header.producer_id) if header.is_transactional else None
        is_aborted = pending and pending[0] <= header.base_offset
        if pending and is_aborted and header.is_control:
            del pending[0]
        is_hollow = is_aborted or header.is_control or not header.count
        stop = header.last_offset + 1 if is_hollow else header.base_offset
        if stop > offset:
            yield offset, stop
        offset = header.last_offset + 1
    if offset < region.next_offset:
        yield offset, region.next_offset
