"""Idempotence and transactions, as one partition sees them."""

import gc
from array import array
from random import Random

import pytest
from klamm.protocol.errors import KafkaError
from klamm.protocol.records import Record, build_batch, read_header
from simulation.machine.disk import SimulatedDisk
from support.logs import NOW, append, commit, end_transaction, open_directory, open_log, run


@pytest.fixture
def directory():
    return open_directory(SimulatedDisk(Random(0)))


@pytest.fixture
def log(directory):
    return open_log(directory)


def send(log, sequence, count=1, id=1, epoch=0, **options):
    producer = {"producer_id": id, "producer_epoch": epoch, "base_sequence": sequence}
    return append(log, *[b"x"] * count, **producer, **options)


def refused(code):
    return pytest.raises(KafkaError, match=code)


def restart(directory, how):
    directory.close() if how == "close" else directory.disk.kill()
    return open_log(open_directory(directory.disk))


@pytest.mark.parametrize("how", [None, "close", "kill"])
def test_a_retry_of_any_of_the_last_five_batches_is_a_duplicate(directory, log, how):
    for sequence in range(0, 12, 2):
        send(log, sequence, count=2)
    log = restart(directory, how) if how else log

    assert [send(log, sequence, count=2) for sequence in range(2, 12, 2)] == [2, 4, 6, 8, 10]
    assert log.end_offset == 12
    for sequence, count in (0, 2), (10, 1), (13, 1):
        with refused("OUT_OF_ORDER_SEQUENCE_NUMBER"):
            send(log, sequence, count)


def test_a_new_epoch_starts_at_zero_and_fences_the_old(log):
    send(log, 40)
    with refused("OUT_OF_ORDER_SEQUENCE_NUMBER"):
        send(log, 41, epoch=1)
    send(log, 0, epoch=1)
    with refused("INVALID_PRODUCER_EPOCH"):
        send(log, 41)


def test_sequences_wrap_around(directory, log):
    send(log, 2**31 - 2, count=3)
    log = restart(directory, "close")
    assert send(log, 2**31 - 2, count=3) == 0
    assert send(log, 1) == 3


@pytest.mark.parametrize("how", ["close", "kill"])
def test_a_producer_outlives_its_records(directory, log, how):
    send(log, 0)
    commit(log)
    log.config.retention_bytes = 0
    log.apply_retention(NOW)
    run(directory.checkpoint())
    assert log.size == 0

    log = restart(directory, how)
    assert (send(log, 0), log.end_offset) == (0, 1)


def test_a_truncation_forgets_what_it_removes(log):
    send(log, 0, transactional=True)
    send(log, 1, transactional=True)
    end_transaction(log, 1, commit=False)
    log.truncate_to(1)

    assert (log.first_unstable_offset, log.aborted_transactions(0, 9)) == (0, [])
    assert (send(log, 1, transactional=True), log.end_offset) == (1, 2)


def test_idle_producers_expire_by_the_brokers_clock_unless_in_a_transaction(log):
    send(log, 0, id=1, time=5)
    send(log, 0, id=2, transactional=True)
    log.expire_producers(NOW, 100)
    log.expire_producers(NOW + 99, 100)
    assert [producer.id for producer in log.producers.active()] == [1, 2]
    log.expire_producers(NOW + 100, 100)
    assert [producer.id for producer in log.producers.active()] == [2]
    assert send(log, 77, id=1) == 2


def test_a_batch_makes_its_producer_young_again(log):
    for sequence in range(3):
        send(log, sequence)
        log.expire_producers(NOW + 99 * sequence, 100)
    assert send(log, 1) == 1


def test_only_so_many_producers_are_remembered(caplog):
    log = open_log(open_directory(SimulatedDisk(Random(0)), max_producers=3))
    send(log, 0, id=0, transactional=True)
    for id in range(1, 9):
        send(log, 0, id=id)
    assert [producer.id for producer in log.producers.active()] == [0, 7, 8]
    assert "max.producers.per.partition" in caplog.text
    send(log, 1, id=7)
    send(log, 0, id=9)
    assert [producer.id for producer in log.producers.active()] == [0, 7, 9]


@pytest.mark.parametrize("how", [None, "close", "kill"])
def test_a_transaction_is_unstable_until_its_marker_is_committed(directory, log, how):
    append(log, b"plain")
    send(log, 0, id=1, transactional=True)
    send(log, 0, id=2, transactional=True)
    end_transaction(log, 1, commit=False)
    log.high_watermark = 3
    log = restart(directory, how) if how else log

    assert log.first_unstable_offset == 1
    log.high_watermark = 4
    assert log.first_unstable_offset == 2
    assert log.aborted_transactions(0, 4) == [(1, 1)]
    assert log.aborted_transactions(0, 1) == log.aborted_transactions(4, 5) == []
    assert [log.producers.has_open_transaction(*each) for each in [(1, 0), (2, 0), (2, 1)]] == [
        False,
        True,
        False,
    ]
    with refused("INVALID_TXN_STATE"):
        send(log, 1, id=2)


def test_markers_from_the_past_are_refused(log):
    send(log, 0, transactional=True)
    end_transaction(log, 1, True, producer_epoch=1, coordinator_epoch=5)
    with refused("TRANSACTION_COORDINATOR_FENCED"):
        end_transaction(log, 1, False, producer_epoch=1, coordinator_epoch=4)
    with refused("INVALID_PRODUCER_EPOCH"):
        end_transaction(log, 1, False, producer_epoch=0, coordinator_epoch=5)
    with refused("INVALID_PRODUCER_EPOCH"):
        send(log, 1, transactional=True)


def test_where_epochs_are_bumped_a_repeated_marker_cannot_end_the_next_transaction(log):
    send(log, 0, transactional=True)
    end_transaction(log, 1, True, producer_epoch=1)
    log.producers.check_bumped_marker(1, 1)
    send(log, 0, epoch=1, transactional=True)
    with refused("INVALID_PRODUCER_EPOCH"):
        log.producers.check_bumped_marker(1, 1)
    log.producers.check_bumped_marker(1, 2)


@pytest.mark.parametrize(("bumps_epochs", "tried", "refused_one"), [(True, 1, 1), (False, 3, 4)])
def test_a_transaction_opens_with_the_earliest_batch_that_tried(
    log, bumps_epochs, tried, refused_one
):
    first = build_batch(
        [Record(None, b"")], NOW, producer_id=1, producer_epoch=0, base_sequence=tried
    )
    log.producers.note_attempt(read_header(first), bumps_epochs)
    with refused("OUT_OF_ORDER_SEQUENCE_NUMBER"):
        send(log, refused_one, transactional=True)
    assert [send(log, refused_one + n, transactional=True) for n in (-1, 0)] == [0, 1]


def test_a_coordinators_batches_have_no_sequence(log):
    assert [send(log, -1, transactional=True) for _ in range(2)] == [0, 1]
    assert log.first_unstable_offset == 0


def test_aborted_transactions_take_no_object_each(log):
    for sequence in range(50):
        send(log, sequence, transactional=True)
        end_transaction(log, 1, False)
    assert log.aborted_transactions(0, 100) == [(1, offset) for offset in range(0, 100, 2)]
    held = {type(each) for segment in log.segments for each in gc.get_referents(segment.aborted)}
    assert held == {array, type}
