"""Where Fetch and the look-ups of offsets are easy to get wrong."""

from harness.requests import EARLIEST, LATEST, MAX_TIMESTAMP, Topic, batch, values
from klamm.protocol.errors import ErrorCode as E
from klamm.protocol.records import Record, build_batch

from ..messages import apis
from ..steps import new_topic, versions
from . import case

#: For records from 1970, which a broker's first check of retention would delete.
_KEPT = {"retention.ms": "-1"}

LONG_WAIT = {"max_wait_ms": 600_000, "min_bytes": 1}


def _partitions(reply):
    return [each for topic in reply.responses for each in topic.partitions]


@case
def only_the_first_partition_with_records_may_pass_the_limits(twin):
    topic = new_topic(twin, 3)
    for index in (1, 2):
        topic.append(batch(bytes(5000)), partition=index)
    request = topic.fetch_request({0: 0, 1: 0, 2: 0}, partition_max_bytes=10, max_bytes=10)
    found = _partitions(twin.call(apis.Fetch, request))
    assert [len(each.records) > 5000 for each in found] == [False, True, False]


@case
def a_fetch_waits_only_while_it_has_neither_enough_nor_an_error(twin):
    topic = new_topic(twin, 2)
    twin.call(apis.Fetch, topic.fetch_request({0: 0, 1: 9}, **LONG_WAIT))
    twin.call(apis.Fetch, topic.fetch_request({5: 0}, **LONG_WAIT))
    topic.fetch(0, max_wait_ms=0, min_bytes=1)
    topic.fetch(0, max_wait_ms=-1, min_bytes=1)
    topic.fetch(0, max_wait_ms=600_000, min_bytes=0)
    topic.append(batch(b"enough"))
    assert values(topic.fetch(0, **LONG_WAIT)) == [b"enough"]


@case(old_versions=True)
def records_are_never_null(twin):
    topic = new_topic(twin)
    missing = Topic(twin, twin.name("missing"), b"an unknown topic")
    for version in versions(twin, apis.Fetch):
        for answer in (topic.fetch(0, version), topic.fetch(9, version), missing.fetch(0, version)):
            assert answer.records == b""


@case
def only_offsets_outside_the_log_are_out_of_range(twin):
    topic = new_topic(twin)
    for value in (b"a", b"b", b"c"):
        topic.append(batch(value))
    cut = [{"name": topic.name, "partitions": [{"partition_index": 0, "offset": 1}]}]
    twin.ask(apis.DeleteRecords, topics=cut, timeout_ms=30_000)
    outside = [each for each in (-1, 0, 1, 3, 4, 100) if topic.fetch(each).error_code]
    assert outside == [-1, 0, 4, 100]


@case
def without_a_session_every_partition_is_answered(twin):
    topic = new_topic(twin, 3)
    reply = twin.call(apis.Fetch, topic.fetch_request({0: 0, 1: 0, 2: 0}, session_epoch=-1))
    assert (reply.session_id, len(_partitions(reply))) == (0, 3)


@case
def a_session_answers_only_with_news(twin):
    topic = new_topic(twin, 3)

    def fetch(epoch, offsets, session):
        request = topic.fetch_request(offsets, session_id=session, session_epoch=epoch)
        return twin.call(apis.Fetch, request)

    session = fetch(0, {0: 0, 1: 0, 2: 0}, 0).session_id
    assert _partitions(fetch(1, {}, session)) == []
    topic.append(batch(b"a", b"b"), partition=1)
    assert len(_partitions(fetch(2, {}, session))) == 1
    fetch(3, {1: 2}, session)
    cut = [{"name": topic.name, "partitions": [{"partition_index": 1, "offset": 1}]}]
    twin.ask(apis.DeleteRecords, topics=cut, timeout_ms=30_000)
    assert _partitions(fetch(4, {}, session))[0].log_start_offset == 1
    assert _partitions(fetch(5, {2: 9}, session))[0].error_code == E.OFFSET_OUT_OF_RANGE
    assert fetch(9, {}, session).error_code == E.INVALID_FETCH_SESSION_EPOCH
    fetch(-1, {}, session)
    assert fetch(6, {}, session).error_code == E.FETCH_SESSION_ID_NOT_FOUND


@case
def a_leader_epoch_must_be_the_present_one(twin):
    """A lone broker's partitions stay at epoch 0, so there is no older one to try."""
    topic = new_topic(twin)
    codes = [topic.fetch(0, leader_epoch=epoch).error_code for epoch in (-1, 0, 1)]
    assert codes == [E.NONE, E.NONE, E.UNKNOWN_LEADER_EPOCH]
    for epoch in (0, 1):
        topic.list_offset(LATEST, leader_epoch=epoch)
        topic.end_of_epoch(0, leader_epoch=epoch)


@case(old_versions=True)
def the_present_epoch_ends_with_the_log_and_a_newer_one_nowhere(twin):
    topic = new_topic(twin)
    topic.end_of_epoch(0)
    topic.append(batch(b"a", b"b"))
    for version in versions(twin, apis.OffsetForLeaderEpoch):
        assert [topic.end_of_epoch(epoch, version).end_offset for epoch in (0, 1)] == [2, -1]
        topic.end_of_epoch(-1, version)


@case
def special_timestamps_need_their_versions(twin):
    topic = new_topic(twin, configs=_KEPT)
    topic.append(build_batch([Record(None, b"x")], 1000))
    for version in versions(twin, apis.ListOffsets):
        for special in range(-7, 0):
            topic.list_offset(special, version)


@case
def a_time_names_a_record_and_not_its_batch(twin):
    topic = new_topic(twin, configs=_KEPT)
    topic.append(build_batch([Record(None, b"", timestamp=n) for n in (100, 300, 200)], 0))
    assert [topic.list_offset(time).offset for time in (0, 101, 300, 301)] == [0, 1, 1, -1]
    assert topic.list_offset(LATEST).timestamp == topic.list_offset(EARLIEST).timestamp == -1
    if versions(twin, apis.ListOffsets, since=7):
        assert topic.list_offset(MAX_TIMESTAMP).offset == 1
