"""Torn tails, damaged files, full disks and failed syncs."""

import errno
import os
import re
from contextlib import closing, nullcontext
from random import Random

import pytest
from klamm.protocol.checksum import crc32c
from klamm.protocol.errors import KafkaError
from klamm.storage.errors import Damage, StorageError
from klamm.storage.removal import Reason
from simulation.machine.disk import SimulatedDisk
from support.logs import (
    NOW,
    append,
    commit,
    contents,
    end_transaction,
    open_directory,
    open_log,
    run,
)
from support.work import Work

FOLDER = "/data/events-0"
FIRST = os.path.abspath(f"{FOLDER}/{0:020}.log")


@pytest.fixture
def disk():
    return SimulatedDisk(Random(0))


def fill(log, count=12):
    for number in range(count):
        append(log, b"%060d" % number)
    commit(log)
    return contents(log)


def flip(disk, path, position, bit=1):
    with closing(disk.open(path)) as file:
        file.write_at(position, bytes([file.read_at(position, 1)[0] ^ bit]))


def files(disk):
    return {name: disk.read_file(f"{FOLDER}/{name}") for name in disk.list_directory(FOLDER)}


def test_a_torn_tail_is_cut_kept_and_reported(disk, caplog):
    log = open_log(open_directory(disk))
    stored = fill(log, 2)
    size = log.size
    append(log, b"torn")
    with closing(disk.open(FIRST)) as file:
        file.truncate(size + 30)
    tail = disk.read_file(FIRST)[size:]
    disk.kill()

    log = open_log(open_directory(disk))

    assert contents(log) == stored
    [(name, kept)] = [each for each in files(disk).items() if each[0].endswith(".torn")]
    assert kept == tail
    assert (
        f"Cut 30 bytes from position {size} of {FIRST!r}, as it had not been synced" in caplog.text
    )
    assert name in caplog.text
    assert append(log, b"next") == 2


@pytest.mark.parametrize("stop", ["close", "kill"])
def test_damage_to_what_was_synced_takes_only_that_partition_offline(disk, stop):
    directory = open_directory(disk)
    fill(open_log(directory))
    other = fill(open_log(directory, index=1))
    run(directory.checkpoint())
    directory.close() if stop == "close" else disk.kill()
    flip(disk, FIRST, 200)
    before = {name: data for name, data in files(disk).items() if name.endswith(".log")}

    for _ in range(2):
        directory = open_directory(disk)
        log = open_log(directory)
        with pytest.raises(StorageError, match=re.escape(f"{FIRST!r} is damaged at position 129")):
            contents(log)
        with pytest.raises(StorageError):
            append(log, b"more")
        assert directory.reopen(log, NOW).offline == log.offline != ""
        assert contents(open_log(directory, index=1)) == other
        directory.close()
    assert files(disk).items() >= before.items()


@pytest.mark.parametrize("base", [0, 4, 8])
def test_a_missing_segment_is_damage(disk, base):
    directory = open_directory(disk)
    fill(open_log(directory))
    directory.close()
    disk.remove(f"{FOLDER}/{base:020}.log")

    with pytest.raises(Damage, match=r"missing|was synced"):
        contents(open_log(open_directory(disk)))


@pytest.mark.parametrize("byte", [3, 6, 7])
def test_a_raised_offset_does_not_make_synced_records_a_torn_tail(disk, byte):
    directory = open_directory(disk)
    fill(open_log(directory), 4)
    run(directory.checkpoint())
    disk.kill()
    flip(disk, FIRST, 129 + byte, bit=2)
    before = disk.read_file(FIRST)

    with pytest.raises(Damage, match="position 129"):
        contents(open_log(open_directory(disk)))
    assert disk.read_file(FIRST) == before


def test_a_raised_offset_shows_though_the_next_batch_is_damaged_too(disk):
    directory = open_directory(disk)
    fill(open_log(directory), 4)
    run(directory.checkpoint())
    disk.kill()
    flip(disk, FIRST, 129 + 6)
    flip(disk, FIRST, 2 * 129 + 70)
    with pytest.raises(Damage, match="position 129"):
        contents(open_log(open_directory(disk)))


def test_two_batches_that_claim_a_synced_offset_are_damage(disk):
    directory = open_directory(disk)
    fill(open_log(directory), 2)
    run(directory.checkpoint())
    disk.kill()
    data = disk.read_file(FIRST)
    first, last = data[:129], data[129:]
    disk.write_file(FIRST, first + last[:8] + first[8:] + last)
    before = disk.read_file(FIRST)
    with pytest.raises(StorageError, match="two batches claim the same offset"):
        contents(open_log(open_directory(disk)))
    assert disk.read_file(FIRST) == before


def test_a_batch_that_a_crash_left_without_its_offset_is_a_torn_tail(disk):
    directory = open_directory(disk)
    log = open_log(directory)
    stored = fill(log, 2)
    run(directory.checkpoint())
    append(log, b"not synced")
    disk.kill()
    with closing(disk.open(FIRST)) as file:
        file.write_at(2 * 129, bytes(8))
    assert contents(open_log(open_directory(disk))) == stored


@pytest.mark.parametrize("base", [0, 4, 8])
@pytest.mark.parametrize("loss", ["removed", "emptied"])
def test_a_segment_that_is_lost_with_the_checkpoint_is_damage(disk, base, loss):
    directory = open_directory(disk)
    fill(open_log(directory))
    directory.close()
    disk.remove("/data/klamm-checkpoint")
    path = f"{FOLDER}/{base:020}.log"
    disk.remove(path) if loss == "removed" else disk.write_file(path, b"")
    before = segment_bytes(disk)

    for stop in "abandon", "close", "close":
        directory = open_directory(disk)
        assert re.search("missing|was synced", open_log(directory).offline)
        getattr(directory, stop)()
    assert segment_bytes(disk) == before
    assert not [name for name in files(disk) if name.endswith(".torn")]


@pytest.mark.parametrize("has_summary", [True, False])
def test_a_raised_offset_does_not_pass_for_the_cleaners_work(disk, has_summary):
    directory = open_directory(disk)
    fill(open_log(directory))
    directory.close()
    second = disk.read_file(f"{FOLDER}/{4:020}.log")
    flip(disk, FIRST, 3 * 129 + 7, bit=4)  # Its last batch now ends where the third segment begins.
    if not has_summary:
        disk.remove(FIRST.replace(".log", ".summary"))

    log = open_log(open_directory(disk))
    with pytest.raises(Damage, match="runs past offset 4") if has_summary else nullcontext():
        contents(log)
    assert second in files(disk).values()


@pytest.mark.parametrize("checkpoint", [False, True])
def test_damage_among_deleted_records_costs_nothing(disk, checkpoint):
    directory = open_directory(disk)
    log = open_log(directory)
    fill(log)
    if checkpoint:
        run(directory.checkpoint())
    log.advance_start(9)
    stored = contents(log)
    disk.kill()
    disk.write_file(FIRST, disk.read_file(FIRST)[:200])

    assert contents(open_log(open_directory(disk))) == stored


def test_a_large_read_is_checked_in_a_thread(disk):
    directory = open_directory(disk)
    append(open_log(directory, segment_bytes=1 << 20), bytes(100_000))
    directory.close()
    flip(disk, FIRST, 90_000)
    log = open_log(open_directory(disk))
    told = []
    log.on_offline = lambda: told.append(log.offline)

    region = log.read(0, 1 << 20, 1, True)
    assert region.cold
    region.warm()
    assert not told
    with pytest.raises(Damage, match="position 0: a batch fails its checksum"):
        region.check()
    assert told == [log.offline]


def test_a_damaged_log_can_be_set_aside_and_begun_again(disk):
    directory = open_directory(disk)
    log = open_log(directory)
    fill(log)
    run(directory.checkpoint())
    segment = disk.read_file(FIRST)

    directory.set_aside(log)
    stored = fill(open_log(directory), 1)
    disk.power_cut()

    assert contents(open_log(open_directory(disk))) == stored
    [aside] = [name for name in disk.list_directory("/data") if name.endswith(".damaged")]
    assert disk.read_file(FIRST.replace("events-0", aside)) == segment


def observe(log):
    producers = [(each.id, each.last_sequence) for each in log.producers.active()]
    return (
        contents(log, max_bytes=300),
        log.aborted_transactions(0, log.end_offset),
        log.first_unstable_offset,
        sorted(producers),
        [log.offset_for_time(NOW + step, log.end_offset) for step in range(0, 24, 5)],
        log.end_offset,
    )


@pytest.fixture(scope="module")
def closed_disk():
    disk = SimulatedDisk(Random(0))
    directory = open_directory(disk)
    log = open_log(directory)
    for number in range(24):
        producer = {"producer_id": number % 2, "producer_epoch": 0, "base_sequence": number // 2}
        append(log, b"%030d" % number, time=NOW + number, transactional=True, **producer)
        if number % 5 == 0:
            end_transaction(log, number % 2, commit=number % 3 == 0)
    commit(log)
    expected = observe(log)
    directory.close()
    for name in files(disk):
        disk.sync_file(f"{FOLDER}/{name}")
    disk.sync_directory(FOLDER)
    return disk, expected


def mutate(disk, path, random):
    data = bytearray(disk.read_file(path))
    position = random.randrange(len(data) or 1)
    match random.randrange(6) if data else 3:
        case 0 | 1:
            data[position] ^= 1 << random.randrange(8)
        case 2:
            del data[position:]
        case 3:
            data[position:position] = random.randbytes(random.randint(1, 80))
        case 4:
            data[position : position + 40] = bytes(len(data[position : position + 40]))
        case 5:
            return disk.remove(path)
    return disk.write_file(path, data)


def test_files_that_derive_from_the_segments_are_rebuilt(closed_disk):
    original, expected = closed_disk
    derived = [
        f"{FOLDER}/{name}" for name in files(original) if not name.endswith((".log", ".metadata"))
    ]
    kinds = {path.rpartition(".")[2] for path in derived}
    assert kinds >= {"index", "timeindex", "txnindex", "snapshot", "summary"}
    derived.append("/data/klamm-checkpoint")
    for seed in range(200):
        random = Random(seed)
        disk = original.after_power_cut(random)
        for path in random.sample(derived, random.choice([1, 2, 5, len(derived)])):
            if disk.exists(path):
                mutate(disk, path, random)
        for _ in range(2):
            directory = open_directory(disk)
            log = open_log(directory)
            log.high_watermark = log.end_offset
            assert observe(log) == expected, seed
            directory.close()


def segment_bytes(disk):
    return b"".join(data for name, data in files(disk).items() if ".log" in name)


def test_a_mutated_segment_is_never_served_wrong_or_lost(closed_disk):
    original, expected = closed_disk
    segments = [f"{FOLDER}/{name}" for name in files(original) if name.endswith(".log")]
    refused = 0
    for seed in range(400):
        random = Random(seed)
        disk = original.after_power_cut(random)
        path = random.choice(segments)
        mutate(disk, path, random)
        before = segment_bytes(disk)
        log = open_log(open_directory(disk))
        try:
            assert contents(log, max_bytes=300) == expected[0], seed
        except StorageError:
            assert re.search(r"\.log' is damaged at position \d+", log.offline), seed
            assert segment_bytes(disk) == before, seed
            refused += 1
    assert refused > 300


@pytest.mark.parametrize("room", [0, 10, 100, 500, 700])
def test_a_full_disk_refuses_writes_and_loses_nothing(disk, room):
    directory = open_directory(disk)
    log = open_log(directory)
    disk.free_bytes = room
    stored = {}
    with pytest.raises(StorageError, match="No space left"):
        while True:
            stored[append(log, b"x" * 60)] = b"x" * 60
            commit(log)
    assert contents(log) == stored

    disk.free_bytes = None
    stored[append(log, b"y" * 400)] = b"y" * 400
    commit(log)
    disk.power_cut()
    assert contents(open_log(open_directory(disk))) == stored


def test_a_batch_in_flight_does_not_overtake_one_that_the_disk_refused(disk):
    log = open_log(open_directory(disk))
    producer = {"producer_id": 1, "producer_epoch": 0}
    disk.fail_once("write", errno.ENOSPC, path=".log")
    with pytest.raises(StorageError):
        append(log, b"first", base_sequence=0, **producer)
    with pytest.raises(KafkaError, match="OUT_OF_ORDER_SEQUENCE_NUMBER"):
        append(log, b"second", base_sequence=1, **producer)
    assert append(log, b"first", base_sequence=0, **producer) == 0


def test_a_full_disk_can_be_started_on_and_emptied(disk):
    directory = open_directory(disk)
    fill(open_log(directory))
    fill(open_log(directory, index=1))
    disk.kill()
    disk.free_bytes = 0

    directory = open_directory(disk)
    open_log(directory).advance_start(9)
    directory.remove_log(open_log(directory, index=1), Reason.DELETED)
    with pytest.raises(StorageError, match="checkpoint"):
        run(directory.checkpoint())

    assert [name for name in files(disk) if name.endswith(".log")] == [f"{8:020}.log"]
    [deleted] = [name for name in disk.list_directory("/data") if name.endswith(".deleted")]
    assert disk.list_directory(f"/data/{deleted}") == []


@pytest.mark.parametrize("operation", ["sync", "sync_directory"])
@pytest.mark.parametrize("then", ["reopen", "kill", "close"])
def test_a_failed_sync_is_never_followed_by_a_false_acknowledgement(disk, operation, then):
    directory = open_directory(disk)
    log = open_log(directory)
    stored = fill(log, 4)
    retry = {"producer_id": 1, "producer_epoch": 0, "base_sequence": 0}
    append(log, b"x" * 60, **retry)
    first, second = log.plan_sync(), log.plan_sync()
    disk.fail_once(operation)
    first.run()
    second.run()
    with pytest.raises(StorageError):
        second.finish()
    with pytest.raises(StorageError):
        first.finish()
    assert log.offline
    assert log.synced_offset == 4

    if then == "reopen":
        log = directory.reopen(log, NOW)
    else:
        directory.close() if then == "close" else disk.kill()
        log = open_log(open_directory(disk))
    assert contents(log) == stored
    stored[append(log, b"x" * 60, **retry)] = b"x" * 60
    commit(log)
    disk.power_cut()
    assert contents(open_log(open_directory(disk))) == stored


def test_the_cut_after_a_failed_sync_does_not_read_the_log(disk):
    log = open_log(open_directory(disk), segment_bytes=1 << 20)
    fill(log, 2000)
    append(log, b"x")
    disk.fail_once("sync")
    with Work() as work, pytest.raises(StorageError):
        log.sync()
    assert work.lines < 2000


def test_a_sync_that_fails_in_recovery_cuts_nothing_and_is_done_again(disk):
    log = open_log(open_directory(disk))
    stored = fill(log, 2)
    stored[append(log, b"in the page cache")] = b"in the page cache"
    disk.kill()
    disk.fail_once("sync", path=".log")
    directory = open_directory(disk)
    log = open_log(directory)
    assert log.offline

    assert directory.reopen(log, NOW).synced_offset == 3
    disk.power_cut()
    assert contents(open_log(open_directory(disk))) == stored


METADATA = f"{FOLDER}/partition.metadata"
TOPIC_NAME = f"{FOLDER}/{'74' * 16}.topic"


@pytest.mark.parametrize(
    "damage",
    [
        lambda disk: flip(disk, METADATA, 25),
        lambda disk: disk.write_file(METADATA, b"version: 0\ntopic_id: " + b"Q" * 22),
        lambda disk: disk.write_file(METADATA, b""),
        lambda disk: disk.remove(METADATA),
        lambda disk: disk.remove(TOPIC_NAME),
    ],
)
def test_a_topic_id_that_is_damaged_before_the_first_checkpoint_costs_no_record(disk, damage):
    stored = fill(open_log(open_directory(disk)))
    whole = disk.read_file(METADATA)
    disk.power_cut()
    assert disk.read_file(METADATA) == whole
    damage(disk)
    assert contents(open_log(open_directory(disk))) == stored
    assert disk.read_file(METADATA) == whole


def test_records_with_no_topic_id_at_all_are_kept(disk):
    fill(open_log(open_directory(disk)))
    disk.kill()
    disk.remove(TOPIC_NAME)
    flip(disk, METADATA, 25)
    directory = open_directory(disk)
    open_log(directory)
    directory.close()
    [aside] = [name for name in disk.list_directory("/data") if name.endswith(".aside")]
    assert disk.size(FIRST.replace("events-0", aside)) > 0


def test_running_out_of_descriptors_in_a_sync_costs_no_data(disk):
    log = open_log(open_directory(disk))
    append(log, b"kept")
    disk.fail_once("open", errno.EMFILE)
    with pytest.raises(StorageError):
        log.sync()
    assert (log.offline, log.synced_offset) == ("", 0)
    log.sync()
    assert log.synced_offset == 1


def test_any_io_may_fail():
    for seed in range(150):
        work_on_a_failing_disk(Random(seed))


def work_on_a_failing_disk(random):
    disk = SimulatedDisk(random)
    directory = open_directory(disk)
    log = open_log(directory)
    stored = {}

    def produce():
        value = random.randbytes(100)
        offset = append(log, value)
        commit(log)
        stored[offset] = value

    def remove(how, offset):
        gone = range(offset) if how == "advance_start" else range(offset, log.end_offset)
        for each in gone:
            stored.pop(each, None)
        getattr(log, how)(offset)

    steps = [
        *[produce] * 6,
        lambda: run(directory.checkpoint()),
        lambda: remove("truncate_to", max(log.start_offset, log.end_offset - 2)),
        lambda: remove("advance_start", min(log.start_offset + 2, log.end_offset)),
        lambda: contents(log),
    ]

    def sometimes_fail(operation, path):
        if random.random() < 0.03:
            raise OSError(errno.EIO, "Input/output error", path)

    disk.before_io = sometimes_fail
    for _ in range(30):
        try:
            if log.offline:
                log = directory.reopen(log, NOW)
            random.choice(steps)()
        except StorageError:
            continue
    disk.before_io = None
    disk.power_cut()
    assert contents(open_log(open_directory(disk))).items() >= stored.items()


def test_a_failed_sync_keeps_a_copy_of_acknowledged_records_past_a_later_start(disk):
    log = open_log(open_directory(disk, syncs_before_ack=False))
    fill(log, 2)
    for number in range(2, 12):
        append(log, b"%060d" % number)
    log.high_watermark = log.end_offset
    log.advance_start(6)
    disk.fail_once("sync")
    with pytest.raises(StorageError):
        log.sync()
    kept = b"".join(data for name, data in files(disk).items() if name.endswith(".torn"))
    assert [number for number in range(6, 12) if b"%060d" % number not in kept] == []


@pytest.mark.parametrize("suffix", [".timeindex", ".txnindex"])
def test_an_index_that_damage_has_lengthened_under_the_same_checksum_is_rebuilt(disk, suffix):
    directory = open_directory(disk)
    log = open_log(directory)
    append(log, b"x", producer_id=7, producer_epoch=0, base_sequence=0, transactional=True)
    end_transaction(log, 7, commit=False)
    stored = fill(log)
    directory.close()
    path = FIRST.replace(".log", suffix)
    sound = disk.read_file(path)
    longer = b"\xff" * 8 + sound.removeprefix(bytes(4))
    assert crc32c(longer) == crc32c(sound)
    disk.write_file(path, longer)
    log = open_log(open_directory(disk))
    assert (contents(log), log.aborted_transactions(0, log.end_offset)) == (stored, [(7, 0)])
