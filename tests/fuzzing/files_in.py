"""A partition's files or the journal, damaged while the broker is down."""

from klamm.storage.errors import StorageError
from klamm.storage.tools.check import check_directory
from klamm.storage.tools.repair import repair
from klamm.storage.tools.transactions import Outcome
from simulation.machine.disk import SimulatedDisk
from support.logs import (
    append,
    commit,
    contents,
    end_transaction,
    make_durable,
    open_directory,
    open_journal,
    open_log,
    run,
)

from .damage import damaged

_FOLDER = "/data/events-0"
_PLAIN, _TRANSACTIONAL = 7, 8


def segments(random):
    """The log is as it was. Or it says that it is damaged, and a repair keeps what is sound."""
    disk = SimulatedDisk(random)
    directory = open_directory(disk)
    log = open_log(directory)
    for number in range(random.randint(3, 8)):
        sequence = {"producer_epoch": 0, "base_sequence": number}
        append(
            log, random.randbytes(40), producer_id=_TRANSACTIONAL, transactional=True, **sequence
        )
        end_transaction(log, _TRANSACTIONAL, commit=random.random() < 0.5)
        last = append(log, b"last", producer_id=_PLAIN, **sequence)
    commit(log)
    run(directory.checkpoint())
    held, aborted = contents(log), log.aborted_transactions(0, log.end_offset)
    random.choice((directory.close, directory.abandon))()
    disk.kill()
    path = f"{_FOLDER}/{random.choice(sorted(disk.list_directory(_FOLDER)))}"
    disk.write_file(path, damaged(disk.read_file(path), random))

    directory = open_directory(disk)
    try:
        log = open_log(directory)
        assert contents(log) == held, path
        assert log.aborted_transactions(0, log.end_offset) == aborted, path
        assert append(log, b"last", producer_id=_PLAIN, **sequence) == last, path
    except StorageError:
        directory.abandon()
        findings = [each for each in check_directory(disk, "/data")["events-0"] if each.is_damage]
        assert findings, path
        outcomes = {
            f"events-0@{offset}": Outcome.ABORT
            if (_TRANSACTIONAL, offset) in aborted
            else Outcome.COMMIT
            for offset in range(last + 1)
        }
        list(repair(disk, "/data", findings, random, outcomes, report=len))
        log = open_log(open_directory(disk))
        # Nothing vouches for the offset of a batch beside lost ones, even of a stray copy.
        assert set(contents(log).values()) <= set(held.values()), path
        assert log.end_offset > last, path


def journal(random):
    """Every record comes back, or the start says that some may be lost. None is invented."""
    disk = SimulatedDisk(random)
    directory = open_directory(disk)
    log = open_log(directory, segment_bytes=random.choice((600, 100_000)))
    open_journal(directory, random.choice((1500, 4000)))
    for _ in range(random.randint(2, 30)):
        append(log, random.randbytes(random.randrange(60)))
        make_durable(directory, log)
        if random.random() < 0.1:
            log.sync()
    held = contents(log)
    # Damage to the last frame is a torn write for all that anyone can tell, so it gets this one.
    append(log, b"not acknowledged")
    written = contents(log)
    run(directory.journal.plan_write())
    was_framed = log.durable_offset == log.end_offset
    disk.power_cut()
    path = "/data/klamm-journal"
    ring = disk.read_file(path)
    if was_framed and random.random() < 0.9:
        spoilt, at = bytearray(ring), random.randrange(len(ring))
        spoilt[at] ^= 1 << random.randrange(8)
        disk.write_file(path, spoilt)
    else:
        disk.write_file(path, damaged(ring, random) + b"x" * len(ring))

    directory = open_directory(disk)
    found = contents(open_log(directory))
    assert found.items() <= written.items()
    assert found.items() >= held.items() or directory.may_have_lost_data
