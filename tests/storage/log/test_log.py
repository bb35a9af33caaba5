"""Rolling, retention, epochs and regions, on every kind of disk."""

import socket
import struct
import sys
from random import Random

import pytest
from klamm.protocol.errors import KafkaError
from klamm.protocol.records import Record, build_batch, read_header, stamp
from klamm.storage import volume
from klamm.storage.disk.real import RealDisk
from klamm.storage.errors import StorageError
from simulation.machine.disk import SimulatedDisk
from support.logs import (
    NOW,
    append,
    commit,
    contents,
    open_directory,
    open_log,
    rewrite_keeping,
    run,
)

VALUE = b"x" * 59  # Makes a batch of 128 bytes, four to a segment.


@pytest.fixture(params=["native", "portable", "simulated"])
def directory(request, tmp_path):
    real = RealDisk(portable=request.param == "portable")
    disk = SimulatedDisk(Random(0)) if request.param == "simulated" else real
    directory = open_directory(disk, tmp_path)
    yield directory
    directory.close()


@pytest.fixture
def log(directory):
    return open_log(directory)


def fill(log, count, **options):
    for _ in range(count):
        append(log, VALUE, time=NOW + log.end_offset, **options)
    commit(log)


def bases(log):
    return [segment.base_offset for segment in log.segments]


def names(log, suffix=""):
    listed = log.folder.volume.disk.list_directory(log.folder.path)
    return [name.lstrip("0") for name in listed if name.endswith(suffix)]


def test_segments_roll_by_size_and_by_age(log):
    fill(log, 9)
    assert bases(log) == [0, 4, 8]
    log.config.segment_ms = 100
    append(log, VALUE, time=NOW + 108)
    append(log, VALUE, time=NOW + 109)
    assert bases(log) == [0, 4, 8, 10]


def test_files_are_in_kafkas_layout(directory, log):
    fill(log, 5, epoch=3)
    directory.close()

    def read(name):
        return directory.disk.read_file(log.folder.named(name))

    assert read(f"{0:020}.index") == struct.pack(">ii", 2, 256)
    assert read(f"{0:020}.timeindex") == struct.pack(">qi", NOW + 2, 2)
    assert read("leader-epoch-checkpoint") == b"0\n1\n3 0\n"
    assert read("partition.metadata") == b"version: 0\ntopic_id: dHR0dHR0dHR0dHR0dHR0dA"
    header = read_header(read(f"{4:020}.log"))
    assert (header.base_offset, header.leader_epoch) == (4, 3)


def test_retention_by_time_stops_at_the_high_watermark_and_can_take_everything(directory, log):
    fill(log, 10)
    log.config.retention_ms = 1000
    log.apply_retention(NOW + 1003)
    assert log.start_offset == 0
    log.high_watermark = 7
    log.apply_retention(NOW + 5000)
    assert log.start_offset == 4
    log.high_watermark = 10
    log.apply_retention(NOW + 5000)
    run(directory.checkpoint())

    assert (log.start_offset, log.end_offset, log.size) == (10, 10, 0)
    assert names(log) == ["10.log", "10.start", "74" * 16 + ".topic", "partition.metadata"]
    assert log.offset_for_time(0, 10) is log.offset_of_max_time(10) is None
    with pytest.raises(KafkaError, match="OFFSET_OUT_OF_RANGE"):
        log.read(9, 1000, 10, True)


@pytest.mark.parametrize(
    ("policy", "limit", "start"),
    [("delete", 769, 0), ("delete", 768, 4), ("compact,delete", 256, 8), ("compact", 0, 0)],
)
def test_retention_by_size_keeps_at_least_the_limit(log, policy, limit, start):
    fill(log, 10)
    log.config.cleanup_policy, log.config.retention_bytes = tuple(policy.split(",")), limit
    log.apply_retention(NOW)
    assert log.start_offset == start


def test_records_without_timestamps_age_by_the_brokers_clock(log):
    append(log, VALUE, time=-1)
    commit(log)
    log.config.retention_ms = 1000
    log.apply_retention(NOW + 1000)
    assert log.start_offset == 0
    log.apply_retention(NOW + 1001)
    assert log.start_offset == 1


def test_the_end_of_an_epoch_is_answered_as_kafka_does(log):
    assert log.end_of_epoch(0) == (-1, -1)
    fill(log, 2, epoch=2)
    fill(log, 2, epoch=5)
    log.epochs.assign(6, 4)
    log.epochs.assign(7, 4)
    answers = {epoch: log.end_of_epoch(epoch) for epoch in (-1, 1, 2, 4, 6, 7, 8)}
    assert answers == {
        -1: (-1, -1),
        1: (1, 0),
        2: (2, 2),
        4: (2, 2),
        6: (5, 4),
        7: (7, 4),
        8: (-1, -1),
    }


def copied(offset, epoch):
    batch = build_batch([Record(None, VALUE)], NOW)
    stamp(batch, offset, epoch)
    return batch


def test_a_follower_drops_its_own_empty_epoch_and_refuses_bad_batches(log):
    fill(log, 1, epoch=1)
    log.epochs.assign(4, 1)
    corrupt = copied(2, 1)
    corrupt[-3] ^= 1
    for data in copied(1, 1) + corrupt, copied(0, 1):
        with pytest.raises(KafkaError, match="CORRUPT_MESSAGE"):
            log.append_replicated(data, NOW)
    assert log.end_offset == 1

    log.append_replicated(copied(1, 1) + copied(1 << 32, 1) + copied(1 << 33, 1), NOW)
    assert log.end_of_epoch(1) == (1, log.end_offset)
    assert list(contents(log)) == [0, 1, 1 << 32, 1 << 33]


def test_a_pinned_region_outlives_deletion_and_cleaning(directory, log):
    fill(log, 14)
    regions = [log.read(offset, 1000, 14, True) for offset in (0, 4, 8)]
    before = [region.read() for region in regions]
    for region in regions:
        region.pin()

    log.advance_start(4)
    assert log.swap(rewrite_keeping(log, log.segments[:2], lambda header: False))
    run(directory.checkpoint())

    assert names(log, ".log") == ["4.log", "12.log"]
    assert [region.read() for region in regions] == before
    for region in regions:
        region.release()
    assert not log.folder.volume.files.held


def test_a_truncation_spoils_the_regions_and_the_rewrite_that_it_hits(log):
    fill(log, 6)
    rewrite = rewrite_keeping(log, log.segments[:1], lambda header: False)
    below, across = log.read(0, 1000, 2, True), log.read(0, 1000, 3, True)
    below.pin()
    across.pin()

    log.truncate_to(2)

    assert len(below.read()) == 256
    assert across.stale
    with pytest.raises(StorageError):
        across.read()
    assert not log.swap(rewrite)
    assert (list(contents(log)), names(log, ".cleaned")) == ([0, 1], [])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no sendfile")
def test_a_region_is_sent_without_a_copy(tmp_path):
    directory = open_directory(RealDisk(), tmp_path)
    log = open_log(directory)
    fill(log, 3)
    region = log.read(1, 1000, 3, True)
    sender, receiver = socket.socketpair()
    with sender, receiver:
        assert region.can_sendfile
        assert region.send(sender.fileno(), 6) == 250
        assert receiver.recv(1000) == region.read()[6:]
    directory.close()


def test_the_hot_path_costs_one_write_and_no_read():
    disk = SimulatedDisk(Random(0))
    disk.random.random = lambda: 1  # No short writes.
    log = open_log(open_directory(disk), segment_bytes=1 << 20)
    fill(log, 1)
    calls = []
    disk.before_io = lambda operation, path: calls.append(operation)

    fill(log, 100)
    assert len(log.read(50, 1000, 90, True)) == 7 * 128
    assert calls == ["write"] * 100 + ["sync"]

    calls.clear()
    log.roll(NOW)
    assert calls == ["open", "create"]


def test_indexes_leave_memory_and_come_back(monkeypatch, directory, log):
    monkeypatch.setattr(volume, "_INDEX_CACHE_BYTES", 50)
    fill(log, 40)
    run(directory.checkpoint())
    assert {(each._index, len(each._recent_offsets)) for each in log.segments[:-1]} == {(None, 1)}
    assert [log.offset_for_time(NOW + offset, 40)[0] for offset in range(40)] == list(range(40))
    assert sum(segment._index is not None for segment in log.segments) <= 3
