"""A journal that is full, lost or damaged, or whose disk fails; and the format's version."""

import errno
import json
from random import Random

import pytest
from klamm.storage.errors import DataDirectoryError, StorageError
from klamm.storage.removal import Reason
from klamm.storage.tools.check import check_directory
from klamm.storage.tools.dump import dump_segment
from klamm.storage.tools.journaled import JournaledSegments
from klamm.storage.tools.repair import repair
from simulation.machine.disk import SimulatedDisk
from support.logs import (
    NOW,
    append,
    contents,
    make_durable,
    open_directory,
    open_journal,
    open_log,
    rewrite_keeping,
    run,
)

JOURNAL = "/data/klamm-journal"
SEGMENT = f"/data/events-0/{0:020}.log"


class Broker:
    def __init__(self, logs=1, capacity=4000):
        self.disk = SimulatedDisk(Random(0))
        open_directory(self.disk).close()
        self.directory = open_directory(self.disk)
        open_journal(self.directory, capacity)
        self.logs = [open_log(self.directory, index=n, segment_bytes=1 << 20) for n in range(logs)]
        self.write()  # A log's first write goes round the journal.
        self.synced = []
        self.disk.before_io = lambda call, path: call == "sync" and self.synced.append(path)

    def write(self, count=1):
        for _ in range(count):
            for log in self.logs:
                append(log, b"%d" % log.end_offset)
            make_durable(self.directory, *self.logs)

    def lose_power(self):
        """With all that was not synced."""
        nothing_kept = Random(0)
        nothing_kept.choice = lambda choices: choices[0]
        return self.disk.after_power_cut(nothing_kept)


def values_on(disk):
    return list(contents(open_log(open_directory(disk))).values())


def numbers(count):
    return [b"%d" % number for number in range(count)]


def test_one_sync_serves_every_log():
    broker = Broker(logs=5)
    broker.write(3)
    assert broker.synced == [JOURNAL] * 3
    assert [(log.synced_offset, log.durable_offset) for log in broker.logs] == [(1, 4)] * 5
    assert values_on(broker.lose_power()) == numbers(4)


def test_a_large_batch_goes_round_it_and_holds_back_what_follows():
    broker = Broker(capacity=1 << 20)
    [log] = broker.logs
    append(log, bytes(200_000))
    own_sync = log.plan_sync()
    append(log, b"small")
    run(broker.directory.journal.plan_write())
    assert log.durable_offset == 1
    run(own_sync)
    assert (log.synced_offset, log.durable_offset, log.needs_own_sync) == (2, 3, False)
    assert broker.directory.journal.head < 1000


def test_a_batch_that_its_own_sync_overtakes_pins_nothing():
    broker = Broker()
    [log] = broker.logs
    append(log, b"overtaken")
    log.sync()
    run(broker.directory.journal.plan_write())
    assert not broker.directory.journal.holds("events-0")


def test_a_pinned_journal_leaves_the_others_to_sync_themselves_until_it_is_free():
    broker = Broker(logs=2)
    broker.write()
    pinning = broker.logs.pop()
    broker.write(40)
    assert broker.synced[-3:] == [SEGMENT] * 3
    assert len(contents(open_log(open_directory(broker.lose_power()), index=1))) == 2
    pinning.sync()
    broker.write(4)
    assert broker.synced[-2:] == [JOURNAL] * 2


@pytest.mark.parametrize("call", ["write", "sync"])
def test_after_its_disk_fails_each_log_syncs_itself(call):
    broker = Broker()
    broker.write(2)
    broker.disk.fail_once(call, path=JOURNAL)
    broker.write(2)
    assert not broker.directory.journal.is_open and broker.synced[-2:] == [SEGMENT] * 2
    assert values_on(broker.lose_power()) == numbers(5)


def test_a_failed_sync_in_a_replay_loses_nothing_that_the_start_then_calls_durable():
    broker = Broker()
    broker.write(2)
    append(broker.logs[0], b"3")  # Only in the page cache, where a retry would find it.
    broker.disk.kill()
    broker.disk.fail_once("sync", path=SEGMENT)
    assert open_log(open_directory(broker.disk)).durable_offset == 4
    assert values_on(broker.lose_power()) == numbers(4)


def test_it_is_not_made_on_a_disk_that_is_nearly_full_or_that_is_never_synced():
    disk = SimulatedDisk(Random(0))
    assert open_directory(disk, "/quick", syncs_before_ack=False).plan_journal(4000) is None
    directory = open_directory(disk)
    disk.free_bytes = 5000
    run(directory.plan_journal(4000))
    assert not directory.journal.is_open and not disk.exists(JOURNAL)
    disk.free_bytes = None
    open_journal(directory)


def test_after_a_failed_sync_of_a_segment_it_holds_the_only_copy():
    broker = Broker()
    broker.write(3)
    [log] = broker.logs

    def refuse(call, path):
        if call == "sync" and path == SEGMENT:
            raise OSError(errno.EIO, "the disk has failed")

    broker.disk.before_io = refuse
    with pytest.raises(StorageError):
        log.sync()
    with pytest.raises(StorageError):
        broker.directory.reopen(log, NOW)
    broker.directory.close()
    assert values_on(broker.lose_power()) == numbers(4)


def test_a_log_that_cannot_take_its_replay_is_offline_until_it_can():
    broker = Broker()
    broker.write(3)
    disk = broker.lose_power()
    disk.free_bytes = 0
    directory = open_directory(disk)
    log = open_log(directory)
    assert "Cannot replay the journal" in log.offline and directory.plan_journal(4000) is None
    disk.free_bytes = None
    assert list(contents(directory.reopen(log, NOW)).values()) == numbers(4)
    assert not disk.exists(JOURNAL)


def test_a_batch_that_awaits_a_frame_gets_it_though_its_segment_closes_and_the_cleaner_begins():
    broker = Broker()
    [log] = broker.logs
    log.roll(NOW)
    broker.write()
    append(log, b"waiting")
    assert not log.needs_own_sync  # So the syncer leaves it to the journal.
    log.roll(NOW)
    assert log.swap(rewrite_keeping(log, log.segments[:1], lambda header: True))
    run(broker.directory.journal.plan_write())
    assert log.durable_offset == 3


def test_a_deletion_that_fails_pins_nothing():
    broker = Broker()
    broker.write(3)
    broker.disk.fail_once("rename", errno.EACCES)
    with pytest.raises(StorageError):
        broker.directory.remove_log(broker.logs[0], Reason.DELETED)
    assert not broker.directory.journal.holds("events-0")
    assert values_on(broker.lose_power()) == numbers(4)


def test_a_log_is_not_set_aside_without_what_only_the_journal_holds():
    broker = Broker()
    broker.write(3)
    disk = broker.lose_power()
    disk.free_bytes = 0
    directory = open_directory(disk)
    with pytest.raises(StorageError):
        directory.remove_partition("events", 0, Reason.UNCLAIMED)
    heir = open_log(directory, topic_id=b"h" * 16)
    assert heir.offline
    disk.free_bytes = None
    assert contents(directory.reopen(heir, NOW)) == {}
    [aside] = [name for name in disk.list_directory("/data") if name.endswith(".aside")]
    directory.take_in(f"/data/{aside}", "found", 0, b"f" * 16)
    assert list(contents(open_log(directory, "found", topic_id=b"f" * 16)).values()) == numbers(4)


def refuse_writes_to_the_second_log(call, path):
    if call == "write" and "events-1" in path:
        raise OSError(errno.EIO, "the disk has failed")


def test_one_that_outlasts_a_start_never_overwrites_what_is_acknowledged_after_it():
    broker = Broker(logs=2, capacity=1 << 20)
    log, other = broker.logs
    run(broker.directory.checkpoint())
    append(other, b"1")
    append(log, bytes(200_000))
    append(log, b"never acknowledged")
    run(broker.directory.journal.plan_write())
    disk = broker.lose_power()
    disk.before_io = refuse_writes_to_the_second_log
    directory = open_directory(disk)
    log = open_log(directory, segment_bytes=1 << 20)
    append(log, bytes(200_000))
    append(log, b"acknowledged later")
    make_durable(directory, log)
    broker.disk = disk
    assert values_on(broker.lose_power())[2] == b"acknowledged later"


def test_nothing_is_repaired_while_a_replay_could_still_write_into_it():
    broker = Broker(logs=2)
    run(broker.directory.checkpoint())
    broker.write(3)
    disk = broker.lose_power()
    disk.write_file(SEGMENT, disk.read_file(SEGMENT)[:-2] + b"??")
    findings = check_directory(disk, "/data")["events-0"]
    disk.before_io = refuse_writes_to_the_second_log
    with pytest.raises(DataDirectoryError, match="Cannot replay the journal"):
        list(repair(disk, "/data", findings, Random(0)))


def flip_a_bit(ring):
    at = ring.index(b"events-0")
    return ring[:at] + b"E" + ring[at + 1 :]


@pytest.mark.parametrize("spoil", [None, flip_a_bit, lambda r: bytes(len(r)), lambda r: r[:2000]])
def test_a_missing_or_damaged_journal_is_reported_at_every_start_until_the_cluster_knows(
    spoil, caplog
):
    broker = Broker()
    broker.write(3)
    disk = broker.lose_power()
    if spoil:
        disk.write_file(JOURNAL, spoil(disk.read_file(JOURNAL)))
    else:
        disk.remove(JOURNAL)
    for _ in range(2):
        directory = open_directory(disk)
        assert directory.may_have_lost_data
        directory.close()
    assert "may be lost" in caplog.text
    kept = [name for name in disk.list_directory("/data") if name.endswith(".damaged")]
    assert len(kept) == bool(spoil)


def test_a_damaged_journal_that_is_put_back_does_not_overwrite_the_one_that_was_kept():
    broker = Broker()
    broker.write(3)
    disk = broker.lose_power()
    [mark] = [name for name in disk.list_directory("/data") if name.endswith(".in-use")]
    copies = {b"one", b"another"}
    for damaged in copies:
        disk.write_file(JOURNAL, damaged)
        disk.write_file(f"/data/{mark}", b"")
        open_directory(disk).close()
    kept = [name for name in disk.list_directory("/data") if name.endswith(".damaged")]
    assert {disk.read_file(f"/data/{name}") for name in kept} == copies


def test_the_log_tools_read_it_and_change_nothing():
    broker = Broker()
    broker.write(3)
    disk = broker.lose_power()
    disk.write_file(SEGMENT, torn := disk.read_file(SEGMENT) + bytes(30))
    assert check_directory(disk, "/data") == {"events-0": []}
    lines = dump_segment(JournaledSegments(disk, "/data"), SEGMENT, records=False)
    assert [json.loads(line)["base_offset"] for line in lines] == [0, 1, 2, 3]
    assert disk.read_file(SEGMENT) == torn


def test_a_directory_of_version_1_has_no_journal_until_it_says_version_2():
    disk, identity = SimulatedDisk(Random(0)), "/data/meta.properties"
    open_directory(disk).close()
    disk.write_file(
        identity, disk.read_file(identity).replace(b"format.version=2", b"format.version=1")
    )
    disk.free_bytes = 0
    directory = open_directory(disk)
    assert directory.plan_journal(4000) is None
    directory.abandon()
    disk.free_bytes = None
    open_journal(open_directory(disk))
    assert b"klamm.format.version=2" in disk.read_file(identity)
