"""ShareFetch and ShareAcknowledge, one request at a time."""

import pytest
from harness.members.shares import configure_group
from harness.names import unique
from harness.requests import Topic, batch, now
from harness.waiting import wait_until
from klamm.protocol.errors import ErrorCode as Code
from klamm.protocol.messages.share_fetch import ForgottenTopic
from klamm.protocol.records import Record, build_batch
from support.share_requests import (
    ACCEPT,
    CLOSE,
    GAP,
    OPEN,
    RECORD_LIMIT,
    REJECT,
    RELEASE,
    RENEW,
    answer_in,
    counts_in,
    describe_offsets,
    progress_in,
    values_in,
)

RENEWAL = {"is_renew_ack": True, "max_records": 0, "max_bytes": 0, "min_bytes": 0}


def fill(log, *sizes):
    for size in sizes:
        log.append(batch(*[b"value"] * size))


def once_each(first, last, count=1):
    return dict.fromkeys(range(first, last + 1), count)


@pytest.mark.parametrize("version", [1, 2])
def test_only_released_records_come_again(log, member, wire, group, version):
    log.append(batch(b"a", b"b", b"c", b"d", b"e"))
    first, second = member(version=version), member(version=version)
    assert values_in(first.poll()) == {0: b"a", 1: b"b", 2: b"c", 3: b"d", 4: b"e"}
    assert not counts_in(second.fetch(max_wait_ms=20))

    assert first.acknowledge((0, 3, ACCEPT, RELEASE, REJECT, GAP), (4, 4, RELEASE)) == Code.NONE
    assert counts_in(second.poll()) == {1: 2, 4: 2}
    [(_, lag)] = progress_in(wire.call(*describe_offsets(group))).values()
    assert lag == 2
    answer = second.fetch((1, 1, ACCEPT), (4, 4, ACCEPT))
    assert (answer.acknowledge_error_code, answer.acquired_records) == (Code.NONE, [])
    # The start offset that Kafka stores trails by one acknowledgement.
    [(start, lag)] = progress_in(wire.call(*describe_offsets(group))).values()
    assert start in (1, 5) and lag == 0


def test_both_requests_count_in_one_session(log, member):
    fill(log, 1)
    sharer = member()
    build = sharer.build

    def code(ask):
        return sharer.send(ask).error_code

    assert code(build.fetch(epoch=1)) == Code.SHARE_SESSION_NOT_FOUND
    assert code(build.fetch(epoch=CLOSE)) == Code.SHARE_SESSION_NOT_FOUND
    assert code(build.acknowledge(epoch=1)) == Code.SHARE_SESSION_NOT_FOUND
    assert code(build.acknowledge(epoch=OPEN)) == Code.INVALID_SHARE_SESSION_EPOCH
    assert code(build.fetch((0, 0, ACCEPT), epoch=OPEN)) == Code.INVALID_REQUEST
    opened = sharer.send(build.fetch(epoch=OPEN))
    assert (opened.error_code, opened.acquisition_lock_timeout_ms) == (Code.NONE, 30_000)
    assert code(build.acknowledge(epoch=1)) == Code.NONE
    assert code(build.fetch(epoch=1)) == Code.INVALID_SHARE_SESSION_EPOCH
    assert code(build.acknowledge(epoch=3)) == Code.INVALID_SHARE_SESSION_EPOCH
    assert code(build.acknowledge(epoch=OPEN)) == Code.INVALID_SHARE_SESSION_EPOCH
    assert code(build.fetch(epoch=2)) == Code.NONE
    assert code(build.fetch(epoch=CLOSE)) == Code.NONE
    assert code(build.fetch(epoch=3)) == Code.SHARE_SESSION_NOT_FOUND
    for build.id in ("", "x" * 37):
        assert code(build.fetch(epoch=OPEN)) == Code.INVALID_REQUEST


def test_the_end_of_a_session_or_of_its_connection_releases_records(log, member):
    fill(log, 2)
    closing, vanishing, last = member(), member(), member()
    closing.poll()
    last.fetch(max_records=0)
    assert closing.acknowledge((0, 0, ACCEPT), epoch=CLOSE) == Code.NONE
    assert counts_in(vanishing.poll()) == {1: 2}
    vanishing.wire.socket.close()
    assert counts_in(last.poll()) == {1: 3}
    assert last.send(vanishing.build.fetch()).error_code == Code.SHARE_SESSION_NOT_FOUND


@pytest.mark.parametrize("limit", ["max_records", "max_bytes"])
def test_a_limit_of_zero_acquires_nothing_and_still_acknowledges(log, member, limit):
    fill(log, 1)
    sharer = member()
    assert counts_in(sharer.poll()) == {0: 1}
    assert not counts_in(sharer.fetch((0, 0, RELEASE), **{limit: 0}))
    assert not counts_in(sharer.fetch(**{limit: 0}))
    assert counts_in(sharer.poll(max_bytes=1)) == {0: 2}


def test_a_session_remembers_its_partitions_until_they_are_forgotten(wire, member):
    topic = Topic.create(wire, 2)
    sharer = member(topic=topic, indexes=(0, 1))
    sharer.fetch()
    topic.append(batch(b"kept"))
    assert values_in(sharer.poll(topics=[])) == {0: b"kept"}
    sharer.fetch(
        topics=[], forgotten_topics_data=[ForgottenTopic(topic_id=topic.id, partitions=[0])]
    )
    topic.append(batch(b"forgotten"))
    assert not counts_in(sharer.fetch(topics=[], max_wait_ms=50))

    sharer.build.topic_id, sharer.build.indexes = bytes(range(16)), (0,)
    assert sharer.fetch().error_code == Code.UNKNOWN_TOPIC_ID


def test_a_bad_acknowledgement_changes_nothing(log, member):
    fill(log, 4)
    owner, other = member(), member()
    owner.poll()
    other.fetch()
    assert other.acknowledge((0, 3, ACCEPT)) == Code.INVALID_RECORD_STATE
    assert other.fetch((0, 0, ACCEPT)).acknowledge_error_code == Code.INVALID_RECORD_STATE
    malformed = [
        [(2, 1, ACCEPT)],
        [(0, 1)],
        [(0, 2, ACCEPT, ACCEPT)],
        [(0, 0, 5)],
        [(0, 0, RENEW)],
        [(2, 3, ACCEPT), (0, 1, ACCEPT)],
        [(0, 1, ACCEPT), (2, 9, ACCEPT)],
    ]
    for acks in malformed:
        assert owner.acknowledge(*acks) == Code.INVALID_REQUEST, acks
    assert owner.acknowledge((2, 2, ACCEPT)) == Code.NONE
    assert owner.acknowledge((0, 3, ACCEPT)) == Code.INVALID_RECORD_STATE
    assert owner.acknowledge((0, 1, ACCEPT), (3, 3, RELEASE)) == Code.NONE
    assert owner.acknowledge((0, 0, RELEASE)) == Code.NONE, "below the start offset"
    assert counts_in(other.poll()) == {3: 2}


def test_a_record_is_given_up_after_five_deliveries_and_goes_alone_at_the_last(log, member):
    fill(log, 4)
    sharer = member()
    seen = {offset: [] for offset in range(4)}
    while any(len(counts) < 5 for counts in seen.values()):
        acquired = counts_in(sharer.poll())
        assert len(acquired) == 1 or max(acquired.values()) < 5
        for offset, count in acquired.items():
            seen[offset].append(count)
        assert sharer.acknowledge(*((offset, offset, RELEASE) for offset in acquired)) == Code.NONE
    assert list(seen.values()) == [[1, 2, 3, 4, 5]] * 4
    fill(log, 1)
    assert counts_in(sharer.poll()) == {4: 1}


def test_the_acquire_modes(log, member):
    fill(log, 10, 10, 10)
    sharer = member()
    assert counts_in(sharer.poll(max_records=3)) == once_each(0, 9)
    exact = sharer.poll(max_records=3, share_acquire_mode=RECORD_LIMIT)
    assert counts_in(exact) == once_each(10, 12)
    assert len(exact.records) == len(batch(*[b"value"] * 10))
    assert counts_in(sharer.poll(max_records=9, share_acquire_mode=RECORD_LIMIT)) == once_each(
        13, 21
    )


def test_a_partition_has_two_thousand_locks(log, member):
    fill(log, *[500] * 5)
    sharer = member()
    assert counts_in(sharer.poll(max_records=5000)) == once_each(0, 1999)
    assert not counts_in(sharer.fetch((1, 1999, ACCEPT), max_wait_ms=20))
    assert sharer.acknowledge((0, 0, ACCEPT)) == Code.NONE
    assert counts_in(sharer.poll()) == once_each(2000, 2499)


def test_renewal(log, member, wire, group):
    fill(log, 2)
    sharer = member()
    sharer.poll()
    fill(log, 1)
    renewed = sharer.fetch((0, 0, RENEW), (1, 1, ACCEPT), **RENEWAL)
    assert (renewed.acknowledge_error_code, renewed.acquired_records) == (Code.NONE, [])
    response = sharer.send(sharer.build.acknowledge((0, 0, RENEW), is_renew_ack=True))
    assert (answer_in(response).error_code, response.acquisition_lock_timeout_ms) == (0, 30_000)
    greedy = sharer.build.fetch(epoch=sharer.build.session_epoch, is_renew_ack=True)
    assert sharer.send(greedy).error_code == Code.INVALID_REQUEST

    configure_group(wire, group, {"share.renew.acknowledge.enable": "false"})
    refused = Code.INVALID_RECORD_STATE
    wait_until(lambda: sharer.acknowledge((0, 0, RENEW), is_renew_ack=True) == refused)
    assert sharer.acknowledge((0, 0, ACCEPT)) == Code.NONE


def test_a_lock_runs_out(log, member, wire, group):
    configure_group(wire, group, {"share.record.lock.duration.ms": 1000})
    fill(log, 1)
    slow, other = member(), member()
    slow.poll()
    assert counts_in(other.poll()) == {0: 2}
    assert slow.acknowledge((0, 0, ACCEPT)) == Code.INVALID_RECORD_STATE


def test_a_group_starts_at_the_latest_offset_unless_told_otherwise(log, member, wire):
    log.append(build_batch([Record(None, b"old")], now() - 7_200_000))
    log.append(batch(b"recent"))
    by_time = unique("group")
    configure_group(wire, by_time, {"share.auto.offset.reset": "by_duration:PT1H"})
    assert values_in(member(by_time).poll()) == {1: b"recent"}

    sharer = member(unique("group"))

    def delivered():
        log.append(batch(b"new"))
        return values_in(sharer.fetch(max_wait_ms=100))

    assert set(wait_until(delivered).values()) == {b"new"}
