"""Random work on several logs that share a journal, with the power cut before every I/O."""

import errno
import sys
from contextlib import suppress
from random import Random

import pytest
from klamm.storage.errors import StorageError
from klamm.storage.log import journaling, recovery
from klamm.storage.log.log import Log
from klamm.storage.removal import Reason
from simulation.machine.disk import SimulatedDisk, SimulatedFile
from support.logs import (
    NOW,
    append,
    called_by,
    contents,
    open_directory,
    open_log,
    rewrite_keeping,
    run,
)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(journaling, "_LARGEST_PIECE", 400)


class Partition:
    """A log, what must be in it after a crash, and all that may be."""

    def __init__(self, directory, index, topic_id):
        self.index, self.topic_id = index, topic_id
        self.acknowledged, self.written = {}, {}
        self.compacted_to = 0
        self.open(directory)

    def open(self, directory):
        self.log = open_log(directory, "events", self.index, self.topic_id, segment_bytes=900)

    def acknowledge(self):
        log = self.log
        self.acknowledged = {
            at: value
            for at, value in self.written.items()
            if log.start_offset <= at < log.durable_offset
        }

    def withdraw(self, offsets):
        self.acknowledged = {at: v for at, v in self.acknowledged.items() if at not in offsets}

    def forget(self, offsets):
        self.written = {at: v for at, v in self.written.items() if at not in offsets}


class Workload:
    def __init__(self, seed, windows=False):
        self.random = Random(seed)
        self.disk = SimulatedDisk(Random(seed), windows=windows)
        self.capacity = self.random.choice((1500, 6000))
        self.partitions, self.jobs = [], {}
        self.cuts = self.journaled = 0
        self.directory = open_directory(self.disk)
        self.directory.close()  # Only a new directory may have lost data for no reason.
        self.directory = open_directory(self.disk)
        self.partitions = [Partition(self.directory, index, b"1" * 16) for index in range(2)]
        self.disk.before_io = self.cut_power

    def cut_power(self, operation, path):
        if operation not in ("open", "read"):
            self.cuts += 1
            directory = open_directory(self.disk.after_power_cut(self.random))
            assert not directory.may_have_lost_data, (operation, path)
            for each in self.partitions:
                log = open_log(directory, "events", each.index, each.topic_id)
                assert not log.offline, (operation, path)
                found = contents(log).items()
                assert each.acknowledged.items() <= found <= each.written.items(), (operation, path)

    def begin(self, key, plan):
        if key not in self.jobs and (job := plan()):
            self.jobs[key] = job

    def finish(self, key):
        if job := self.jobs.pop(key, None):
            run(job)
            for each in self.partitions:
                each.acknowledge()
                each.log.high_watermark = each.log.durable_offset
                self.journaled += each.log.durable_offset > each.log.synced_offset

    def produce(self, each):
        for _ in range(self.random.randint(1, 2)):
            value = self.random.randbytes(self.random.choice((20, 20, 20, 20, 20, 380)))
            each.written[each.log.end_offset] = value
            append(each.log, value)
        self.begin("journal", lambda: self.directory.plan_journal(self.capacity))
        self.begin("journal", self.directory.journal.plan_write)
        if each.log.needs_own_sync:
            self.begin(each, each.log.plan_sync)
        for key in list(self.jobs):
            if self.random.random() < 0.7:
                self.finish(key)

    def sync(self, each):
        self.finish(each)
        self.begin(each, each.log.plan_sync)
        self.finish(each)

    def truncate(self, each):
        log = each.log
        # A crash in a cut into compacted records may rightly undo their compaction.
        end = max(log.start_offset, each.compacted_to, log.end_offset - self.random.randint(1, 4))
        cut = range(end, log.end_offset)
        each.withdraw(cut)
        log.truncate_to(end)
        each.forget(cut)

    def compact(self, each):
        log = each.log
        if old := [s for s in log.segments[:-1] if s.end_offset <= log.synced_offset][-2:]:
            dropped = range(old[0].base_offset, old[-1].end_offset, 2)
            each.withdraw(dropped)
            assert log.swap(rewrite_keeping(log, old, lambda h: h.base_offset not in dropped))
            log.folder.sync()
            each.compacted_to = old[-1].end_offset
            each.forget(dropped)

    def roll(self, each):
        self.sync(each)
        each.log.roll(NOW)
        self.compact(each)

    def delete_records(self, each):
        offset = self.random.randint(each.log.start_offset, each.log.high_watermark)
        each.withdraw(range(offset))
        each.log.advance_start(offset)
        each.forget(range(offset))
        run(self.directory.checkpoint())

    def make_again(self, each):
        """With the same topic id, as when a replica moves away and back."""
        self.finish(each)
        each.acknowledged = {}
        self.directory.remove_log(each.log, Reason.DELETED)
        run(self.directory.checkpoint())
        each.written, each.compacted_to = {}, 0
        each.open(self.directory)

    def fail_a_sync(self, each):
        self.finish(each)
        log = each.log
        if job := log.plan_sync():
            self.disk.fail_once("sync", errno.EIO, path=f"events-{each.index}/0")
            with pytest.raises(StorageError):
                run(job)
            each.log = self.directory.reopen(log, NOW)
            each.forget(range(each.log.end_offset, sys.maxsize))

    def restart(self, each):
        self.jobs.clear()
        self.disk.kill()
        self.directory = open_directory(self.disk)
        for partition in self.partitions:
            partition.open(self.directory)
            partition.acknowledge()

    def run(self, steps=60):
        rare = [self.sync, self.truncate, self.compact, self.roll, self.delete_records]
        rare += [self.make_again, self.fail_a_sync, self.restart]
        for _ in range(steps):
            step = self.produce if self.random.random() < 0.75 else self.random.choice(rare)
            step(self.random.choice(self.partitions))
        for key in list(self.jobs):
            self.finish(key)
        self.directory.close()
        assert not [name for name in self.disk.list_directory("/data") if "journal" in name]


@pytest.mark.parametrize("seed", range(6))
def test_what_was_acknowledged_survives_and_nothing_removed_comes_back(seed):
    workload = Workload(seed, windows=seed % 3 == 0)
    workload.run()
    assert workload.cuts > 100 and workload.journaled > 10


def some_seed_fails():
    with pytest.raises(AssertionError):
        for seed in range(20):
            Workload(seed).run()
    return True


@pytest.mark.parametrize(
    "function", ["Journal._store", "Journal._create", "Journal._remove_files", "write_back"]
)
def test_it_does_not_without_each_of_the_journals_syncs(monkeypatch, function):
    for owner, name in (SimulatedFile, "sync"), (SimulatedDisk, "sync_directory"):
        sync = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, s=sync: called_by(function) or s(*given))
    assert some_seed_fails()


def count_any_frame(log):
    with suppress(AttributeError):
        log.durable_offset = max(log.durable_offset, log._journaling.stored[1])


@pytest.mark.parametrize(
    ("owner", "rule", "without"),
    [
        (Log, "_count_journal", count_any_frame),
        (Log, "_drop_journal_marks", lambda log: None),
        (recovery, "MARK_SUFFIX", ".never"),
    ],
)
def test_it_does_not_without_each_rule(monkeypatch, owner, rule, without):
    monkeypatch.setattr(owner, rule, without)
    assert some_seed_fails()
