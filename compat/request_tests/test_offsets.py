"""ListOffsets and OffsetForLeaderEpoch."""

import pytest
from harness.names import unique
from harness.requests import EARLIEST, LATEST, MAX_TIMESTAMP, Topic, batch, each_version
from harness.waiting import wait_until
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.list_offsets import LIST_OFFSETS
from klamm.protocol.messages.offset_for_leader_epoch import OFFSET_FOR_LEADER_EPOCH
from klamm.protocol.records import Codec, Record, build_batch

NO_MATCH = (-1, -1)
EARLIEST_LOCAL, LAST_TIERED, PENDING_UPLOAD = -4, -5, -6
FIRST_VERSIONS = {MAX_TIMESTAMP: 7, EARLIEST_LOCAL: 8, LAST_TIERED: 9, PENDING_UPLOAD: 11}


def timed(*timestamps, codec=Codec.NONE):
    return build_batch([Record(None, b"a", timestamp=each) for each in timestamps], 0, codec=codec)


def found(result):
    assert result.error_code == ErrorCode.NONE
    return result.offset, result.timestamp


@pytest.mark.parametrize("isolation_level", [0, 1])
def test_the_ends_of_a_log(log, isolation_level):
    for end, version in enumerate(each_version(LIST_OFFSETS)):
        for timestamp, offset in ((EARLIEST, 0), (LATEST, end)):
            result = log.list_offset(timestamp, version, isolation_level=isolation_level)
            assert found(result) == (offset, -1)
            assert result.leader_epoch == (0 if version >= 4 else -1)
        log.append(batch(b"a"))


@pytest.mark.parametrize("codec", Codec)
def test_a_time_names_the_first_record_that_is_no_older(log, codec):
    log.append(timed(100, 300, 200, codec=codec))
    log.append(timed(250, 500, 500, 400, codec=codec))
    log.append(timed(450, codec=codec))
    expected = {0: (0, 100), 100: (0, 100), 150: (1, 300), 301: (4, 500), 501: NO_MATCH}
    for version in each_version(LIST_OFFSETS):
        assert {time: found(log.list_offset(time, version)) for time in expected} == expected
    for version in each_version(LIST_OFFSETS, since=7):
        assert found(log.list_offset(MAX_TIMESTAMP, version)) == (4, 500)


def test_nothing_matches_in_an_empty_or_emptied_partition(wire):
    topic = Topic.create(wire, partitions=2, configs={"retention.ms": 1})
    topic.append(timed(100, 200), partition=1)
    wait_until(lambda: topic.list_offset(EARLIEST, partition=1).offset == 2, "retention")
    for partition in (0, 1):
        for version in each_version(LIST_OFFSETS):
            assert found(topic.list_offset(0, version, partition=partition)) == NO_MATCH
        assert found(topic.list_offset(MAX_TIMESTAMP, partition=partition)) == NO_MATCH
    assert topic.fetch(1, partition=1).error_code == ErrorCode.OFFSET_OUT_OF_RANGE
    assert topic.fetch(2, partition=1).log_start_offset == 2


def test_special_timestamps_need_their_versions(log):
    log.append(timed(100))
    answers = {MAX_TIMESTAMP: (0, 100), EARLIEST_LOCAL: (0, -1)}
    for version in each_version(LIST_OFFSETS):
        for timestamp, first_version in FIRST_VERSIONS.items():
            result = log.list_offset(timestamp, version)
            if version >= first_version:
                assert found(result) == answers.get(timestamp, NO_MATCH)
            else:
                assert result.error_code == ErrorCode.UNSUPPORTED_VERSION
        assert log.list_offset(-7, version).error_code == ErrorCode.UNSUPPORTED_VERSION


def test_list_offsets_errors(wire, log):
    absent = Topic(wire, unique("absent"))
    for version in each_version(LIST_OFFSETS):
        for result in (absent.list_offset(0, version), log.list_offset(0, version, partition=1)):
            assert (result.error_code, result.offset) == (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1)
    for version in each_version(LIST_OFFSETS, since=4):
        result = log.list_offset(LATEST, version, leader_epoch=5)
        assert result.error_code == ErrorCode.UNKNOWN_LEADER_EPOCH


def test_where_an_epoch_ends(wire, log):
    absent = Topic(wire, unique("absent"))
    for end, version in enumerate(each_version(OFFSET_FOR_LEADER_EPOCH, since=2)):
        results = [
            log.end_of_epoch(0, version),
            log.end_of_epoch(5, version),
            log.end_of_epoch(-1, version),
            log.end_of_epoch(0, version, leader_epoch=5),
            absent.end_of_epoch(0, version),
        ]
        assert [(each.error_code, each.leader_epoch, each.end_offset) for each in results] == [
            (ErrorCode.NONE, 0, end),
            (ErrorCode.NONE, -1, -1),
            (ErrorCode.NONE, -1, -1),
            (ErrorCode.UNKNOWN_LEADER_EPOCH, -1, -1),
            (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1, -1),
        ]
        log.append(batch(b"a"))
