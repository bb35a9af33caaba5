"""What a follower cuts is kept, within a bound."""

from random import Random

import pytest
from klamm.protocol.records import Record, build_batch
from klamm.storage import diverged
from simulation.machine.disk import SimulatedDisk
from support.logs import NOW, append_batch, open_directory, open_log

KEPT = "/data/diverged"


@pytest.fixture(params=[False, True], ids=["posix", "windows"])
def disk(request):
    return SimulatedDisk(Random(0), windows=request.param)


def write(log, *values):
    for value in values:
        append_batch(log, build_batch([Record(None, value)], NOW), 0)
    log.sync()


def kept(disk):
    return [disk.read_file(f"{KEPT}/{name}") for name in disk.list_directory(KEPT)]


def test_a_cut_over_several_segments_is_all_kept_and_outlasts_a_power_cut(disk):
    log = open_log(open_directory(disk))
    values = [b"<%d>" % number + bytes(300) for number in range(12)]
    write(log, *values)
    assert len(log.segments) > 2
    log.truncate_to(1)
    disk.power_cut()
    assert [value for value in values if value in b"".join(kept(disk))] == values[1:]
    assert open_log(open_directory(disk)).end_offset == 1


def test_a_log_that_starts_afresh_is_kept_whole_unless_its_leader_has_deleted_all_of_it(disk):
    directory = open_directory(disk)
    log = open_log(directory)
    write(log, b"deleted by the leader")
    log.restart_at(5)
    write(log, b"cut")
    log.restart_at(2)
    directory.close()
    [name] = disk.list_directory(KEPT)
    assert b"cut" in disk.read_file(f"{KEPT}/{name}/{5:020}.log")
    assert open_log(open_directory(disk)).end_offset == 2


@pytest.mark.parametrize(("name", "bound"), [("MOST_CUTS", 10), ("SHARE_OF_DISK", 740 / 2**40)])
def test_the_oldest_cuts_go_once_the_bound_is_passed(disk, monkeypatch, caplog, name, bound):
    monkeypatch.setattr(diverged, name, bound)
    for number in range(11):
        directory = open_directory(disk)
        log = open_log(directory)
        write(log, b"<%03d>" % number)
        log.truncate_to(0)
        directory.close()
        assert len(kept(disk)) == (number + 1 if number < 10 else 9)
    assert b"<002>" in kept(disk)[0] and b"<010>" in kept(disk)[-1]
    assert caplog.text.count("to keep that directory within its bound") == 2


def test_the_latest_cut_stays_whatever_its_size_and_other_files_are_left_alone(disk, monkeypatch):
    monkeypatch.setattr(diverged, "SHARE_OF_DISK", 0)
    log = open_log(open_directory(disk))
    disk.make_directory(KEPT)
    disk.write_file(f"{KEPT}/notes.txt", b"mine")
    write(log, b"whole log")
    log.restart_at(0)
    write(log, b"latest")
    log.truncate_to(0)
    latest, notes = kept(disk)
    assert b"latest" in latest and notes == b"mine"


def test_the_directory_may_be_removed_while_the_broker_runs(disk):
    log = open_log(open_directory(disk))
    for value in (b"first", b"second"):
        write(log, value)
        log.truncate_to(0)
        assert value in kept(disk)[0]
        disk.remove_tree(KEPT)


def test_a_cut_that_could_not_be_counted_is_not_overwritten_by_the_next(disk, monkeypatch):
    def fail(*_):
        raise OSError

    monkeypatch.setattr(diverged.Diverged, "add", fail)
    log = open_log(open_directory(disk))
    write(log, b"stays")
    for value in (b"first", b"second"):
        write(log, value)
        log.truncate_to(1)
    assert all(value in b"".join(kept(disk)) for value in (b"first", b"second"))
