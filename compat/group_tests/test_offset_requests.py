"""Committed offsets, request by request."""

import pytest
from harness.admin import create_topic, delete_topic
from harness.members.groups import describe
from harness.waiting import wait_until
from klamm.protocol.errors import ErrorCode as E
from klamm.protocol.messages import offset_delete
from klamm.protocol.messages.delete_groups import DELETE_GROUPS, DeleteGroupsRequest
from klamm.protocol.messages.metadata import METADATA, MetadataRequest, MetadataRequestTopic
from klamm.protocol.messages.offset_commit import OFFSET_COMMIT
from klamm.protocol.messages.offset_fetch import OFFSET_FETCH
from support import group_requests as build
from support.group_requests import codes_in, offsets_in, partitions_in


def id_of(wire, topic):
    request = MetadataRequest(topics=[MetadataRequestTopic(name=topic)])
    return wire.call(METADATA, request).topics[0].topic_id


def commit(wire, *arguments, version=9, **fields):
    return codes_in(wire.call(OFFSET_COMMIT, build.commit(*arguments, **fields), version))


def fetch(wire, *arguments, version=9, **fields):
    return wire.call(OFFSET_FETCH, build.fetch(*arguments, **fields), version)


def delete_offsets(wire, group, *topics):
    partitions = [offset_delete.OffsetDeleteRequestPartition(partition_index=0)]
    asked = [offset_delete.OffsetDeleteRequestTopic(name=t, partitions=partitions) for t in topics]
    request = offset_delete.OffsetDeleteRequest(group_id=group, topics=asked)
    response = wire.call(offset_delete.OFFSET_DELETE, request)
    return response.error_code or {t.name: t.partitions[0].error_code for t in response.topics}


def test_every_version_reads_what_every_version_wrote(broker, wire, group, topic):
    # Kafka 4 dropped commits of v1, which sarama still sends. v0 means offsets in ZooKeeper.
    commits, fetches = range(1 if broker.is_klamm else 2, 11), range(1, 11)
    topic_id = id_of(wire, topic)
    for wrote in commits:
        options = {"note": f"v{wrote}", "topic_id": topic_id, "version": wrote}
        assert commit(wire, group, topic, {0: wrote}, **options) == [E.NONE]
        for read in fetches:
            (found,) = partitions_in(fetch(wire, group, topic, topic_id=topic_id, version=read))
            assert (found.committed_offset, found.metadata) == (wrote, f"v{wrote}")
            assert found.committed_leader_epoch == (0 if wrote >= 6 and read >= 5 else -1)
    described = describe(wire, group)
    assert (described.group_state, described.protocol_type) == ("Empty", "")


@pytest.mark.parametrize("version", [1, 7, 9])
def test_what_was_never_committed(wire, group, topic, version):
    for name in (topic, "no-such-topic"):
        (found,) = partitions_in(fetch(wire, group, name, version=version))
        assert (found.error_code, found.committed_offset, found.metadata) == (E.NONE, -1, "")


@pytest.mark.parametrize("version", [2, 8, 10])
def test_null_topics_mean_all(broker, wire, group, version):
    topic = create_topic(broker, 3)
    assert offsets_in(fetch(wire, group, version=version)) == {}
    commit(wire, group, topic, {0: 5, 2: 7}, note=None)
    assert offsets_in(fetch(wire, group, version=version)) == {0: 5, 2: 7}


def test_each_partition_is_judged_alone(wire, group, topic):
    unknown = E.UNKNOWN_TOPIC_OR_PARTITION
    assert commit(wire, group, topic, {-1: 1, 0: 1, 1: 1}) == [unknown, E.NONE, unknown]
    assert commit(wire, group, "no-such-topic", {0: 1}) == [unknown]
    assert commit(wire, group, "", {0: 1}, topic_id=b"?" * 16, version=10) == [E.UNKNOWN_TOPIC_ID]
    assert codes_in(fetch(wire, group, "", topic_id=b"?" * 16, version=10)) == [E.UNKNOWN_TOPIC_ID]
    assert commit(wire, group, topic, {0: 2}, note="x" * 4096) == [E.NONE]
    assert commit(wire, group, topic, {0: 3}, note="x" * 4097) == [E.OFFSET_METADATA_TOO_LARGE]
    assert offsets_in(fetch(wire, group)) == {0: 2}


def test_a_generation_of_an_unknown_group(wire, group, topic):
    assert commit(wire, group, topic, {0: 1}, "member", 1, version=8) == [E.ILLEGAL_GENERATION]
    assert commit(wire, group, topic, {0: 1}, "member", 1, version=9) == [E.GROUP_ID_NOT_FOUND]


def test_commits_through_a_rebalance(classic, wire, group, topic):
    member = classic()

    def commit_as_member(offset):
        return commit(wire, group, topic, {0: offset}, member.id, member.generation)

    member.join()
    assert commit_as_member(1) == [E.REBALANCE_IN_PROGRESS]
    member.sync()
    assert commit_as_member(2) == [E.NONE]
    assert commit(wire, group, topic, {0: 3}) == [E.UNKNOWN_MEMBER_ID]
    assert commit(wire, group, topic, {0: 4}, member.id, 7) == [E.ILLEGAL_GENERATION]
    assert offsets_in(fetch(wire, group)) == {0: 2}
    classic().send_join()
    member.await_rebalance()
    assert commit_as_member(5) == [E.NONE]


def test_only_offsets_that_are_not_in_use_can_be_deleted(broker, classic, wire, group, topic):
    other = create_topic(broker)
    assert delete_offsets(wire, group, topic) == E.GROUP_ID_NOT_FOUND
    commit(wire, group, topic, {0: 1})
    commit(wire, group, other, {0: 2})
    member = classic(protocols={"range": build.subscription(topic)})
    member.join()
    member.sync()
    assert delete_offsets(wire, group, topic, other, "no-such-topic") == {
        topic: E.GROUP_SUBSCRIBED_TO_TOPIC,
        other: E.NONE,
        "no-such-topic": E.UNKNOWN_TOPIC_OR_PARTITION,
    }
    assert offsets_in(fetch(wire, group, topic)) == {0: 1}
    assert offsets_in(fetch(wire, group, other)) == {0: -1}


def test_a_live_group_of_another_protocol_keeps_its_offsets(classic, wire, group, topic):
    classic().join(protocol_type="connect")
    assert delete_offsets(wire, group, topic) == E.NON_EMPTY_GROUP


def test_offsets_go_with_their_group(wire, group, topic):
    commit(wire, group, topic, {0: 1})
    wire.call(DELETE_GROUPS, DeleteGroupsRequest(groups_names=[group]))
    assert offsets_in(fetch(wire, group, topic)) == {0: -1}


def test_offsets_go_with_their_topic(broker, wire, group, topic):
    commit(wire, group, topic, {0: 1})
    delete_topic(broker, topic)
    wait_until(lambda: offsets_in(fetch(wire, group)) == {}, "the offsets to go")
    create_topic(broker, name=topic)
    assert offsets_in(fetch(wire, group, topic)) == {0: -1}
