"""Idempotent producers: sequences, epochs, retries, and what survives a restart."""

from functools import partial

import pytest
from harness.requests import Topic, batch, describe, each_version, new_producer_id
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.init_producer_id import INIT_PRODUCER_ID
from klamm.protocol.messages.produce import PRODUCE

OUT_OF_ORDER = ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER


def numbered(producer_id, sequence, count=1, epoch=0):
    fields = {"producer_id": producer_id, "producer_epoch": epoch, "base_sequence": sequence}
    return batch(*[b"value"] * count, **fields)


def new_producer(wire):
    return partial(numbered, new_producer_id(wire))


def test_every_producer_gets_its_own_id(wire):
    ids = [new_producer_id(wire, version) for version in each_version(INIT_PRODUCER_ID)]
    assert len(set(ids)) == len(ids) and min(ids) >= 0


def test_a_retry_of_the_last_five_batches_gets_the_original_offset(wire, log):
    for version in each_version(PRODUCE, since=3):
        at = new_producer(wire)
        offsets = [log.append(at(2 * n, count=2), version) for n in range(6)]
        assert [log.append(at(2 * n, count=2), version) for n in range(1, 6)] == offsets[1:]
        assert log.produce(at(0, count=2), version).error_code == OUT_OF_ORDER
        assert log.produce(at(10, count=1), version).error_code == OUT_OF_ORDER
        assert log.end() == offsets[-1] + 2


def test_sequences_and_epochs(wire, log):
    log.append(batch(b"not empty"))
    for version in each_version(PRODUCE, since=3):
        at = new_producer(wire)
        log.append(at(40), version)  # an unknown producer starts where it likes
        assert log.produce(at(42), version).error_code == OUT_OF_ORDER
        assert log.produce(at(41, epoch=1), version).error_code == OUT_OF_ORDER
        log.append(at(0, epoch=1), version)
        assert log.produce(at(41), version).error_code == ErrorCode.INVALID_PRODUCER_EPOCH
        log.append(at(1, epoch=1), version)


def test_an_unknown_producer_on_a_log_that_never_had_a_record(wire, log):
    assert log.produce(new_producer(wire)(40)).error_code == ErrorCode.NONE


def test_sequences_wrap_around(wire, log):
    log.append(batch(b"not empty"))
    between, inside = new_producer(wire), new_producer(wire)
    log.append(between(2**31 - 1))
    log.append(between(0))
    offset = log.append(inside(2**31 - 1, count=3))
    assert log.append(inside(2**31 - 1, count=3)) == offset
    assert log.append(inside(2)) == offset + 3


@pytest.mark.parametrize("kill", [False, True], ids=["stopped", "killed"])
def test_producers_ids_and_epochs_survive_a_restart(broker, wire, log, kill):
    producer_id = new_producer_id(wire)
    at = partial(numbered, producer_id)
    log.append(at(0))
    log.append(at(1, count=2))
    broker.restart(kill=kill)

    with Wire(broker.node()) as wire:
        after = Topic.find(wire, log.name)
        assert after.id == log.id
        assert after.append(at(1, count=2)) == 1
        assert after.produce(at(4)).error_code == OUT_OF_ORDER
        assert after.append(at(3)) == 3
        assert new_producer_id(wire) > producer_id

        epoch = describe(wire, log.name).partitions[0].leader_epoch
        assert epoch > 0
        ends = [after.end_of_epoch(each) for each in (0, epoch)]
        assert [(end.leader_epoch, end.end_offset) for end in ends] == [(0, 3), (epoch, 4)]
        for stale in (
            after.fetch(0, leader_epoch=0),
            after.list_offset(0, leader_epoch=0),
            after.end_of_epoch(0, leader_epoch=0),
        ):
            assert stale.error_code == ErrorCode.FENCED_LEADER_EPOCH


def test_a_producer_that_idled_past_its_expiry_goes_on(start_cluster):
    settings = {"producer.id.expiration.ms": 500, "producer.id.expiration.check.interval.ms": 100}
    with Wire(start_cluster(settings=settings).node()) as wire:
        topic = Topic.create(wire)
        idle, probe = new_producer(wire), new_producer(wire)
        topic.append(idle(0))
        topic.append(probe(0))
        # A gap passes only once the broker has forgotten the probe, which is the younger.
        wait_until(lambda: topic.produce(probe(50)).error_code == ErrorCode.NONE)
        assert topic.append(idle(1)) == 3
