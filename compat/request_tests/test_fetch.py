"""Fetch: limits, waiting, errors and sessions."""

import secrets
import time

import pytest
from harness.names import unique
from harness.requests import Topic, batch, each_version, values
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.fetch import FETCH, ForgottenTopic
from klamm.protocol.records import Codec

# Longer than a Wire's patience, so a fetch that parks when it should not fails the test.
WAITING = {"max_wait_ms": 200_000, "min_bytes": 1}


def by_partition(response):
    return {each.partition_index: each for topic in response.responses for each in topic.partitions}


@pytest.mark.parametrize("isolation_level", [0, 1])
def test_records_and_watermarks(log, isolation_level):
    log.append(batch(b"a", b"b"))
    log.append(batch(b"c"))
    for version in each_version(FETCH):
        result = log.fetch(0, version, isolation_level=isolation_level, **WAITING)
        assert values(result) == [b"a", b"b", b"c"]
        assert (result.high_watermark, result.last_stable_offset) == (3, 3)
        assert result.log_start_offset == (0 if version >= 5 else -1)
        assert result.preferred_read_replica == -1
        assert result.aborted_transactions == ([] if isolation_level else None)


def test_the_first_batch_comes_whole_whatever_the_limits(log):
    large = [bytes(250_000)] * 2
    log.append(batch(*large))
    log.append(batch(b"next"))
    for version in each_version(FETCH):
        for offset in (0, 1):
            for limit in (0, 1000):
                result = log.fetch(offset, version, max_bytes=limit, partition_max_bytes=limit)
                assert values(result) == large


def test_only_the_first_partition_with_records_may_pass_the_limits(wire):
    topic = Topic.create(wire, partitions=3)
    for partition in (1, 2):
        topic.append(batch(bytes(2000)), partition=partition)
    for version in each_version(FETCH):
        for limits in ({"max_bytes": 1000}, {"partition_max_bytes": 1000}, {"max_bytes": 3000}):
            request = topic.fetch_request({0: 0, 2: 0, 1: 0}, **limits)
            found = by_partition(wire.call(FETCH, request, version))
            assert [(index, len(values(each))) for index, each in found.items()] == [
                (0, 0),
                (2, 1),
                (1, 0),
            ]


def test_a_partition_gives_as_many_batches_as_fit(log):
    data = batch(b"a")
    for _ in range(5):
        log.append(data)
    for version in each_version(FETCH):
        assert len(values(log.fetch(1, version, partition_max_bytes=3 * len(data) + 5))) == 3


def test_nothing_to_read_is_empty_and_not_null(log):
    for version in each_version(FETCH):
        for options in ({"max_wait_ms": 0, "min_bytes": 1}, WAITING | {"min_bytes": 0}):
            result = log.fetch(0, version, **options)
            assert (result.error_code, result.high_watermark) == (ErrorCode.NONE, 0)
            assert result.records == b""


def test_errors_are_answered_at_once_with_empty_records(wire, log):
    log.append(batch(b"a", b"b", b"c"))
    absent = Topic(wire, unique("absent"), secrets.token_bytes(16))
    unknown = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    for version in each_version(FETCH):
        cases = [
            (log.fetch(4, version, **WAITING), ErrorCode.OFFSET_OUT_OF_RANGE),
            (log.fetch(-1, version, **WAITING), ErrorCode.OFFSET_OUT_OF_RANGE),
            (log.fetch(0, version, partition=1, **WAITING), unknown),
            (absent.fetch(0, version), ErrorCode.UNKNOWN_TOPIC_ID if version >= 13 else unknown),
        ]
        if version >= 9:
            newer = log.fetch(0, version, leader_epoch=5, **WAITING)
            cases.append((newer, ErrorCode.UNKNOWN_LEADER_EPOCH))
        for result, code in cases:
            assert (result.error_code, result.records, result.high_watermark) == (code, b"", -1)


def test_an_error_in_one_partition_ends_the_wait_for_all(wire):
    topic = Topic.create(wire, partitions=2)
    found = by_partition(wire.call(FETCH, topic.fetch_request({0: 0, 1: 9}, **WAITING)))
    assert [found[index].error_code for index in (0, 1)] == [0, ErrorCode.OFFSET_OUT_OF_RANGE]


def test_an_idle_fetch_waits_out_its_time(log):
    started = time.monotonic()
    assert values(log.fetch(0, max_wait_ms=300, min_bytes=1)) == []
    assert time.monotonic() - started > 0.29


def test_a_parked_fetch_is_woken_by_a_write(broker, log):
    with Wire(broker.node()) as reader:
        for offset, version in enumerate(each_version(FETCH)):
            parked = reader.send(FETCH, log.fetch_request({0: offset}, **WAITING), version)
            log.append(batch(b"news"))
            assert values(by_partition(reader.receive(FETCH, version, parked))[0]) == [b"news"]


def test_min_bytes_adds_up_over_partitions(broker, wire):
    topic = Topic.create(wire, partitions=2)
    data = batch(bytes(100))
    with Wire(broker.node()) as reader:
        request = topic.fetch_request({0: 0, 1: 0}, **WAITING | {"min_bytes": 3 * len(data)})
        parked = reader.send(FETCH, request, 12)
        for partition in (0, 1, 0):
            topic.append(data, partition=partition)
        found = by_partition(reader.receive(FETCH, 12, parked))
    assert [len(values(found[index])) for index in (0, 1)] == [2, 1]


def test_a_reader_that_is_behind_does_not_wait_for_min_bytes(log):
    for _ in range(3):
        log.append(batch(bytes(1000)))
    assert len(values(log.fetch(0, partition_max_bytes=2500, **WAITING | {"min_bytes": 2500}))) == 2


def test_deleting_the_topic_ends_a_parked_fetch(broker, log):
    with Wire(broker.node()) as reader:
        parked = reader.send(FETCH, log.fetch_request({0: 0}, **WAITING), 12)
        assert log.delete() == ErrorCode.NONE
        assert by_partition(reader.receive(FETCH, 12, parked))[0].error_code in (
            ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
            ErrorCode.NOT_LEADER_OR_FOLLOWER,
        )


def test_zstd_is_served_in_every_version(wire):
    topic = Topic.create(wire, configs={"compression.type": "zstd"})
    topic.append(batch(b"a", codec=Codec.ZSTD))
    for version in each_version(FETCH):
        assert values(topic.fetch(0, version)) == [b"a"]


def test_without_a_session_every_partition_is_answered(wire):
    topic = Topic.create(wire, partitions=3)
    for version in each_version(FETCH):
        response = wire.call(FETCH, topic.fetch_request({0: 0, 1: 0, 2: 0}), version)
        assert (response.session_id, list(by_partition(response))) == (0, [0, 1, 2])


def test_a_session_from_opening_to_closing(wire):
    topic = Topic.create(wire, partitions=3)
    for end, version in enumerate(each_version(FETCH, since=7)):

        def ask(session_id, epoch, offsets, version=version, **fields):
            fields |= {"session_id": session_id, "session_epoch": epoch}
            return wire.call(FETCH, topic.fetch_request(offsets, **fields), version)

        opened = ask(0, 0, {0: end, 1: end})
        session = opened.session_id
        assert session != 0 and list(by_partition(opened)) == [0, 1]
        quiet = ask(session, 1, {})
        assert (quiet.error_code, quiet.session_id, quiet.responses) == (0, session, [])

        topic.append(batch(b"news"), partition=1)
        [(index, changed)] = by_partition(ask(session, 2, {})).items()
        assert (index, values(changed)) == (1, [b"news"])
        # A partition that joins is answered once, even with nothing to read.
        assert list(by_partition(ask(session, 3, {1: end + 1, 2: 0}))) == [2]
        assert by_partition(ask(session, 4, {2: 99}))[2].error_code == ErrorCode.OFFSET_OUT_OF_RANGE

        forgotten = [ForgottenTopic(topic=topic.name, topic_id=topic.id, partitions=[0, 2])]
        topic.append(batch(b"unseen"), partition=0)
        assert ask(session, 5, {}, forgotten_topics_data=forgotten).responses == []

        wrong = ask(session, 9, {})
        assert (wrong.error_code, wrong.responses) == (ErrorCode.INVALID_FETCH_SESSION_EPOCH, [])
        assert ask(session, -1, {}).session_id == 0
        assert ask(session, 6, {}).error_code == ErrorCode.FETCH_SESSION_ID_NOT_FOUND


def test_a_session_reports_a_moved_high_watermark_without_records(wire):
    topic = Topic.create(wire, partitions=2)
    opening = topic.fetch_request({0: 0, 1: 0}, session_epoch=0)
    session = wire.call(FETCH, opening).session_id
    for partition in (0, 1):
        topic.append(batch(bytes(2000)), partition=partition)

    def counts(epoch):
        request = topic.fetch_request({}, session_id=session, session_epoch=epoch, max_bytes=1)
        found = by_partition(wire.call(FETCH, request))
        return {index: (each.high_watermark, len(values(each))) for index, each in found.items()}

    assert counts(1) == {0: (1, 1), 1: (1, 0)}
    # Whoever had records goes to the back, so that nobody starves.
    assert counts(2) == {1: (1, 1)}
