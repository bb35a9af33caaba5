"""The classic protocol, request by request."""

import pytest
from harness.members.groups import describe
from harness.waiting import wait_until
from klamm.protocol.errors import ErrorCode as E
from klamm.protocol.messages.delete_groups import DELETE_GROUPS, DeleteGroupsRequest
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from klamm.protocol.messages.join_group import JOIN_GROUP
from klamm.protocol.messages.leave_group import LEAVE_GROUP, LeaveGroupRequest, MemberIdentity
from klamm.protocol.messages.list_groups import LIST_GROUPS, ListGroupsRequest
from support import group_requests as build


def settle(leader, *others):
    """Forms a generation. Each member's assignment is its own id."""
    leader.join()
    for other in others:
        other.send_join()
    if others:
        count = len(others) + 1
        wait_until(lambda: len(describe(leader.wire, leader.group).members) == count)
        leader.join()
    for other in others:
        other.joined()
    assert not leader.sync({each.id: each.id.encode() for each in (leader, *others)}).error_code
    for other in others:
        assert other.sync().assignment == other.id.encode()


@pytest.mark.parametrize("version", FIND_COORDINATOR.versions)
def test_find_coordinator(wire, broker, group, version):
    request = FindCoordinatorRequest(key=group, coordinator_keys=[group])
    response = wire.call(FIND_COORDINATOR, request, version)
    found = response.coordinators[0] if version >= 4 else response
    assert (found.error_code, found.node_id) == (E.NONE, 1)
    assert f"{found.host}:{found.port}" == broker.bootstrap


@pytest.mark.parametrize(("version", "key"), [(5, "g:AAAAAAAAAAAAAAAAAAAAAQ:0"), (6, "no colons")])
def test_a_share_key_needs_version_6_and_three_parts(wire, version, key):
    request = FindCoordinatorRequest(key_type=2, coordinator_keys=[key])
    (found,) = wire.call(FIND_COORDINATOR, request, version).coordinators
    assert (found.error_code, found.node_id) == (E.INVALID_REQUEST, -1)


@pytest.mark.parametrize("version", JOIN_GROUP.versions)
def test_a_lone_member_in_every_version(classic, wire, group, version):
    member = classic(version=version)
    joined = member.join()
    assert (joined.error_code, joined.generation_id, joined.protocol_name) == (E.NONE, 1, "range")
    assert member.id.startswith("compat-")
    assert [joined.leader] == [each.member_id for each in joined.members] == [member.id]
    assert member.heartbeat() == E.NONE
    assert member.sync({member.id: b"mine"}).assignment == b"mine"
    leaving = LeaveGroupRequest(
        group_id=group, member_id=member.id, members=[MemberIdentity(member_id=member.id)]
    )
    assert wire.call(LEAVE_GROUP, leaving, min(version, 5)).error_code == E.NONE
    assert member.heartbeat() == E.UNKNOWN_MEMBER_ID
    assert describe(wire, group).group_state == "Empty"


@pytest.mark.parametrize(("version", "absent"), [(6, ""), (7, None)])
def test_a_newcomer_is_first_given_an_id(wire, group, version, absent):
    refusal = wire.call(JOIN_GROUP, build.join(group), version)
    assert (refusal.error_code, refusal.generation_id) == (E.MEMBER_ID_REQUIRED, -1)
    assert refusal.protocol_name == absent
    assert refusal.member_id


def test_joins_that_are_refused(wire, classic, group):
    def code(*arguments, **fields):
        return wire.call(JOIN_GROUP, build.join(*arguments, **fields)).error_code

    assert code("") == E.INVALID_GROUP_ID
    assert code(group, "stranger") == E.UNKNOWN_MEMBER_ID
    assert code(group, session_timeout_ms=1) == E.INVALID_SESSION_TIMEOUT
    assert code(group, session_timeout_ms=1_800_001) == E.INVALID_SESSION_TIMEOUT
    assert code(group, protocols={}) == E.INCONSISTENT_GROUP_PROTOCOL
    assert code(group, protocol_type="") == E.INCONSISTENT_GROUP_PROTOCOL
    settle(classic())
    assert code(group, "stranger") == E.UNKNOWN_MEMBER_ID
    assert code(group, protocol_type="connect") == E.INCONSISTENT_GROUP_PROTOCOL
    assert code(group, protocols={"other": b""}) == E.INCONSISTENT_GROUP_PROTOCOL


def test_members_vote_on_the_protocol(classic, wire, group):
    first = classic(protocols={"a": b"1a", "b": b"1b", "c": b"1c"})
    others = [classic(protocols={"d": b"", "b": b"2b", "a": b"2a"}) for _ in range(2)]
    settle(first, *others)
    described = describe(wire, group)
    assert described.protocol_data == "b"
    assert sorted(each.member_metadata for each in described.members) == [b"1b", b"2b", b"2b"]


def test_a_rebalance_step_by_step(classic, wire, group):
    leader, follower = classic(), classic()
    settle(leader)
    assert leader.heartbeat(member_id="stranger", generation_id=9) == E.UNKNOWN_MEMBER_ID
    assert leader.heartbeat(generation_id=9) == E.ILLEGAL_GENERATION

    follower.send_join()
    leader.await_rebalance()
    assert leader.sync().error_code == E.REBALANCE_IN_PROGRESS
    preparing = describe(wire, group)
    assert (preparing.group_state, preparing.protocol_data) == ("PreparingRebalance", "")
    assert {each.member_metadata for each in preparing.members} == {b""}
    assert {each.member_assignment for each in preparing.members} == {b"", leader.id.encode()}

    assert len(leader.join().members) == 2
    joined = follower.joined()
    assert (joined.generation_id, joined.leader, joined.members) == (2, leader.id, [])
    assert describe(wire, group).group_state == "CompletingRebalance"
    assert follower.heartbeat() == E.NONE
    for name in ("other", None):
        assert follower.sync(protocol_name=name).error_code == E.INCONSISTENT_GROUP_PROTOCOL

    follower.send_sync()
    synced = leader.sync({leader.id: b"all", "stranger": b"ignored"})
    assert (synced.assignment, synced.protocol_type, synced.protocol_name) == (
        b"all",
        "consumer",
        "range",
    )
    left_out = follower.synced()
    assert (left_out.error_code, left_out.assignment) == (E.NONE, b"")
    stable = describe(wire, group)
    assert stable.group_state == "Stable"
    assert {(each.client_id, each.client_host) for each in stable.members} == {
        ("compat", "/127.0.0.1")
    }


def test_only_the_leader_or_a_change_disturbs_a_stable_group(classic):
    leader, follower = classic(), classic()
    settle(leader, follower)
    assert follower.join().generation_id == 2
    assert leader.heartbeat() == E.NONE

    leader.send_join()
    follower.await_rebalance()
    assert follower.join().generation_id == leader.joined().generation_id == 3
    leader.sync()

    follower.protocols = {"range": build.subscription("other")}
    follower.send_join()
    leader.await_rebalance()
    assert leader.join().generation_id == follower.joined().generation_id == 4


def test_a_new_rebalance_refuses_a_waiting_sync(classic):
    leader, follower, third = classic(), classic(), classic()
    settle(leader, follower)
    leader.send_join()
    follower.await_rebalance()
    follower.join()
    leader.joined()
    follower.send_sync()
    third.send_join()
    assert follower.synced().error_code == E.REBALANCE_IN_PROGRESS


def test_a_silent_member_is_dropped(classic):
    silent, other = classic(), classic()
    silent.join(session_timeout_ms=500)
    joined = other.join()
    assert [each.member_id for each in joined.members] == [joined.leader] == [other.id]
    assert silent.heartbeat() == E.UNKNOWN_MEMBER_ID


@pytest.mark.parametrize("version", [8, 9])
def test_a_static_leader_restarts_without_a_rebalance(classic, version):
    old, follower = classic("first", version=version), classic("second")
    settle(old, follower)
    new = classic("first", version=version)
    joined = new.join()
    assert new.id != old.id
    assert new.id.startswith("first-")
    assert joined.generation_id == old.generation
    expected = (new.id, True, 2) if version == 9 else (old.id, False, 0)
    assert (joined.leader, joined.skip_assignment, len(joined.members)) == expected
    assert new.sync().assignment == old.id.encode()
    assert follower.heartbeat() == E.NONE
    assert old.heartbeat() == old.sync().error_code == E.FENCED_INSTANCE_ID
    assert old.join().error_code == E.FENCED_INSTANCE_ID


def test_each_leaver_gets_its_own_answer(classic, wire, group):
    first, second = classic("first"), classic("second")
    leavers = [
        MemberIdentity(member_id="stranger"),
        MemberIdentity(member_id="stranger", group_instance_id="first"),
        MemberIdentity(group_instance_id="second"),
        MemberIdentity(group_instance_id="third"),
    ]

    def codes():
        response = wire.call(LEAVE_GROUP, LeaveGroupRequest(group_id=group, members=leavers))
        assert response.error_code == E.NONE
        return [each.error_code for each in response.members]

    assert codes() == [E.UNKNOWN_MEMBER_ID] * 4
    settle(first, second)
    assert codes() == [E.UNKNOWN_MEMBER_ID, E.FENCED_INSTANCE_ID, E.NONE, E.UNKNOWN_MEMBER_ID]
    assert first.heartbeat() == E.REBALANCE_IN_PROGRESS


@pytest.mark.parametrize(("version", "code"), [(0, E.NONE), (5, E.NONE), (6, E.GROUP_ID_NOT_FOUND)])
def test_an_unknown_group_is_dead(wire, group, version, code):
    described = describe(wire, group, version)
    assert (described.error_code, described.group_state, described.members) == (code, "Dead", [])


def test_listing_and_deleting(classic, wire, group):
    def listed(**filters):
        groups = wire.call(LIST_GROUPS, ListGroupsRequest(**filters)).groups
        return [
            (g.protocol_type, g.group_state, g.group_type) for g in groups if g.group_id == group
        ]

    def delete():
        return (
            wire.call(DELETE_GROUPS, DeleteGroupsRequest(groups_names=[group]))
            .results[0]
            .error_code
        )

    assert delete() == E.GROUP_ID_NOT_FOUND
    member = classic()
    settle(member)
    assert listed() == [("consumer", "Stable", "classic")]
    assert listed(states_filter=[" STABLE"], types_filter=["Classic"]) == listed()
    assert listed(states_filter=["Empty"]) == listed(types_filter=["consumer"]) == []
    assert delete() == E.NON_EMPTY_GROUP
    wire.call(LEAVE_GROUP, LeaveGroupRequest(group_id=group, member_id=member.id), 0)
    assert delete() == E.NONE
    assert listed() == []
