"""Offsets in transactions, and their expiry."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from klamm.broker.coordinators.groups.group import Committer
from klamm.broker.coordinators.groups.records import OffsetCommitKey, OffsetCommitValue
from klamm.broker.coordinators.groups.state import FORMAT, Groups
from klamm.broker.coordinators.machine import TransactionOwner
from klamm.protocol.errors import ErrorCode as E
from klamm.protocol.errors import KafkaError
from support import group_requests as build
from support.group_machine import Caller, Coordinator
from support.work import Work

MINUTE = 60_000
WEEK = 7 * 24 * 60 * MINUTE
CHECK = 10 * MINUTE


def commit(coordinator, offset, topic="orders", producer=None, member=("", -1), retention_ms=-1):
    value = OffsetCommitValue(offset, topic_id=coordinator.image.topics[topic].id)
    committer = Committer(member[0], None, member[1], 9, producer is not None)
    commits = [(OffsetCommitKey("g", topic, 0), value)]
    owner = None if producer is None else TransactionOwner(producer, 0)
    coordinator.run(Groups.commit, "g", committer, commits, owner, retention_ms)


def fetch(coordinator, topic="orders", stable=False):
    (found,) = coordinator.run(Groups.fetch, "g", [OffsetCommitKey("g", topic, 0)], stable).values()
    return getattr(found, "offset", found)


def lone_member(coordinator, session_ms):
    request = build.join("g", session_timeout_ms=session_ms)
    joined = coordinator.run(Groups.join, request, Caller(3)).reply
    coordinator.run(Groups.sync, build.sync("g", joined.member_id, joined.generation_id))
    return joined.member_id, joined.generation_id


def test_the_record_is_kafkas():
    value = OffsetCommitValue(5, 2, "m", 7, topic_id=b"\1" * 16)
    record = FORMAT.encode(OffsetCommitKey("g", "t", 3), value)
    assert record.key.hex() == "0001 000167 000174 00000003".replace(" ", "")
    fields = "0004 0000000000000005 00000002 026d 0000000000000007 01 0010" + "01" * 16
    assert record.value.hex() == fields.replace(" ", "")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["write", "write", "commit", "abort", "delete"]),
            st.sampled_from([None, 1, 2, 3]),
        )
    )
)
def test_the_latest_commit_in_the_log_wins(steps):
    coordinator = Coordinator()
    effective, waiting = set(), {}  # Each offset is the number of its step.
    for number, (step, producer) in enumerate(steps):
        if step == "write":
            commit(coordinator, number, producer=producer)
            if producer is None:
                effective.add(number)
            else:
                waiting[producer] = number
        elif step == "delete" and coordinator.state.groups:
            coordinator.run(Groups.delete, "g")
            effective, waiting = set(), {}
        elif step != "delete" and producer is not None:
            coordinator.end_transaction(producer, step == "commit")
            if (ended := waiting.pop(producer, None)) is not None and step == "commit":
                effective.add(ended)
        latest = max(effective, default=None)
        assert fetch(coordinator) == latest
        assert fetch(coordinator, stable=True) == (E.UNSTABLE_OFFSET_COMMIT if waiting else latest)
    coordinator.check_replay()


def test_a_transaction_commits_as_a_current_member_or_as_nobody(coordinator):
    member_id, generation = lone_member(coordinator, MINUTE)
    commit(coordinator, 1, producer=7)
    commit(coordinator, 2, producer=7, member=(member_id, generation))
    with pytest.raises(KafkaError, match="ILLEGAL_GENERATION"):
        commit(coordinator, 3, producer=7, member=(member_id, generation - 1))
    coordinator.fail_over()
    coordinator.end_transaction(7, True)
    assert fetch(coordinator) == 2


def test_offsets_expire_a_week_after_their_commit_and_the_group_with_them(coordinator):
    commit(coordinator, 1)
    coordinator.wait(WEEK - 1)
    assert fetch(coordinator) == 1
    coordinator.fail_over()
    coordinator.wait(CHECK)
    assert fetch(coordinator) is None
    assert not coordinator.state.groups


def test_offsets_in_use_last_until_a_week_after_the_last_member(coordinator):
    coordinator.set_topic("dropped", 1)
    member = lone_member(coordinator, 2 * WEEK)
    commit(coordinator, 1, member=member)
    commit(coordinator, 2, "dropped", member=member)
    coordinator.wait(WEEK + CHECK)
    assert (fetch(coordinator), fetch(coordinator, "dropped")) == (1, None)
    coordinator.wait(WEEK)
    coordinator.fail_over()
    coordinator.wait(WEEK - 2 * CHECK)
    assert fetch(coordinator) == 1
    coordinator.wait(2 * CHECK)
    assert not coordinator.state.groups


def test_an_offset_reset_in_a_long_empty_group_gets_its_whole_term(coordinator):
    commit(coordinator, 1, member=lone_member(coordinator, MINUTE))
    coordinator.wait(WEEK - CHECK)
    commit(coordinator, 2)
    coordinator.wait(WEEK - CHECK)
    assert fetch(coordinator) == 2


def test_an_old_client_sets_its_own_retention(coordinator):
    commit(coordinator, 1, retention_ms=2 * WEEK)
    coordinator.fail_over()
    coordinator.wait(2 * WEEK - 1)
    assert fetch(coordinator) == 1
    coordinator.wait(CHECK)
    assert fetch(coordinator) is None


def test_an_open_transaction_holds_off_expiry(coordinator):
    commit(coordinator, 1)
    commit(coordinator, 2, producer=7)
    coordinator.wait(2 * WEEK)
    coordinator.end_transaction(7, False)
    assert fetch(coordinator) == 1


def test_a_topic_made_again_does_not_inherit_offsets(coordinator):
    commit(coordinator, 1)
    commit(coordinator, 2, producer=7)
    coordinator.set_topic("orders", 0)
    coordinator.set_topic("orders", 1)
    assert fetch(coordinator) is None
    coordinator.fail_over()
    coordinator.wait(0)
    assert coordinator.state.offsets.keys("g") == []


def commit_many(coordinator, topic, count, has_id=True):
    fields = {"topic_id": coordinator.set_topic(topic, count)} if has_id else {}
    coordinator.set_topic(topic, count)
    commits = [
        (OffsetCommitKey("g", topic, n), OffsetCommitValue(1, **fields)) for n in range(count)
    ]
    coordinator.run(Groups.commit, "g", Committer("", None, -1, 9, False), commits)


def delete_topic(coordinator, name):
    topic = coordinator.image.topics[name]
    coordinator.set_topic(name, 0)
    coordinator.run(Groups.topics_were_deleted, [topic])


def test_deleting_a_topic_costs_nothing_for_the_offsets_of_others(coordinator):
    commit_many(coordinator, "wide", 1000)
    commit(coordinator, 1)
    with Work() as work:
        delete_topic(coordinator, "orders")
        coordinator.wait(100)
    assert work.lines < 1000 == len(coordinator.state.offsets.keys("g"))


@pytest.mark.parametrize("cause", ["deletion", "expiry"])
def test_many_offsets_go_a_slice_at_a_time_even_if_a_write_is_refused(coordinator, cause):
    commit_many(coordinator, "wide", 1000)
    if cause == "deletion":
        delete_topic(coordinator, "wide")
    coordinator.wait(WEEK if cause == "expiry" else 0)
    assert 900 < len(coordinator.state.offsets.keys("g")) < 1000
    coordinator.refusal = KafkaError(E.COORDINATOR_NOT_AVAILABLE)
    with pytest.raises(KafkaError):
        coordinator.wait(1)
    coordinator.refusal = None
    coordinator.wait(1000)
    assert coordinator.state.offsets.keys("g") == []


@pytest.mark.parametrize("has_id", [True, False])
def test_deleting_a_topic_leaves_its_offsets_to_the_sweep(coordinator, has_id):
    commit_many(coordinator, "wide", 1000, has_id)
    with Work() as work:
        delete_topic(coordinator, "wide")
    assert work.lines < 1000
    coordinator.wait(1000)
    last = {record.key: record.value for record, _ in coordinator.log}
    assert set(last.values()) == {None}


def test_an_aborted_commit_does_not_bring_back_the_offset_of_a_deleted_topic(coordinator):
    commit_many(coordinator, "wide", 1000, has_id=False)
    delete_topic(coordinator, "wide")
    coordinator.set_topic("wide", 1000)
    commit(coordinator, 7, "wide", producer=7)
    coordinator.end_transaction(7, False)
    assert fetch(coordinator, "wide") is None


@pytest.mark.parametrize("fails_over", [False, True])
@pytest.mark.parametrize("retention_ms", [-1, WEEK])  # An offset with its own has no topic id.
@pytest.mark.parametrize("has_id", [True, False])
def test_a_topic_made_again_during_the_sweep_has_only_its_own_offsets(
    coordinator, has_id, retention_ms, fails_over
):
    commit_many(coordinator, "wide", 1000, has_id)
    delete_topic(coordinator, "wide")
    coordinator.set_topic("wide", 1000)
    commit(coordinator, 7, "wide", retention_ms=retention_ms)
    if fails_over:
        coordinator.fail_over()
    own = [OffsetCommitKey("g", "wide", 0)]
    assert list(coordinator.run(Groups.fetch, "g", None)) == own
    coordinator.wait(1000)
    assert (coordinator.state.offsets.keys("g"), fetch(coordinator, "wide")) == (own, 7)
