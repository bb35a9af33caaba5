"""The membership of share groups, and the requests that manage them."""

from harness.members.groups import ClassicMember
from harness.names import unique
from harness.requests import Topic, batch
from harness.waiting import wait_until
from klamm.protocol.errors import ErrorCode as Code
from klamm.protocol.messages.delete_groups import DELETE_GROUPS, DeleteGroupsRequest
from klamm.protocol.messages.join_group import JOIN_GROUP
from klamm.protocol.messages.list_groups import LIST_GROUPS, ListGroupsRequest
from klamm.protocol.messages.offset_commit import OFFSET_COMMIT
from klamm.protocol.messages.share_group_describe import (
    SHARE_GROUP_DESCRIBE,
    ShareGroupDescribeRequest,
)
from support import group_requests
from support import share_requests as build
from support.share_requests import ACCEPT, Sharer, counts_in, progress_in


def describe(wire, group):
    return wire.call(SHARE_GROUP_DESCRIBE, ShareGroupDescribeRequest(group_ids=[group])).groups[0]


def delete(wire, group):
    return wire.call(DELETE_GROUPS, DeleteGroupsRequest(groups_names=[group])).results[0].error_code


def test_heartbeats_that_are_refused(wire, group, log, member):
    def code(sharer, *arguments, **fields):
        return wire.call(*sharer.heartbeat(*arguments, **fields)).error_code

    stranger = Sharer(group, "stranger", log.id)
    assert code(stranger, 1) == code(stranger, -1) == Code.GROUP_ID_NOT_FOUND
    assert code(stranger, 0) == code(stranger, 0, []) == code(stranger, -2) == Code.INVALID_REQUEST
    assert code(stranger, 0, [log.name], rack_id="") == Code.INVALID_REQUEST
    assert code(Sharer(group, "", log.id), 0, [log.name]) == Code.INVALID_REQUEST
    joined = member()
    assert code(stranger, 1) == code(stranger, -1) == Code.UNKNOWN_MEMBER_ID
    assert code(joined.build, joined.epoch + 1) == Code.FENCED_MEMBER_EPOCH
    assert code(joined.build, 0, [log.name]) == Code.NONE


def test_members_divide_partitions_and_share_them_when_there_are_too_few(wire, group, member):
    topic = Topic.create(wire, 2)
    members = [member(topic=topic) for _ in range(2)]
    wait_until(lambda: sorted(each.heartbeat() for each in members) == [[0], [1]])
    members += [member(topic=topic) for _ in range(2)]
    wait_until(lambda: sorted(each.heartbeat() for each in members) == [[0], [0], [1], [1]])

    described = describe(wire, group)
    assert (described.group_state, described.assignor_name) == ("Stable", "simple")
    assert described.group_epoch == described.assignment_epoch == members[0].epoch
    shown = {each.member_id: each for each in described.members}
    for each in members:
        own = shown[each.build.id]
        [assigned] = own.assignment.topic_partitions
        assert (assigned.topic_name, assigned.partitions) == (topic.name, each.assigned)
        assert (own.client_id, own.client_host) == ("compat", "/127.0.0.1")
        assert own.subscribed_topic_names == [topic.name]
        each.leave()
    assert describe(wire, group).group_state == "Empty"


def test_all_kinds_of_group_have_one_namespace(wire, group, log, member):
    member()
    listed = wire.call(LIST_GROUPS, ListGroupsRequest(types_filter=["Share"])).groups
    [own] = [each for each in listed if each.group_id == group]
    assert (own.group_type, own.protocol_type, own.group_state) == ("share", "share", "Stable")
    joined = wire.call(JOIN_GROUP, ClassicMember(wire, group)._join(), 3)
    assert joined.error_code == Code.INCONSISTENT_GROUP_PROTOCOL

    def commit(name):
        response = wire.call(OFFSET_COMMIT, group_requests.commit(name, log.name, {0: 0}), 9)
        return response.topics[0].partitions[0].error_code

    assert commit(group) == Code.GROUP_ID_NOT_FOUND
    classic = unique("group")
    assert commit(classic) == Code.NONE
    refused = wire.call(*Sharer(classic, "member", log.id).heartbeat(0, [log.name]))
    assert refused.error_code == describe(wire, classic).error_code == Code.GROUP_ID_NOT_FOUND


def test_the_offsets_of_an_empty_group_can_be_set_and_deleted(wire, group, log, member):
    def progress(topic=None):
        return progress_in(wire.call(*build.describe_offsets(group, topic)))

    def consume():
        sharer = member()
        offsets = list(counts_in(sharer.poll()))
        assert sharer.acknowledge((offsets[0], offsets[-1], ACCEPT)) == Code.NONE
        assert wire.call(*build.alter_offsets(group, log.name, {0: 0})).error_code == busy
        assert wire.call(*build.delete_offsets(group, log.name)).error_code == busy
        assert delete(wire, group) == busy
        sharer.wire.call(*sharer.build.heartbeat(-1))
        sharer.wire.socket.close()
        return offsets

    busy = Code.NON_EMPTY_GROUP
    log.append(batch(b"a", b"b", b"c"))
    assert wire.call(*build.delete_offsets(group, log.name)).error_code == Code.GROUP_ID_NOT_FOUND
    assert progress("missing") == {("missing", 0): (-1, -1)}
    assert consume() == [0, 1, 2]

    [altered] = wire.call(*build.alter_offsets(group, log.name, {0: 2, 7: 0})).responses
    codes = {each.partition_index: each.error_code for each in altered.partitions}
    assert (altered.topic_id, codes) == (log.id, {0: 0, 7: Code.UNKNOWN_TOPIC_OR_PARTITION})
    assert progress() == {(log.name, 0): (2, 1)}
    assert consume() == [2]

    for code in (Code.NONE, Code.UNKNOWN_TOPIC_OR_PARTITION):
        assert wire.call(*build.delete_offsets(group, log.name)).responses[0].error_code == code
    assert (progress(), progress(log.name)) == ({}, {(log.name, 0): (-1, -1)})
    assert consume() == [0, 1, 2]

    assert delete(wire, group) == Code.NONE
    assert describe(wire, group).error_code == Code.GROUP_ID_NOT_FOUND
    assert progress(log.name) == {(log.name, 0): (-1, -1)}
