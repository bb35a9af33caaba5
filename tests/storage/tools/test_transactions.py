"""A repair gives each transaction its true outcome, or asks."""

from collections import Counter
from random import Random

import pytest
from klamm.protocol.records import iter_batches, read_marker
from klamm.storage.errors import StorageError
from klamm.storage.tools.check import check_directory
from klamm.storage.tools.repair import repair
from klamm.storage.tools.transactions import LostMarkers, Outcome, UnknownOutcomes
from simulation.machine.disk import SimulatedDisk
from support.logs import append, batches_of, commit, end_transaction, open_directory, open_log, run

FOLDER = "/data/events-0"


def write_transactions(log, random):
    """Returns each record's transaction, as its marker's offset and its outcome, by offset."""
    truth, pending, sequences = {}, {1: [], 2: [], 3: []}, Counter()

    def end(producer):
        commits = random.random() < 0.5
        marker = end_transaction(log, producer, commits)
        truth.update(dict.fromkeys(pending[producer], (marker, commits)))
        pending[producer] = []

    for _ in range(30):
        producer = random.choice(list(pending))
        if pending[producer] and random.random() < 0.5:
            end(producer)
            continue
        identity = {"producer_id": producer, "producer_epoch": 0, "transactional": True}
        pending[producer].append(append(log, b"x", base_sequence=sequences[producer], **identity))
        sequences[producer] += 1
    for producer in filter(pending.get, pending):
        end(producer)
    commit(log)
    return truth


def read_committed(log):
    """Whether a consumer gets each record, by offset."""
    waiting, aborted, seen = log.aborted_transactions(0, log.end_offset), set(), {}
    for header, batch in batches_of(log):
        aborted |= {producer for producer, first in waiting if first <= header.last_offset}
        waiting = [each for each in waiting if each[1] > header.last_offset]
        if header.is_control and not read_marker(batch)[0]:
            aborted.discard(header.producer_id)
        elif header.count and not header.is_control:
            seen[header.base_offset] = header.producer_id not in aborted
    return seen


def damage_batches(disk, random):
    paths = [f"{FOLDER}/{name}" for name in disk.list_directory(FOLDER) if name.endswith(".log")]
    for path in random.sample(paths, random.randint(1, 2)):
        data = bytearray(disk.read_file(path))
        batches = [batch for _, batch in iter_batches(memoryview(data))]
        for batch in random.sample(batches, min(len(batches), random.randint(1, 3))):
            batch[-1] ^= 1
        disk.write_file(path, data)


def repair_at_random(seed, stop):
    """Returns whether the repair had to ask."""
    random = Random(seed)
    disk = SimulatedDisk(random)
    directory = open_directory(disk)
    truth = write_transactions(open_log(directory), random)
    run(directory.checkpoint())
    getattr(directory, stop)()
    damage_batches(disk, random)
    directory = open_directory(disk)
    with pytest.raises(StorageError):
        read_committed(open_log(directory))
    directory.close()

    findings, outcomes = check_directory(disk, "/data")["events-0"], {}
    lost = {offset for each in findings for gap in each.gaps for offset in gap}
    before = disk.list_directory(FOLDER)
    for _ in truth:
        try:
            list(repair(disk, "/data", findings, random, outcomes, report=len))
            break
        except UnknownOutcomes as error:
            assert disk.list_directory(FOLDER) == before
            for name in error.transactions:
                named = int(name.partition("@")[2])
                marker, commits = truth[named]
                rest = [
                    marker,
                    *(each for each in truth if each > named and truth[each][0] == marker),
                ]
                ending = Outcome.COMMIT if commits else Outcome.ABORT
                outcomes[name] = ending if lost.issuperset(rest) else Outcome.GO_ON
    log = open_log(open_directory(disk))
    log.high_watermark = log.end_offset
    seen = read_committed(log)
    assert seen == {offset: truth[offset][1] for offset in seen}, seed
    assert log.first_unstable_offset is None, seed
    return bool(outcomes)


def test_after_a_clean_stop_the_other_files_prove_every_outcome():
    assert not any(repair_at_random(seed, "close") for seed in range(100))


def test_after_a_kill_it_asks_for_what_they_do_not_prove():
    assert sum(repair_at_random(seed, "abandon") for seed in range(100)) > 0


def test_these_fail_if_lost_markers_are_passed_over(monkeypatch):
    monkeypatch.setattr(LostMarkers, "_settle", lambda *arguments: None)
    with pytest.raises(AssertionError):
        test_after_a_clean_stop_the_other_files_prove_every_outcome()
