"""Long reading is done in parts, none of them on the event loop, and may be cut short anywhere."""

from functools import partial
from random import Random

import outcome
import pytest
from klamm.storage import steps
from klamm.storage.errors import Damage, StorageError
from klamm.storage.removal import Reason
from klamm.storage.steps import LogBusy
from simulation.machine.disk import SimulatedDisk
from support.logs import append, commit, contents, open_directory, open_log, run
from support.work import Work

COUNT = 300
CONFIG = {"segment_bytes": 12_000}


class Threads:
    def __init__(self):
        self.jobs = []

    def submit(self, part, done):
        self.jobs.append((part, done))

    def run(self, most=10**6):
        """Returns the lines of Python in the longest stretch that the event loop would run."""
        longest = 0
        while self.jobs and (most := most - 1) >= 0:
            part, done = self.jobs.pop(0)
            result = outcome.capture(part)
            with Work() as work:
                done(result)
            longest = max(longest, work.lines)
        return longest


@pytest.fixture(autouse=True)
def little_is_slow(monkeypatch):
    monkeypatch.setattr(steps, "SLOW_BYTES", 500)


@pytest.fixture
def disk():
    disk = SimulatedDisk(Random(0))
    directory = open_directory(disk)
    log = open_log(directory, **CONFIG)
    for number in range(COUNT):
        append(log, b"%d" % number)
    commit(log)
    disk.written = contents(log)
    directory.close()
    return disk


def start(disk):
    directory, threads = open_directory(disk), Threads()
    directory.work_in_background(threads.submit)
    return directory, open_log(directory, **CONFIG), threads


def lose(disk, suffix):
    for name in disk.list_directory("/data/events-0"):
        if name.endswith(suffix):
            disk.remove(f"/data/events-0/{name}")


def patiently(threads, work):
    for _ in range(10):
        try:
            return work()
        except LogBusy:
            assert threads.run() < 10 * COUNT
    raise AssertionError("it stays busy")


@pytest.mark.parametrize("suffix", [".index", ".timeindex", ".summary"])
def test_lost_files_are_rebuilt_once_and_saved(disk, suffix):
    lose(disk, suffix)
    directory, log, threads = start(disk)
    with Work() as work, pytest.raises(LogBusy):
        contents(log)
    assert work.lines < 10 * COUNT
    with pytest.raises(LogBusy):
        contents(log)
    assert len(threads.jobs) == 1
    assert patiently(threads, lambda: contents(log)) == disk.written
    directory.close()
    assert not disk.open_files
    assert any(name.endswith(suffix) for name in disk.list_directory("/data/events-0"))


def test_a_log_takes_writes_while_an_old_index_is_rebuilt(disk):
    disk.remove(f"/data/events-0/{0:020}.index")
    _, log, threads = start(disk)
    patiently(threads, lambda: log.segments)
    with pytest.raises(LogBusy):
        log.read(0, 100, COUNT, True)
    append(log, b"more")
    assert log.read(COUNT, 100, COUNT + 1, True).next_offset == COUNT + 1


def test_damage_that_a_rebuild_finds_takes_the_log_offline(disk):
    disk.remove(f"/data/events-0/{0:020}.index")
    file = disk.open(f"/data/events-0/{0:020}.log")
    file.write_at(5000, bytes(200))
    file.close()
    _, log, threads = start(disk)
    patiently(threads, lambda: log.segments)
    with pytest.raises(LogBusy):
        contents(log)
    threads.run()
    assert log.offline and isinstance(log.failure, Damage)


@pytest.mark.parametrize("offset", [250, COUNT + 1])
def test_a_sync_may_fail_during_a_long_cut(disk, offset):
    _, log, threads = start(disk)
    patiently(threads, lambda: log.segments)
    for _ in range(3):
        append(log, b"unacknowledged")
    job = log.plan_sync()
    disk.fail_once("sync")
    job.run()
    patiently(threads, partial(log.truncate_to, offset))
    assert log.is_recovering
    with pytest.raises(StorageError):
        job.finish()
    assert log.offline
    threads.run()
    disk.kill()
    kept = {number: disk.written[number] for number in range(min(offset, COUNT))}
    assert contents(open_log(open_directory(disk), **CONFIG)) == kept


@pytest.mark.parametrize("end", ["finish", "close", "kill", "power_cut", "delete"])
@pytest.mark.parametrize("offset", [100, 250])
def test_a_long_cut_may_be_stopped_after_any_part(disk, offset, end):
    def first(count):
        return {number: disk.written[number] for number in range(count)}

    for parts in range(100):
        copy = disk.after_power_cut(Random(parts))
        directory, log, threads = start(copy)
        patiently(threads, partial(log.truncate_to, offset))
        assert (log.is_recovering, log.end_offset, log.high_watermark) == (True, offset, offset)
        assert threads.run(parts) < 10 * COUNT
        is_over = not threads.jobs
        run(directory.checkpoint())
        if end == "delete":
            directory.remove_log(log, Reason.DELETED)
            append(successor := open_log(directory, topic_id=bytes(range(16))), b"new")
            threads.run()
            assert len(contents(successor)) == 1
        elif end == "finish":
            threads.run()
            assert patiently(threads, partial(contents, log)) == first(offset)
        else:
            getattr(directory if end == "close" else copy, end)()
            found = contents(open_log(open_directory(copy), **CONFIG))
            assert found == first(offset if is_over else max(len(found), offset))
        if is_over:
            assert parts > 3
            return
    raise AssertionError("the cut does not end")
