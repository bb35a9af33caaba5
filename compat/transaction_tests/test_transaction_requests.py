"""Transactions, one request at a time."""

import copy

import pytest
from harness.requests import LATEST, Topic, batch, each_version
from harness.waiting import wait_until
from klamm.protocol.errors import ErrorCode as Code
from klamm.protocol.messages import describe_producers as producers
from klamm.protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest
from klamm.protocol.messages.list_transactions import LIST_TRANSACTIONS, ListTransactionsRequest
from klamm.protocol.messages.offset_fetch import OFFSET_FETCH
from klamm.protocol.records import iter_batches, read_marker
from support import group_requests
from support.transaction_requests import READ_COMMITTED, Ask, codes_in, committed_in


def committed(log, partition=0):
    answer = log.fetch(0, partition=partition, isolation_level=READ_COMMITTED)
    return [record.value for record in committed_in(answer, 0)[0]]


def stable_offset(log):
    return log.list_offset(LATEST, isolation_level=READ_COMMITTED).offset


def fetch_offset(wire, group, log, stable):
    request = group_requests.fetch(group, log.name, stable=stable)
    [answer] = group_requests.partitions_in(wire.call(OFFSET_FETCH, request, 8))
    return answer.error_code or answer.committed_offset


def test_the_second_protocol_is_finalized(wire):
    request = ApiVersionsRequest(client_software_name="compat", client_software_version="1")
    response = wire.call(API_VERSIONS, request, 3)
    levels = {each.name: each.max_version_level for each in response.finalized_features}
    assert levels["transaction.version"] == 2
    assert response.finalized_features_epoch >= 0


def test_only_committed_records_are_read(producer, protocol, log):
    writer = producer(protocol)
    writer.write(log.name, b"first", b"second")
    log.append(batch(b"plain"))
    assert (committed(log), stable_offset(log), log.end()) == ([], 0, 3)
    writer.finish(True)
    writer.write(log.name, b"aborted")
    writer.finish(False)
    writer.write(log.name, b"last")
    writer.finish(True)

    assert committed(log) == [b"first", b"second", b"plain", b"last"]
    answer = log.fetch(0, isolation_level=READ_COMMITTED)
    assert [(a.producer_id, a.first_offset) for a in answer.aborted_transactions] == [
        (writer.id, 4)
    ]
    markers = [
        (header.base_offset, header.producer_epoch, read_marker(data)[0])
        for header, data in iter_batches(answer.records)
        if header.is_control
    ]
    epochs = (1, 2, 3) if protocol == 2 else (0, 0, 0)
    assert markers == list(zip((3, 5, 7), epochs, (True, False, True), strict=True))
    assert (writer.epoch, answer.last_stable_offset) == (epochs[-1], 8)


def test_offsets_take_effect_with_their_transaction(producer, protocol, wire, log, group):
    writer = producer(protocol)
    for offset, commit, before, after in ((5, True, -1, 5), (9, False, 5, 5)):
        if protocol == 1:
            writer.do(writer.add_offsets(group))
        writer.do(writer.commit_offset(group, log.name, offset))
        assert [each.topic for each in writer.state().topics] == ["__consumer_offsets"]
        assert fetch_offset(wire, group, log, stable=False) == before
        assert fetch_offset(wire, group, log, stable=True) == Code.UNSTABLE_OFFSET_COMMIT
        writer.finish(commit)
        assert fetch_offset(wire, group, log, stable=True) == after


def test_a_write_needs_its_partition_added(producer, log, group):
    writer = producer(1)
    write, commit = writer.produce(log.name, b"x"), writer.commit_offset(group, log.name, 1)
    assert writer.ask(write.at(10)) == writer.ask(commit.at(3)) == Code.INVALID_TXN_STATE
    assert writer.ask(write.at(11)) == writer.ask(commit.at(4)) == Code.TRANSACTION_ABORTABLE
    assert log.end() == 0
    writer.do(write.at(12), commit.at(5))
    assert {each.topic for each in writer.state().topics} == {log.name, "__consumer_offsets"}
    writer.finish(False)


def test_a_write_needs_its_transactional_id(producer, protocol, log):
    writer = producer(protocol)
    write = writer.produce(log.name, b"x")
    write.request.transactional_id = None
    assert writer.ask(write) == Code.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
    write.request.transactional_id = producer().name
    assert writer.ask(write) == Code.INVALID_PRODUCER_ID_MAPPING
    assert log.end() == 0


def test_a_write_after_the_end_is_refused(producer, protocol, log):
    writer = producer(protocol)
    writer.write(log.name, b"x")
    late = writer.produce(log.name, b"late")
    writer.finish(False)
    expected = Code.INVALID_PRODUCER_EPOCH if protocol == 2 else Code.INVALID_TXN_STATE
    assert writer.ask(late) == expected
    assert stable_offset(log) == log.end() == 2


def test_the_second_protocol_starts_at_sequence_zero(producer, log):
    writer = producer(2)
    writer.sequences[log.name, 0] = 3
    assert writer.ask(writer.produce(log.name, b"x")) == Code.OUT_OF_ORDER_SEQUENCE_NUMBER


def test_init_refuses_bad_requests(producer):
    writer = producer(started=False)
    for timeout_ms in (0, 15 * 60_000 + 1):
        assert writer.ask(writer.init(timeout_ms)) == Code.INVALID_TRANSACTION_TIMEOUT
    writer.id = 7
    assert writer.ask(writer.init()) == Code.INVALID_REQUEST
    nameless = producer(name="", started=False)
    assert nameless.ask(nameless.init()) == Code.INVALID_REQUEST


def test_a_retried_bump_gets_the_same_epoch(producer):
    writer = producer()
    bump = writer.init()
    writer.do(bump, bump)
    assert writer.epoch == 1
    successor = producer(name=writer.name)
    assert (successor.id, successor.epoch) == (writer.id, 2)
    assert writer.ask(writer.init()) == writer.ask(bump) == Code.PRODUCER_FENCED


def test_a_new_producer_aborts_and_fences_the_old(producer, protocol, log, group):
    old = producer(protocol)
    old.write(log.name, b"old")
    new = producer(protocol, old.name)
    assert (new.id, new.epoch) == (old.id, 2)
    assert stable_offset(log) == 2
    assert old.ask(old.produce(log.name, b"late")) == Code.INVALID_PRODUCER_EPOCH
    assert old.ask(old.commit_offset(group, log.name, 1)) == Code.INVALID_PRODUCER_EPOCH
    for ask, first, last, known_since in (
        (old.init(), 3, 5, 4),
        (old.add(log.name), 0, 3, 2),
        (old.add_offsets(group), 0, 4, 2),
        (old.end(True), 0, 5, 2),
    ):
        for version in each_version(ask.api, first, last):
            fenced = Code.PRODUCER_FENCED if version >= known_since else Code.INVALID_PRODUCER_EPOCH
            assert old.ask(ask.at(version)) == fenced
    new.write(log.name, b"new")
    new.finish(True)
    assert committed(log) == [b"new"]


def test_a_producer_recovers_from_its_own_open_transaction(producer, protocol, log):
    writer = producer(protocol)
    writer.write(log.name, b"lost")
    writer.do(writer.init())
    assert writer.epoch == 1
    writer.write(log.name, b"kept")
    writer.finish(True)
    assert committed(log) == [b"kept"]


def test_an_unknown_producer_has_no_mapping(producer, protocol, log):
    unknown, mistaken = producer(protocol, started=False), producer(protocol)
    unknown.id, unknown.epoch, mistaken.id = 1, 0, mistaken.id + 1
    for each in (unknown, mistaken):
        assert each.ask(each.add(log.name)) == Code.INVALID_PRODUCER_ID_MAPPING
        assert each.ask(each.end(False)) == Code.INVALID_PRODUCER_ID_MAPPING
    assert unknown.ask(unknown.describe()) == Code.TRANSACTIONAL_ID_NOT_FOUND


@pytest.mark.parametrize("commit", [True, False])
def test_an_end_may_be_repeated_but_not_reversed(producer, protocol, log, commit):
    writer = producer(protocol)
    writer.write(log.name, b"x")
    same, opposite = writer.end(commit), writer.end(not commit)
    writer.do(same, same)
    assert writer.epoch == protocol - 1
    assert writer.ask(opposite) == Code.INVALID_TXN_STATE
    assert log.end() == 2


def test_ending_with_nothing_open(producer):
    original, second = producer(1), producer(2)
    assert original.ask(original.end(True)) == Code.INVALID_TXN_STATE
    assert original.ask(original.end(False)) == Code.INVALID_TXN_STATE
    for epoch in (1, 2):
        assert second.ask(second.end(True)) == Code.INVALID_TXN_STATE
        second.finish(False)
        assert second.epoch == epoch


def test_a_late_end_spares_the_next_transaction(producer, log):
    writer = producer(2)
    writer.write(log.name, b"first")
    late = writer.end(True)
    writer.finish(True)
    writer.write(log.name, b"second")
    assert writer.ask(late) == Code.PRODUCER_FENCED
    assert writer.state().transaction_state == "Ongoing"


def test_partitions_are_added_all_or_none(producer, log, group):
    writer = producer()
    writer.ask(writer.add(log.name, 0, 7))
    assert sorted(filter(None, codes_in(writer.response))) == [
        Code.UNKNOWN_TOPIC_OR_PARTITION,
        Code.OPERATION_NOT_ATTEMPTED,
    ]
    assert writer.ask(writer.add("__consumer_offsets")) == Code.TOPIC_AUTHORIZATION_FAILED
    assert writer.state().transaction_state == "Empty"


def test_brokers_verify_and_add(producer, wire):
    log, writer = Topic.create(wire, 2), producer()
    writer.do(writer.add_as_broker(log.name, 0, verify_only=False))
    for version in (4, 5):
        writer.do(writer.add_as_broker(log.name, 0, verify_only=True).at(version))
        absent = writer.add_as_broker(log.name, 1, verify_only=True).at(version)
        assert writer.ask(absent) == Code.TRANSACTION_ABORTABLE
    assert [(each.topic, each.partitions) for each in writer.state().topics] == [(log.name, [0])]


def test_an_overdue_transaction_is_aborted(producer, protocol, log):
    writer = producer(protocol, timeout_ms=1)
    writer.do(writer.produce(log.name, b"x").at(12))
    writer.await_state("CompleteAbort")
    assert (committed(log), stable_offset(log), writer.state().producer_epoch) == ([], 2, 1)
    expected = Code.INVALID_TXN_STATE if protocol == 2 else Code.PRODUCER_FENCED
    assert writer.ask(writer.end(True)) == expected
    writer.do(writer.init())
    assert writer.epoch == 1


def test_a_deleted_topic_does_not_hold_up_the_end(producer, protocol, wire, log):
    doomed, writer = Topic.create(wire), producer(protocol)
    writer.write(doomed.name, b"x")
    writer.write(log.name, b"y")
    assert doomed.delete() == Code.NONE
    writer.finish(True)
    assert committed(log) == [b"y"]


def test_stale_markers_are_refused(producer, log):
    writer = producer(2)
    writer.write(log.name, b"x")
    old = copy.copy(writer)
    writer.finish(True)
    writer.do(writer.marker(log.name, False, 1000))
    writer.write(log.name, b"y")
    assert writer.ask(old.marker(log.name, False, 1000)) == Code.INVALID_PRODUCER_EPOCH
    assert writer.ask(writer.marker(log.name, False, 1000, 2)) == Code.INVALID_PRODUCER_EPOCH
    assert writer.ask(writer.marker(log.name, False, 999)) == Code.TRANSACTION_COORDINATOR_FENCED
    assert writer.ask(writer.marker("absent", False, 1000)) == Code.UNKNOWN_TOPIC_OR_PARTITION
    assert stable_offset(log) == 3
    writer.do(writer.marker(log.name, False, 1000).at(1))
    assert (committed(log), stable_offset(log)) == ([b"x"], 5)
    log.delete()  # Its real coordinator could never write another marker there.


def test_transactions_are_listed(producer, log):
    busy, idle = producer(), producer()
    busy.write(log.name, b"x")

    def listed(**filters):
        busy.do(Ask(LIST_TRANSACTIONS, ListTransactionsRequest(**filters), 2))
        found = {e.transactional_id: e.transaction_state for e in busy.response.transaction_states}
        return [found.get(busy.name), found.get(idle.name)]

    assert listed() == ["Ongoing", "Empty"]
    assert listed(state_filters=["Ongoing", "Odd"]) == ["Ongoing", None]
    assert busy.response.unknown_state_filters == ["Odd"]
    assert listed(state_filters=["Odd"]) == [None, None]
    assert listed(producer_id_filters=[idle.id]) == [None, "Empty"]
    assert listed(duration_filter=3_600_000)[0] is None
    wait_until(lambda: listed(duration_filter=1)[0])
    assert listed(transactional_id_pattern=f".*{idle.name[4:]}") == [None, "Empty"]
    assert listed(transactional_id_pattern=idle.name[4:]) == [None, None]
    broken = Ask(LIST_TRANSACTIONS, ListTransactionsRequest(transactional_id_pattern="("), 2)
    assert busy.ask(broken) == Code.INVALID_REGULAR_EXPRESSION


def test_producers_are_described(producer, wire, log):
    writer = producer()
    log.append(batch(b"plain"))
    writer.write(log.name, b"x", b"y")

    def described(name, index=0):
        topics = [producers.TopicRequest(name=name, partition_indexes=[index])]
        request = producers.DescribeProducersRequest(topics=topics)
        return wire.call(producers.DESCRIBE_PRODUCERS, request).topics[0].partitions[0]

    [state] = described(log.name).active_producers
    assert (state.producer_id, state.producer_epoch, state.last_sequence) == (writer.id, 0, 1)
    assert (state.coordinator_epoch, state.current_txn_start_offset) == (-1, 1)
    writer.finish(True)
    [state] = described(log.name).active_producers
    assert state.coordinator_epoch >= 0
    assert state.current_txn_start_offset == -1
    assert described(log.name, 1).error_code == Code.UNKNOWN_TOPIC_OR_PARTITION
    assert described("no such").error_code == Code.INVALID_TOPIC_EXCEPTION
