"""The data directory: refusals, identity, deletion and scale."""

import errno
import os
from random import Random

import pytest
from klamm.storage.disk.real import RealDisk
from klamm.storage.errors import DataDirectoryError, StorageError
from klamm.storage.removal import Reason
from simulation.machine.disk import SimulatedDisk
from support.logs import NOW, TOPIC_ID, append, commit, contents, open_directory, open_log, run

OTHER_ID = b"o" * 16


@pytest.fixture
def disk():
    return SimulatedDisk(Random(0), descriptor_limit=64)


def produce(directory, value=b"x", **where):
    log = open_log(directory, **where)
    append(log, value)
    commit(log)
    return log


def record_io(disk):
    calls = []
    disk.before_io = lambda operation, path: calls.append((operation, path))
    return calls


@pytest.mark.parametrize("portable", [False, True])
def test_only_one_broker_holds_a_directory(tmp_path, portable):
    first = open_directory(RealDisk(portable), tmp_path)
    with pytest.raises(DataDirectoryError, match="another broker is using it"):
        open_directory(RealDisk(portable), tmp_path)
    first.close()
    open_directory(RealDisk(portable), tmp_path).close()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("meta.properties", "klamm.format.version=3\nversion=1\n", "format version 3"),
        ("meta.properties", "#\nversion=1\nnode.id=1\ncluster.id=a\n", "`klamm log import "),
        ("recovery-point-offset-checkpoint", "0\n0\n", "`klamm log import "),
        ("meta.properties", "\0\0\0", "is damaged"),
    ],
)
def test_a_directory_that_is_not_ours_is_refused_untouched(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(DataDirectoryError, match=message) as refusal:
        open_directory(RealDisk(), tmp_path)
    assert "\n" not in str(refusal.value)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: text}


def test_a_path_that_cannot_be_a_directory_is_refused(tmp_path):
    (tmp_path / "file").touch()
    reason = "Path not found|cannot find the path" if os.name == "nt" else "Not a directory"
    for path in tmp_path / "file", tmp_path / "file" / "data":
        with pytest.raises(DataDirectoryError, match=reason):
            open_directory(RealDisk(), path)


def test_a_directory_keeps_its_identity(disk):
    first = open_directory(disk)
    assert (first.cluster_id, first.node_id) == (None, None)
    first.adopt("a=b", 3)
    disk.power_cut()

    again = open_directory(disk)
    assert (again.cluster_id, again.node_id, again.directory_id) == ("a=b", 3, first.directory_id)
    with pytest.raises(DataDirectoryError, match="belongs to node 3"):
        again.adopt("a=b", 4)


@pytest.mark.parametrize(
    ("syncs_before_ack", "stop", "lost"),
    [(True, "kill", False), (False, "kill", True), (False, "close", False), (True, "wipe", True)],
)
def test_it_knows_whether_it_may_have_lost_data(disk, syncs_before_ack, stop, lost):
    directory = open_directory(disk, syncs_before_ack=syncs_before_ack)
    assert directory.may_have_lost_data
    produce(directory)
    disk.power_cut() if stop == "kill" else directory.close()
    if stop == "wipe":
        disk.remove_tree("/data/events-0")
    for _ in range(2):
        directory = open_directory(disk)
        assert directory.may_have_lost_data == lost
        directory.close()
    open_directory(disk).stamp_recorded(1)
    disk.power_cut()
    assert not open_directory(disk).may_have_lost_data


def test_a_checkpoint_that_is_lost_after_a_clean_stop_is_reported(disk, caplog):
    directory = open_directory(disk)
    produce(directory)
    directory.close()
    disk.remove("/data/klamm-checkpoint")
    assert open_directory(disk).may_have_lost_data
    assert f"The checkpoint of {os.path.abspath('/data')!r} is lost" in caplog.text


def test_a_throwaway_directory_never_syncs(disk):
    calls = record_io(disk)
    directory = open_directory(disk, durable=False)
    log = open_log(directory)
    for _ in range(20):
        append(log, b"x")
    assert (log.synced_offset, log.plan_sync()) == (20, None)
    log.truncate_to(15)
    log.advance_start(10)
    directory.close()
    assert list(contents(open_log(open_directory(disk, durable=False)))) == list(range(10, 15))
    assert not [call for call in calls if call[0].startswith("sync")]


def test_an_empty_log_makes_no_file(disk):
    directory = open_directory(disk)
    log = open_log(directory)
    log.epochs.assign(3, 0)
    assert (log.read(0, 100, 0, True), log.producers.active()) == (None, [])
    directory.close()
    assert not disk.exists("/data/events-0")


def test_a_topic_of_the_same_name_starts_empty_and_the_old_files_are_set_aside(disk):
    directory = open_directory(disk)
    produce(directory, b"old")
    produce(directory, b"stray", index=1)
    directory.close()

    directory = open_directory(disk)
    assert directory.partitions() == [("events", 0, TOPIC_ID), ("events", 1, TOPIC_ID)]
    directory.remove_partition("events", 1, Reason.DELETED)
    assert contents(produce(directory, b"new", topic_id=OTHER_ID)) == {0: b"new"}
    run(directory.checkpoint())

    assert directory.partitions() == [("events", 0, OTHER_ID)]
    assert not deleted_directories(disk)
    [aside] = [name for name in disk.list_directory("/data") if name.endswith(".aside")]
    assert b"old" in disk.read_file(f"/data/{aside}/{0:020}.log")


def deleted_directories(disk):
    return [f"/data/{name}" for name in disk.list_directory("/data") if name.endswith(".deleted")]


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_deleted_log_may_be_removed_by_hand_while_the_broker_runs(disk, when):
    directory = open_directory(disk)
    log = produce(directory, b"old")
    if when == "before":
        directory.disk.remove_tree("/data/events-0")
    directory.remove_log(log, Reason.DELETED)
    if when == "after":
        disk.remove_tree(*deleted_directories(disk))
    run(directory.checkpoint())
    assert contents(produce(directory, b"new", topic_id=OTHER_ID)) == {0: b"new"}


@pytest.mark.parametrize("as_a_stray", [False, True])
def test_a_stale_checkpoint_deletes_no_later_topic(disk, as_a_stray):
    directory = open_directory(disk)
    log = produce(directory, b"old")
    run(directory.checkpoint())
    directory.remove_log(log, Reason.DELETED)
    produce(directory, b"new", topic_id=OTHER_ID)
    disk.kill()
    disk.remove_tree(*deleted_directories(disk))

    directory = open_directory(disk)
    if as_a_stray:
        directory.remove_partition("events", 0, Reason.DELETED)
    assert contents(open_log(directory, topic_id=OTHER_ID)) == {0: b"new"}


@pytest.mark.parametrize("start", [0, 2])
def test_a_log_that_began_again_without_its_directory_survives_a_crash(disk, start):
    directory = open_directory(disk)
    log = produce(directory)
    append(log, b"second")
    commit(log)
    log.advance_start(start)
    directory.close()
    disk.remove_tree("/data/events-0")

    produce(open_directory(disk), b"new")
    disk.power_cut()
    assert contents(open_log(open_directory(disk))) == {0: b"new"}


def test_only_readable_directories_with_a_logs_exact_name_are_partitions(disk):
    directory = open_directory(disk)
    produce(directory)
    directory.close()
    for name in "events-00", "2026", "locked-0":
        disk.make_directory(f"/data/{name}")
        metadata = disk.read_file("/data/events-0/partition.metadata")
        disk.write_file(f"/data/{name}/partition.metadata", metadata)
    disk.fail_once("open", errno.EACCES, path="locked-0")
    assert open_directory(disk).partitions() == [("events", 0, TOPIC_ID)]


def test_moving_the_start_leaves_one_file(disk):
    log = open_log(open_directory(disk))
    for _ in range(4):
        log.advance_start(append(log, b"x"))
    names = disk.list_directory("/data/events-0")
    assert [name for name in names if name.endswith(".start")] == [f"{3:020}.start"]


def test_the_longest_topic_name_can_be_deleted_and_set_aside(tmp_path):
    directory = open_directory(RealDisk(), tmp_path)
    directory.remove_log(produce(directory, topic="n" * 249, index=99999), Reason.DELETED)
    directory.set_aside(produce(directory, topic="n" * 249, index=99999))
    assert directory.partitions() == []
    directory.close()


class CaseBlindDisk(SimulatedDisk):
    def _find(self, path):
        return super()._find(path.lower())

    def _link(self, *changes):
        super()._link(*((path.lower(), node) for path, node in changes))


def test_names_that_collide_on_the_disk_never_share_files():
    directory = open_directory(CaseBlindDisk(Random(0)))
    first = produce(directory, b"first", topic="orders")
    second = open_log(directory, topic="Orders", topic_id=OTHER_ID)
    with pytest.raises(StorageError, match="upper case from lower"):
        append(second, b"second")
    directory.remove_log(second, Reason.DELETED)
    run(directory.checkpoint())
    assert contents(first) == {0: b"first"}


@pytest.mark.parametrize("stop", ["close", "kill"])
def test_many_partitions_need_few_descriptors_and_restart_unopened(disk, stop):
    directory = open_directory(disk)
    logs = [open_log(directory, index=index) for index in range(200)]
    for log in logs:
        append(log, b"%d" % log.folder.index)
    regions = [log.read(0, 100, 1, True) for log in logs]
    for region in regions:
        region.pin()
    for job in [log.plan_sync() for log in logs]:
        run(job)
    assert len(disk.open_files) <= 8
    for log in logs:
        log.high_watermark = 1
    run(directory.checkpoint())
    directory.close() if stop == "close" else disk.kill()

    calls = record_io(disk)
    directory = open_directory(disk)
    logs = [open_log(directory, index=index, retention_ms=1000) for index in range(200)]
    for log in logs:
        log.epochs.assign(1, log.end_offset)
        log.apply_retention(NOW)
        log.expire_producers(NOW, 1)
        assert (log.high_watermark, log.first_unstable_offset) == (1, None)
        assert log.end_of_epoch(0) == (0, 1)
    run(directory.checkpoint())
    assert len(directory.partitions()) == 200
    assert not [path for _, path in calls if "events" in path or path.endswith(".tmp")]

    assert [contents(log) for log in logs] == [{0: b"%d" % index} for index in range(200)]


def test_a_log_left_unopened_after_a_crash_is_still_recovered(disk):
    directory = open_directory(disk)
    log = produce(directory)
    run(directory.checkpoint())
    append(log, b"later")
    disk.kill()
    open_directory(disk).close()
    assert open_log(open_directory(disk)).end_offset == 2


def test_recovery_reads_only_what_is_not_saved(disk):
    directory = open_directory(disk)
    log = open_log(directory, segment_bytes=3 << 20)
    for _ in range(45):
        append(log, bytes(100_000))
    commit(log)
    run(directory.checkpoint())
    append(log, b"tail")
    disk.kill()

    calls = record_io(disk)
    assert open_log(open_directory(disk)).end_offset == 46
    assert len([path for operation, path in calls if operation == "read" and ".log" in path]) < 8


def test_a_stop_closes_the_files_of_a_sync_that_was_never_finished(disk):
    directory = open_directory(disk)
    log = open_log(directory)
    append(log, b"x")
    log.plan_sync().run()
    directory.close()
    assert not disk.open_files


@pytest.mark.parametrize("then", ["delete", "restart"])
def test_a_directory_that_could_not_make_way_is_neither_deleted_nor_served_by_its_heir(disk, then):
    directory = open_directory(disk)
    append(open_log(directory), b"the only copy")
    directory.close()
    directory = open_directory(disk)
    disk.fail_once("rename")
    heir = open_log(directory, topic_id=b"h" * 16)
    assert heir.offline
    if then == "delete":
        directory.remove_log(heir, Reason.DELETED)
    directory.close()
    assert contents(open_log(open_directory(disk), topic_id=b"h" * 16)) == {}
    [aside] = [name for name in disk.list_directory("/data") if name.endswith(".aside")]
    assert b"the only copy" in disk.read_file(f"/data/{aside}/{0:020}.log")
