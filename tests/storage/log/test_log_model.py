"""Holds the log to a list of batches, through everything that can happen to it."""

from random import Random
from typing import NamedTuple

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from klamm.protocol.records import Record, build_batch, build_marker, iter_batches, stamp
from klamm.storage.log import upkeep
from klamm.storage.segment import segment
from pytest import fixture
from simulation.machine.disk import SimulatedDisk
from support.logs import (
    NOW,
    append_batch,
    batches_of,
    make_durable,
    open_directory,
    open_journal,
    open_log,
    rewrite_keeping,
    run,
)

# Arguments are drawn from a seed: most must fit the log's state, and this way none is wasted.
seeds = st.integers(0, 1 << 32).map(Random)


@fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(segment, "_RECENT_BOUNDARIES", 1)
    monkeypatch.setattr(upkeep, "_WORTH_SAVING_BYTES", 100)


class Batch(NamedTuple):
    base: int
    times: list[int]
    data: bytes
    epoch: int
    producer: int = -1
    commits: bool | None = None

    @property
    def end(self):
        return self.base + len(self.times)


class LogModel(RuleBasedStateMachine):
    @initialize(random=seeds)
    def begin(self, random):
        self.disk = SimulatedDisk(random, descriptor_limit=32, windows=random.random() < 0.5)
        self.batches = []
        self.start = self.end = self.epoch = 0
        self.jobs = []
        self.journal_bytes = random.choice([0, 1500, 20_000])
        self.open()

    def open(self):
        self.jobs.clear()
        self.directory = open_directory(self.disk)
        self.log = open_log(self.directory)
        if self.journal_bytes:
            open_journal(self.directory, self.journal_bytes)

    def make_durable(self):
        if len(self.jobs) == 3:  # The journal has one write under way at a time.
            run(self.jobs.pop())
        high_watermark = self.log.high_watermark
        make_durable(self.directory, self.log)
        self.log.high_watermark = high_watermark

    def transactions(self):
        """The first offset of each open one by producer, and the aborted ones."""
        begun, aborted = {}, []
        for batch in self.batches:
            if batch.commits is not None:
                first = begun.pop(batch.producer, None)
                if first is not None and not batch.commits:
                    aborted.append((batch.producer, first, batch.base))
            elif batch.producer >= 0:
                begun.setdefault(batch.producer, batch.base)
        return begun, aborted

    def new_batch(self, random, base):
        self.epoch += random.random() < 0.1
        producer, commits = random.choice([-1, -1, -1, 1, 2]), None
        times = [NOW + base + random.randrange(-9, 9) for _ in range(random.randint(1, 3))]
        if producer >= 0 and random.random() < 0.4:
            commits, times = random.random() < 0.5, times[:1]
            data = build_marker(producer, 0, commits, 0, times[0])
        else:
            records = [Record(None, random.randbytes(random.randrange(40)), (), t) for t in times]
            data = build_batch(
                records, NOW, producer_id=producer, producer_epoch=0, transactional=producer >= 0
            )
        stamp(data, base, self.epoch)
        self.batches.append(Batch(base, times, bytes(data), self.epoch, producer, commits))
        self.end = self.batches[-1].end
        return data

    @rule(random=seeds)
    def append(self, random):
        for _ in range(random.randint(1, 12)):
            base = self.end
            assert append_batch(self.log, self.new_batch(random, base), self.epoch) == base

    @rule(random=seeds)
    def acknowledge_each_and_lose_power(self, random):
        """A segment's first batch bypasses the journal, so only small steps leave much to it."""
        for _ in range(random.randint(2, 4)):
            append_batch(self.log, self.new_batch(random, self.end), self.epoch)
            self.make_durable()
        self.disk.power_cut()
        self.open()

    @rule(random=seeds)
    def copy_from_a_leader(self, random):
        gaps = random.choices([0, 0, 0, 3], k=random.randint(1, 12))
        data = b"".join(self.new_batch(random, self.end + gap) for gap in gaps)
        self.log.append_replicated(data + data[: random.randrange(61)], NOW)

    @rule(random=seeds)
    def commit(self, random):
        self.make_durable()
        self.log.high_watermark = random.choice(
            [self.end, random.randint(self.log.high_watermark, self.end)]
        )

    @rule(random=seeds)
    def truncate(self, random):
        offset = random.randint(max(0, self.end - 25), self.end)
        self.log.truncate_to(offset)
        self.batches = [batch for batch in self.batches if batch.end <= offset]
        last = self.batches[-1].end if self.batches else 0
        assert min(last, offset) <= self.log.end_offset <= offset
        self.end = self.log.end_offset
        if self.end <= self.start and not self.log.size:
            self.start = self.end
        assert self.end >= self.start

    @rule(random=seeds)
    def delete_records(self, random):
        self.start = random.randint(self.start, self.log.high_watermark)
        self.log.advance_start(self.start)

    @rule(random=seeds)
    def retain(self, random):
        limit = self.log.config.retention_bytes = random.randrange(3000)
        before = self.log.size
        self.log.apply_retention(NOW)
        self.log.config.retention_bytes = -1
        assert self.log.size >= min(limit, before)
        assert self.start <= self.log.start_offset <= self.log.high_watermark
        self.start = self.log.start_offset
        self.checkpoint()

    @precondition(lambda self: self.log.size > 1200)
    @rule(random=seeds)
    def compact(self, random):
        closed = [s for s in self.log.segments[:-1] if s.end_offset <= self.log.synced_offset]
        if not closed:
            return
        first = random.randrange(len(closed))
        old = closed[first : first + random.randint(1, 3)]
        offsets = range(old[0].base_offset, old[-1].end_offset)
        dropped = {
            batch.base
            for batch in self.batches
            if batch.base in offsets and batch.producer < 0 and random.random() < 0.5
        }
        rewrite = rewrite_keeping(self.log, old, lambda h: h.count and h.base_offset not in dropped)
        assert self.log.swap(rewrite)
        self.log.folder.sync()  # Or a power cut may rightly bring the dropped batches back.
        self.batches = [batch for batch in self.batches if batch.base not in dropped]

    @rule()
    def checkpoint(self):
        self.finish_jobs()
        run(self.directory.checkpoint())

    @rule()
    def plan_jobs(self):
        """They run only after whatever the next steps do."""
        if not self.jobs:
            self.jobs = [self.log.plan_sync(), self.directory.checkpoint()]
            self.jobs.append(self.directory.journal.plan_write())

    @rule()
    def finish_jobs(self):
        while self.jobs:
            run(self.jobs.pop())

    @rule(how=st.sampled_from(["close", "kill", "power_cut"]))
    def reopen(self, how):
        if how == "close":
            self.finish_jobs()
            self.directory.close()
            assert not self.disk.open_files
        elif how == "kill":
            self.disk.kill()
        else:
            self.make_durable()
            self.disk.power_cut()
        self.open()

    @invariant()
    def has_the_offsets(self):
        log = self.log
        assert (log.offline, log.start_offset, log.end_offset) == ("", self.start, self.end)
        assert self.start <= log.high_watermark <= self.end

    @rule(random=seeds)
    def look(self, random):
        live = [batch for batch in self.batches if batch.end > self.start]
        stored = batches_of(self.log, random.randrange(700))
        assert [bytes(data) for header, data in stored if header.count] == [b.data for b in live]
        for batch in live:
            assert batch.epoch == self.log.epochs.epoch_at(batch.end - 1)
        for _ in range(5):
            offset, below = sorted(random.randint(self.start, self.end) for _ in range(2))
            self.check_read(live, offset, below, random.randrange(500), random.random() < 0.5)
            self.check_times(live, NOW + offset, below)
            self.check_transactions(offset, below)

    def check_read(self, live, offset, below, limit, at_least_one):
        wanted = [batch for batch in live if offset < batch.end <= below]
        region = self.log.read(offset, limit, below, at_least_one)
        if region is None:
            assert not wanted or not at_least_one
            return
        found = list(iter_batches(region.read()))
        assert sum(len(data) for _, data in found) == len(region)
        assert len(region) <= limit or (at_least_one and len(found) == 1)
        assert offset < region.next_offset <= below
        assert [bytes(data) for header, data in found if header.count] == [
            batch.data for batch in wanted if batch.end <= region.next_offset
        ]

    def check_times(self, live, time, below):
        records = [
            (offset, own, batch.epoch)
            for batch in live
            for offset, own in enumerate(batch.times, batch.base)
            if self.start <= offset < below
        ]
        assert self.log.offset_for_time(time, below) == next(
            (record for record in records if record[1] >= time), None
        )
        latest = max(records, key=lambda record: record[1], default=None)
        assert self.log.offset_of_max_time(below) == latest

    def check_transactions(self, offset, below):
        """Of a transaction that began below the start, a crash may leave no memory."""
        begun, aborted = self.transactions()
        if offset < below:
            found = self.log.aborted_transactions(offset, below)
            wanted = [
                (id, first) for id, first, last in aborted if first < below and last >= offset
            ]
            assert self.hidden(found, offset, below) == self.hidden(wanted, offset, below)
        unstable = self.log.first_unstable_offset
        for batch in self.batches:
            if batch.end > self.start and batch.base >= begun.get(batch.producer, self.end):
                assert unstable is not None and unstable <= max(batch.base, self.start)
        if not begun and self.log.high_watermark == self.end:
            assert unstable is None

    def hidden(self, aborted, offset, below):
        """The batches that a consumer would skip, given a list of aborted transactions."""
        waiting, aborting, hidden = sorted(aborted, key=lambda each: each[1]), set(), []
        for batch in self.batches:
            if offset < batch.end <= below:
                while waiting and waiting[0][1] < batch.end:
                    aborting.add(waiting.pop(0)[0])
                if batch.commits is not None:
                    aborting.discard(batch.producer)
                elif batch.producer in aborting:
                    hidden.append(batch.base)
        return hidden

    def teardown(self):
        if hasattr(self, "log"):
            self.look(Random(0))


TestLogModel = LogModel.TestCase
TestLogModel.settings = settings(
    max_examples=150, stateful_step_count=40, deadline=None, derandomize=True, database=None
)
