"""Cuts the power before every I/O of a workload, and looks for what was promised by then."""

from random import Random

import pytest
from klamm.protocol.errors import KafkaError
from klamm.storage.log import upkeep
from klamm.storage.removal import Reason
from simulation.machine.disk import SimulatedDisk, SimulatedFile
from simulation.machine.windows_rules import plain
from support.logs import (
    NOW,
    append,
    called_by,
    commit,
    contents,
    open_directory,
    open_log,
    rewrite_keeping,
    run,
)


@pytest.fixture(autouse=True)
def save_often(monkeypatch):
    monkeypatch.setattr(upkeep, "_WORTH_SAVING_BYTES", 100)


class Workload:
    """Each step withdraws its promises before it begins, and makes new ones when it has ended."""

    def __init__(self, seed, cuts_per_io=1, windows=False):
        self.random = Random(seed)
        self.disk = SimulatedDisk(Random(seed), windows=windows)
        self.disk.before_io = self.cut_power
        self.cuts_per_io = cuts_per_io
        self.cuts = 0
        self.topic_id = b"1" * 16
        self.forget()

    def forget(self):
        self.acknowledged = {}
        self.written = set()
        self.start = 0
        self.sequence = 0
        self.retry = None

    def cut_power(self, operation, path):
        if operation not in ("open", "read"):
            for _ in range(self.cuts_per_io):
                self.cuts += 1
                try:
                    self.check(self.disk.after_power_cut(self.random))
                except KafkaError as error:
                    # Or the workload's own log would take it for its disk's.
                    raise AssertionError(f"before {operation} of {path}") from error

    def check(self, disk):
        directory = open_directory(disk)
        if self.acknowledged:
            assert directory.partitions() == [("events", 0, self.topic_id)]
        log = open_log(directory, topic_id=self.topic_id)
        assert not log.offline
        found = contents(log)
        assert found.items() >= self.acknowledged.items()
        assert found.items() <= self.written
        assert log.start_offset >= self.start
        if self.retry and self.retry[1] in self.acknowledged:
            sequence, offset = self.retry
            assert (
                append(log, b"", producer_id=7, producer_epoch=0, base_sequence=sequence) == offset
            )

    def open(self):
        self.directory = open_directory(self.disk)
        self.log = open_log(self.directory, topic_id=self.topic_id)

    def produce(self, count, acknowledge=True):
        if count > 4:  # Only the last five batches are remembered.
            self.retry = None
        for _ in range(count):
            record = self.log.end_offset, self.random.randbytes(60)
            self.written.add(record)
            append(
                self.log, record[1], producer_id=7, producer_epoch=0, base_sequence=self.sequence
            )
            self.sequence += 1
        if acknowledge:
            commit(self.log)
            self.acknowledge()

    def acknowledge(self):
        self.acknowledged = contents(self.log)
        self.retry = self.sequence - 1, self.log.end_offset - 1

    def withdraw(self, offsets):
        for offset in offsets:
            self.acknowledged.pop(offset, None)

    def compact(self):
        old = self.log.segments[:3]
        dropped = range(old[0].base_offset + 1, old[-1].end_offset, 2)
        self.withdraw(dropped)
        assert self.log.swap(rewrite_keeping(self.log, old, lambda h: h.base_offset not in dropped))

    def truncate(self, count):
        end = self.log.end_offset - count
        self.withdraw(range(end, end + count))
        self.log.truncate_to(end)
        self.written = {record for record in self.written if record[0] < end}
        self.sequence -= count

    def delete_records(self, offset):
        self.withdraw(range(offset))
        self.log.advance_start(offset)
        self.start = offset

    def retain(self, size):
        self.log.config.retention_bytes = size
        self.log.apply_retention(NOW)
        self.withdraw(range(self.log.start_offset))

    def checkpoint(self):
        run(self.directory.checkpoint())

    def run(self):
        self.open()
        self.produce(6, acknowledge=False)
        self.produce(1)
        self.produce(9)
        self.checkpoint()
        self.compact()
        self.produce(6)
        self.checkpoint()
        self.truncate(1)
        self.truncate(5)
        self.produce(3)
        self.delete_records(2)
        self.checkpoint()

        # After a kill, recovery's word is an acknowledgement: a retry is told that it is stored.
        self.produce(4, acknowledge=False)
        self.disk.kill()
        self.open()
        self.acknowledge()

        self.produce(4)
        self.retain(700)
        self.checkpoint()
        self.directory.close()
        self.open()
        self.produce(2)

        self.acknowledged, self.start = {}, 0
        self.log.restart_at(100)
        self.written, self.start = set(), 100
        self.produce(2)
        self.checkpoint()

        self.acknowledged, self.start = {}, 0
        self.directory.remove_log(self.log, Reason.DELETED)
        self.topic_id = b"2" * 16
        self.forget()
        self.log = open_log(self.directory, topic_id=self.topic_id)
        self.produce(5)
        self.checkpoint()
        self.directory.close()


@pytest.mark.parametrize(("seed", "windows"), [(0, False), (1, False), (2, False), (3, True)])
def test_what_was_acknowledged_survives_a_power_cut_at_any_io(seed, windows):
    workload = Workload(seed, windows=windows)
    workload.run()
    assert workload.cuts > 200


@pytest.mark.parametrize(
    ("function", "path"),
    [
        ("Disk.make_directories", "/"),
        ("SyncJob.run", ".log"),
        ("SyncJob.run", "events-0"),
        ("SyncJob.run", "/data"),
        ("Log.recover", ".log"),
        ("Rewrite.seal", ".cleaned"),
        ("Folder.mark_truncation", "events-0"),
        ("Log.truncate_to", ".log"),
        ("Log.advance_start", "events-0"),
        ("Log.restart_at", "events-0"),
    ],
)
def test_the_workload_fails_without_each_sync(monkeypatch, function, path):
    workload = Workload(0, cuts_per_io=0)
    sync, sync_directory = SimulatedFile.sync, SimulatedDisk.sync_directory

    def is_removed(disk, synced):
        if disk is workload.disk and plain(synced).endswith(path) and called_by(function):
            workload.cuts_per_io = 10
            return True
        return False

    monkeypatch.setattr(
        SimulatedFile, "sync", lambda file: is_removed(file._disk, file._path) or sync(file)
    )
    monkeypatch.setattr(
        SimulatedDisk,
        "sync_directory",
        lambda disk, synced: is_removed(disk, synced) or sync_directory(disk, synced),
    )
    with pytest.raises(AssertionError):
        workload.run()
