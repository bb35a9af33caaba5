"""What time and failures do to a classic group. compat/group_tests has the plain exchanges."""

import pytest
from klamm.broker.coordinators.groups.state import Groups
from klamm.protocol.errors import ErrorCode as E
from klamm.protocol.errors import KafkaError
from klamm.protocol.messages.heartbeat import HeartbeatRequest
from klamm.protocol.messages.leave_group import MemberIdentity
from support import group_requests as build
from support.group_machine import Caller, Coordinator
from support.group_requests import REBALANCE_MS, SESSION_MS


def join(coordinator, member_id="", version=3, group="g", **fields):
    return coordinator.run(Groups.join, build.join(group, member_id, **fields), Caller(version))


def sync(coordinator, joined, assignments=None):
    request = build.sync("g", joined.member_id, joined.generation_id, assignments)
    return coordinator.run(Groups.sync, request)


def heartbeat(coordinator, joined):
    request = HeartbeatRequest(
        group_id="g", member_id=joined.member_id, generation_id=joined.generation_id
    )
    try:
        return coordinator.run(Groups.classic_heartbeat, request)
    except KafkaError as error:
        return error.code


def pair(coordinator, **second):
    """A stable group of a leader and a follower."""
    first = join(coordinator).reply
    parked = join(coordinator, **second)
    leader, follower = join(coordinator, first.member_id).reply, parked.reply
    sync(coordinator, leader, {follower.member_id: b"share"})
    assert sync(coordinator, follower).assignment == b"share"
    return leader, follower


def stay(coordinator, milliseconds, *members):
    for _ in range(milliseconds // 1000):
        coordinator.wait(1000)
        for member in members:
            heartbeat(coordinator, member)


def test_a_silent_member_is_dropped_when_its_session_ends(coordinator):
    leader, follower = pair(coordinator)
    stay(coordinator, SESSION_MS - 1000, leader)
    assert heartbeat(coordinator, leader) == E.NONE
    coordinator.wait(1000)
    assert heartbeat(coordinator, leader) == E.REBALANCE_IN_PROGRESS
    assert heartbeat(coordinator, follower) == E.UNKNOWN_MEMBER_ID
    last = coordinator.group().history[-1]
    assert (last.epoch, last.finished) == (3, None)
    assert last.cause == f"the session of {follower.member_id} timed out"
    sync(coordinator, join(coordinator, leader.member_id).reply)
    assert last.finished == coordinator.now


def test_a_waiting_member_outlives_its_session_and_a_slow_one_is_dropped(coordinator):
    leader, slow = pair(coordinator)
    waiting = join(coordinator, leader.member_id)
    stay(coordinator, REBALANCE_MS - 1000, slow)
    assert waiting.reply is None
    coordinator.wait(1000)
    assert [member.member_id for member in waiting.reply.members] == [leader.member_id]
    coordinator.wait(SESSION_MS)
    assert coordinator.group().state == "Empty"


def test_a_static_member_that_misses_a_rebalance_keeps_its_place(coordinator):
    leader, static = pair(coordinator, group_instance_id="one", session_timeout_ms=600_000)
    waiting = join(coordinator, leader.member_id)
    coordinator.wait(REBALANCE_MS)
    assert {each.member_id for each in waiting.reply.members} == {
        leader.member_id,
        static.member_id,
    }


def test_a_leader_that_never_assigns_is_dropped(coordinator):
    first = join(coordinator).reply
    parked = join(coordinator)
    leader = join(coordinator, first.member_id).reply
    waiting = sync(coordinator, parked.reply)
    stay(coordinator, REBALANCE_MS, leader)
    assert waiting.reply.error_code == E.REBALANCE_IN_PROGRESS
    assert heartbeat(coordinator, leader) == E.UNKNOWN_MEMBER_ID
    assert join(coordinator, parked.reply.member_id).reply.leader == parked.reply.member_id


def test_an_id_that_is_never_used_holds_up_a_rebalance_for_one_session(coordinator):
    leader = join(coordinator).reply
    sync(coordinator, leader)
    promised = join(coordinator, version=9, session_timeout_ms=5000).member_id
    waiting = join(coordinator, leader.member_id)
    assert waiting.reply is None
    coordinator.wait(5000)
    assert waiting.reply.generation_id == 2
    with pytest.raises(KafkaError, match="UNKNOWN_MEMBER_ID"):
        join(coordinator, promised)


def test_a_repeated_join_frees_the_connection_of_the_first(coordinator):
    leader, _ = pair(coordinator)
    first, second = join(coordinator, leader.member_id), join(coordinator, leader.member_id)
    assert (first.reply.error_code, second.reply) == (E.REBALANCE_IN_PROGRESS, None)


def test_the_initial_delay_lasts_while_members_arrive():
    coordinator = Coordinator(group_initial_rebalance_delay_ms=3000)
    first = join(coordinator)
    coordinator.wait(2000)
    join(coordinator)
    coordinator.wait(2999)
    assert first.reply is None
    coordinator.wait(1)
    assert (first.reply.generation_id, len(first.reply.members)) == (1, 2)


def test_a_new_coordinator_carries_on_with_the_stored_generation(coordinator):
    leader, follower = pair(coordinator)
    join(coordinator)
    coordinator.wait(SESSION_MS - 1)
    coordinator.fail_over()
    coordinator.wait(SESSION_MS - 1)
    assert heartbeat(coordinator, leader) == E.NONE
    assert sync(coordinator, follower).assignment == b"share"
    coordinator.wait(SESSION_MS)
    assert coordinator.group().state == "Empty"


def test_an_assignment_that_cannot_be_stored_reaches_nobody(coordinator):
    first = join(coordinator).reply
    parked = join(coordinator)
    leader = join(coordinator, first.member_id).reply
    waiting = sync(coordinator, parked.reply)
    coordinator.refusal = KafkaError(E.COORDINATOR_NOT_AVAILABLE)
    with pytest.raises(KafkaError, match="COORDINATOR_NOT_AVAILABLE"):
        sync(coordinator, leader, {parked.reply.member_id: b"share"})
    assert waiting.reply.error_code == E.REBALANCE_IN_PROGRESS


def test_an_emptied_group_is_stored_once_the_log_takes_writes_again(coordinator):
    leavers = [MemberIdentity(member_id=each.member_id) for each in pair(coordinator)]
    coordinator.refusal = KafkaError(E.COORDINATOR_NOT_AVAILABLE)
    with pytest.raises(KafkaError):
        coordinator.run(Groups.leave, "g", leavers)
    coordinator.refusal = None
    coordinator.wait(1000)
    coordinator.fail_over()
    assert coordinator.group().state == "Empty"


def test_limits_on_members_and_groups():
    coordinator = Coordinator(group_max_size=2, max_groups=2)
    leader, _ = pair(coordinator)
    join(coordinator, group="second")
    for group in ("g", "third"):
        with pytest.raises(KafkaError, match="GROUP_MAX_SIZE_REACHED"):
            join(coordinator, group=group)
    assert heartbeat(coordinator, leader) == E.NONE


def test_the_history_is_short(coordinator):
    leader = join(coordinator).reply
    for _ in range(50):
        sync(coordinator, leader)
        leader = join(coordinator, leader.member_id, reason="x" * 1000).reply
    history = coordinator.group().history
    assert [each.epoch for each in history] == list(range(32, 52))
    assert len(history[-1].cause) == 400
