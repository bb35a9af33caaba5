"""Groups in ZooKeeper: their offsets, and how `klamm groups` and the console find them."""

from types import SimpleNamespace

import pytest
from klamm.broker.client import groups
from klamm.broker.client.client import CommandError
from klamm.broker.client.in_process import InProcessClient
from klamm.broker.cluster.zookeeper.consumers import Consumers
from klamm.broker.cluster.zookeeper.session import Create
from klamm.protocol.acl import ResourceType
from klamm.protocol.errors import ErrorCode, KafkaError
from klamm.protocol.messages import offset_commit, offset_fetch
from klamm.protocol.messages.create_acls import CREATE_ACLS, CreateAclsRequest
from support.security import ACLS_ON, acl, as_user, protected
from support.simulated import simulated

NONE, UNKNOWN = ErrorCode.NONE, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


async def commit(client, group, topic="t", offset=5):
    partitions = [offset_commit.OffsetCommitRequestPartition(committed_offset=offset)]
    topics = [offset_commit.OffsetCommitRequestTopic(name=topic, partitions=partitions)]
    request = offset_commit.OffsetCommitRequest(group_id=group, topics=topics)
    response = await client.request(offset_commit.OFFSET_COMMIT, request, 0)
    return response.topics[0].partitions[0].error_code


async def fetch(client, group, topic="t", indexes=(0,)):
    topics = [offset_fetch.OffsetFetchRequestTopic(name=topic, partition_indexes=list(indexes))]
    request = offset_fetch.OffsetFetchRequest(group_id=group, topics=topics)
    response = await client.request(offset_fetch.OFFSET_FETCH, request, 0)
    return [(each.committed_offset, each.error_code) for each in response.topics[0].partitions]


def tool_of(cluster):
    services = cluster.brokers[1].services
    return InProcessClient(SimpleNamespace(any_broker=lambda: services, running=lambda: [services]))


def consumer_paths(cluster):
    return [path for path in cluster.zookeeper.znodes if path.startswith("/consumers/")]


@simulated(zookeeper=True)
async def test_members_and_lag_come_from_the_znodes_whatever_else_is_there(cluster):
    await cluster.create_topic("t", partitions=2)
    await cluster.produce("t", b"a", b"b", b"c")
    session = cluster.brokers[1].services.cluster.store.session
    await Consumers(session).commit("old", "t", 0, 1)
    await Consumers(session).commit("old", "deleted", 0, 1)
    await Consumers(session).commit("old", "t", 7, 1)  # of an earlier, wider topic
    for path, data in {
        "ids": b"",
        "ids/old_host-1": b'{"version":1,"subscription":{"t":1},"pattern":"static"}',
        "ids/odd": b"\xff",
        "owners": b"",
        "owners/t": b"",
        "owners/t/0": b"old_host-1-0",
        "owners/t/note": b"",
    }.items():
        assert await session.commit(Create(f"/consumers/old/{path}", data))
    client = tool_of(cluster)

    assert await groups.list_groups(client) == []
    found = await groups.describe_group(client, "old")
    assert (found.type, found.state) == ("zookeeper", "Active")
    assert [(each.member_id, each.partitions, each.subscribed) for each in found.members] == [
        ("odd", {}, []),
        ("old_host-1", {"t": [0]}, ["t"]),
    ]
    assert [(each.topic, each.partition) for each in found.offsets] == [("t", 0), ("t", 1)]
    assert (found.offsets[0].committed_offset, found.offsets[0].lag) == (1, 2)
    with pytest.raises(CommandError, match="in ZooKeeper"):
        await groups.delete_group(client, "old")


@simulated(zookeeper=True)
async def test_an_offset_that_is_no_number_spoils_only_its_own_partition(cluster):
    await cluster.create_topic("t", partitions=3)
    session = cluster.brokers[1].services.cluster.store.session
    assert await commit(cluster, "old") == NONE
    for path in ("deleted", "deleted/0"):
        assert await session.commit(Create(f"/consumers/old/offsets/{path}", b"?"))
    assert (await groups.describe_group(tool_of(cluster), "old")).offsets[0].committed_offset == 5

    assert await session.commit(Create("/consumers/old/offsets/t/1", b"?"))
    spoiled = -1, ErrorCode.UNKNOWN_SERVER_ERROR
    assert await fetch(cluster, "old", indexes=range(3)) == [(5, NONE), spoiled, (-1, UNKNOWN)]
    with pytest.raises(KafkaError, match="'old' for t-1 is not a number"):
        await groups.describe_group(tool_of(cluster), "old")


@simulated(zookeeper=True)
async def test_a_name_is_one_step_of_a_path_or_is_refused(cluster):
    await cluster.create_topic("t")
    for group in ("", ".", "..", "a/b", "../klamm", "/", "a\n", "\0", "\uf8ff", "\U0001f600"):
        assert await commit(cluster, group) == ErrorCode.INVALID_GROUP_ID
        assert await fetch(cluster, group) == [(-1, ErrorCode.INVALID_GROUP_ID)]
    for topic in ("", ".", "..", "t/0", "../../../klamm"):
        assert await commit(cluster, "old", topic) == UNKNOWN
        assert await fetch(cluster, "old", topic) == [(-1, UNKNOWN)]
    assert consumer_paths(cluster) == []

    names = sorted(("...", " a b ", "größe", "a\\b", "%2F", "<b>", "ids", "x" * 5000))
    for offset, group in enumerate(names):
        assert await commit(cluster, group, offset=offset) == NONE
    for offset, group in enumerate(names):
        assert await fetch(cluster, group) == [(offset, NONE)]
    assert [each.name for each in await groups.list_zookeeper_groups(tool_of(cluster))] == names


@simulated(settings=protected("SASL_PLAINTEXT") | ACLS_ON, zookeeper=True)
async def test_version_0_needs_the_rights_that_later_versions_need(cluster):
    cluster.properties = as_user("admin")
    await cluster.create_topic("t")
    alice = await cluster.brokers[1].connect(properties=as_user("alice"))
    no_group, no_topic = ErrorCode.GROUP_AUTHORIZATION_FAILED, ErrorCode.TOPIC_AUTHORIZATION_FAILED
    assert await commit(cluster, "old", offset=1) == NONE
    for right, committed, fetched in (
        (acl("alice", "READ", "other", ResourceType.GROUP), no_group, (-1, no_group)),
        (acl("alice", "DESCRIBE", "old", ResourceType.GROUP), no_group, (-1, no_topic)),
        (acl("alice", "READ", "old", ResourceType.GROUP), no_topic, (-1, no_topic)),
        (acl("alice", "DESCRIBE", "t"), no_topic, (1, NONE)),
        (acl("alice", "READ", "t"), NONE, (5, NONE)),
    ):
        await cluster.request(CREATE_ACLS, CreateAclsRequest(creations=[right]))
        assert (await commit(alice, "old"), await fetch(alice, "old")) == (committed, [fetched])
        assert await commit(alice, "old", "absent") in (no_group, no_topic)
        assert (await fetch(alice, "old", "absent"))[0][1] in (no_group, no_topic)
