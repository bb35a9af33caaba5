import os
from random import Random

import pytest
from klamm.protocol.records import Record, build_batch, iter_batches, read_header, seal, stamp
from klamm.storage.errors import DataDirectoryError, StorageError
from klamm.storage.tools.check import check_directory
from klamm.storage.tools.repair import repair
from simulation.machine.disk import SimulatedDisk
from support.compaction import Compacted
from support.logs import (
    append,
    batches_of,
    commit,
    contents,
    end_transaction,
    open_directory,
    open_log,
    run,
)

FOLDER = os.path.abspath("/data/events-0")
VALUES = {offset: b"value %02d" % offset for offset in range(40)}


def filled(values=VALUES):
    """A stopped broker's disk, with batches of two records in several segments."""
    disk = SimulatedDisk(Random(1))
    directory = open_directory(disk)
    log = open_log(directory)
    for offset in range(0, len(values), 2):
        append(log, values[offset], values[offset + 1])
    commit(log)
    directory.close()
    return disk


def files(disk, suffix=""):
    paths = (
        os.path.join(FOLDER, name) for name in disk.list_directory(FOLDER) if name.endswith(suffix)
    )
    return {path: disk.read_file(path) for path in paths}


def findings(disk):
    return check_directory(disk, "/data")["events-0"]


def damage(disk):
    return [finding for finding in findings(disk) if finding.is_damage]


def mend(disk):
    """Repairs, and returns what was removed and what a broker then serves."""
    kept = [disk.read_file(path) for path in repair(disk, "/data", damage(disk), Random(1))]
    disk.power_cut()
    assert damage(disk) == []
    directory = open_directory(disk)
    assert directory.may_have_lost_data
    log = open_log(directory)
    served = contents(log)
    assert append(log, b"next") == len(VALUES)
    return kept, served


def without(*offsets, values=VALUES):
    return {offset: value for offset, value in values.items() if offset not in offsets}


def flip(disk, path, position, bits=0x10):
    data = bytearray(disk.read_file(path))
    data[position] ^= bits
    disk.write_file(path, data, sync=True)
    return bytes(data)


@pytest.mark.parametrize("segment", [0, 1, -1])
@pytest.mark.parametrize("batch", [0, 1, -1])
@pytest.mark.parametrize("byte", [0, 5, 7, 8, 11, 16, 20, 26, 70])
def test_a_flipped_bit_costs_one_batch(segment, batch, byte):
    disk = filled()
    path, data = list(files(disk, ".log").items())[segment]
    header, view = list(iter_batches(data))[batch]
    position = data.index(view)
    damaged = flip(disk, path, position + byte)

    before = files(disk)
    (finding,) = findings(disk)
    assert (finding.path, [each.start for each in finding.stretches]) == (path, [position])
    assert files(disk) == before

    kept, served = mend(disk)
    assert kept == [damaged[position : position + header.size]]
    assert served == without(header.base_offset, header.last_offset)


def killed(checkpoint_at):
    """One segment without a summary, and where each of its batches of one record begins."""
    disk = SimulatedDisk(Random(1))
    directory = open_directory(disk)
    log, positions = open_log(directory, segment_bytes=1 << 20), []
    for value in VALUES.values():
        positions.append(log.size)
        append(log, value)
        commit(log)
        if log.end_offset == checkpoint_at:
            run(directory.checkpoint())
    disk.kill()
    return disk, log.segments[0].path, positions


def test_a_raised_offset_in_the_last_batch_shows_against_the_recovery_point():
    disk, path, positions = killed(checkpoint_at=40)
    flip(disk, path, positions[39] + 6)
    directory = open_directory(disk)
    with pytest.raises(StorageError, match=f"position {positions[39]}"):
        contents(open_log(directory))
    directory.abandon()
    assert mend(disk)[1] == without(39)


def test_two_raised_offsets_in_a_row_show_too():
    disk, path, positions = killed(checkpoint_at=40)
    flip(disk, path, positions[20] + 6)
    flip(disk, path, positions[21] + 5)
    directory = open_directory(disk)
    with pytest.raises(StorageError, match=f"position {positions[20]}"):
        contents(open_log(directory))
    directory.abandon()
    assert mend(disk)[1] == without(20, 21)


def test_a_gap_that_a_repair_leaves_round_the_recovery_point_is_no_damage():
    disk, path, positions = killed(checkpoint_at=38)
    for offset in 37, 38:
        flip(disk, path, positions[offset] + 70)
    assert mend(disk)[1] == without(37, 38)


@pytest.mark.parametrize("segment", [0, 1, -1])
@pytest.mark.parametrize("loss", ["removed", "zeroed", "emptied"])
def test_a_lost_segment_leaves_a_gap(segment, loss):
    disk = filled()
    path, data = list(files(disk, ".log").items())[segment]
    if loss == "removed":
        disk.remove(path)
    else:
        disk.write_file(path, bytes(len(data) if loss == "zeroed" else 0))
    lost = [offset for h, _ in iter_batches(data) for offset in (h.base_offset, h.last_offset)]
    assert [list(finding.missing) for finding in findings(disk)] == [lost]
    assert mend(disk)[1] == without(*lost)


def test_a_directory_that_was_emptied_is_damage():
    disk = filled()
    for path in files(disk):
        disk.remove(path)
    assert mend(disk)[1] == {}


@pytest.mark.parametrize("segment", [0, 1])
def test_later_summaries_show_a_lost_segment_when_the_checkpoint_is_lost_too(segment):
    disk = filled()
    path, data = list(files(disk, ".log").items())[segment]
    disk.remove(path)
    disk.remove("/data/klamm-checkpoint")
    lost = [offset for h, _ in iter_batches(data) for offset in (h.base_offset, h.last_offset)]
    assert mend(disk)[1] == without(*lost)


def test_a_repaired_log_still_knows_what_was_synced():
    disk = filled()
    first, second, *_ = files(disk, ".log")
    flip(disk, first, 70)
    list(repair(disk, "/data", damage(disk), Random(1)))
    disk.remove(second)
    with pytest.raises(StorageError, match="missing"):
        contents(open_log(open_directory(disk)))


@pytest.mark.parametrize(
    ("before", "segment_is_lost"), [(0, False), (2, False), (3, False), (4, False), (4, True)]
)
def test_an_aborted_transaction_stays_aborted_when_its_marker_is_damaged(before, segment_is_lost):
    """The marker lies in the middle of a segment, at its end, or in the next."""
    disk = SimulatedDisk(Random(1))
    directory = open_directory(disk)
    log = open_log(directory)
    append(log, b"aborted", producer_id=7, producer_epoch=3, base_sequence=0, transactional=True)
    for _ in range(before):
        append(log, bytes(70))
    marker = end_transaction(log, 7, commit=False, producer_epoch=3)
    segment = log.segments[-1]
    path, position = segment.path, segment.size - 5
    for _ in range(8):
        append(log, bytes(70))
    commit(log)
    directory.close()
    if segment_is_lost:
        disk.remove(path)
    else:
        flip(disk, path, position)

    list(repair(disk, "/data", damage(disk), Random(1)))
    assert findings(disk) == []
    log = open_log(open_directory(disk))
    assert log.aborted_transactions(0, log.end_offset) == [(7, 0)]
    markers = [header for header, _ in batches_of(log) if header.is_control]
    assert [(each.base_offset, each.producer_epoch) for each in markers] == [(marker, 3)]


def test_what_the_checkpoint_says_of_a_log_that_began_again_is_void():
    disk = filled()
    directory = open_directory(disk)
    open_log(directory).restart_at(4)
    disk.kill()
    assert findings(disk) == []


def test_a_batch_inside_a_value_is_not_taken_for_one_of_the_logs():
    inner = build_batch([Record(None, b"forged")], 0)
    stamp(inner, 2, 0)
    values = VALUES | {3: bytes(inner)}
    disk = filled(values)
    path, data = next(iter(files(disk, ".log").items()))
    flip(disk, path, data.index(values[2]))
    assert mend(disk)[1] == without(2, 3, values=values)


def test_malformed_records_under_a_good_checksum_are_damage():
    disk = filled()
    path, data = next(iter(files(disk, ".log").items()))
    batch = memoryview(data := bytearray(data))[: read_header(data).size]
    batch[61] = 0x7E
    seal(batch, read_header(batch))
    disk.write_file(path, data)
    assert mend(disk)[1] == without(0, 1)


def test_a_torn_tail_is_no_damage():
    disk = filled()
    path, data = list(files(disk, ".log").items())[-1]
    disk.write_file(path, data + data[:30])
    (finding,) = findings(disk)
    assert (finding.is_damage, finding.torn.start) == (False, len(data))


def test_what_the_cleaner_and_retention_leave_is_no_damage():
    topic = Compacted(segment_bytes=200)
    for number in range(12):
        topic.put(f"{number % 5}={number}")
    commit(topic.log)
    topic.log.advance_start(3)
    run(topic.directory.checkpoint())
    topic.log.config.segment_bytes = 600
    cuts = []
    topic.disk.before_io = lambda *_: cuts.append(topic.disk.after_power_cut(Random(len(cuts))))
    topic.clean()
    run(topic.directory.checkpoint())
    topic.disk.before_io = None
    assert len(list(batches_of(topic.log))) < 9
    assert [finding for disk in cuts for finding in damage(disk)] == []


def test_power_may_fail_at_any_step_of_a_repair():
    disk = filled()
    path = list(files(disk, ".log"))[1]
    header = read_header(flip(disk, path, 70))
    removed, found, cuts = disk.read_file(path)[: header.size], damage(disk), []
    disk.before_io = lambda *_: cuts.append(disk.after_power_cut(Random(len(cuts))))
    list(repair(disk, "/data", found, Random(2)))
    for survivor in cuts:
        assert mend(survivor)[1] == without(header.base_offset, header.last_offset)
        assert removed in files(survivor, ".removed").values()


def test_a_directory_in_use_or_not_ours_is_refused():
    disk = filled()
    open_directory(disk)
    with pytest.raises(DataDirectoryError, match="locked"):
        findings(disk)
    with pytest.raises(DataDirectoryError, match="not a data directory"):
        check_directory(disk, FOLDER)
