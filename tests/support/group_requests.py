"""Requests of the group protocols, with what a test rarely cares about filled in."""

from klamm.protocol.messages import consumer_group_heartbeat as consumer
from klamm.protocol.messages import consumer_protocol as embedded
from klamm.protocol.messages import join_group, offset_commit, offset_fetch, sync_group
from klamm.protocol.types import NO_UUID

SESSION_MS = 30_000
REBALANCE_MS = 60_000


def nested(pairs):
    """Pairs of topic and index, as lists of indexes by topic."""
    topics = {}
    for topic, index in sorted(pairs):
        topics.setdefault(topic, []).append(index)
    return topics.items()


def _by_name(pairs):
    return [embedded.TopicPartition(topic=name, partitions=each) for name, each in nested(pairs)]


def subscription(*topics, owned=()):
    value = embedded.ConsumerProtocolSubscription(
        topics=list(topics), owned_partitions=_by_name(owned)
    )
    return embedded.write_subscription(value)


def assignment(pairs, user_data=None):
    return embedded.write_assignment(
        embedded.ConsumerProtocolAssignment(
            assigned_partitions=_by_name(pairs), user_data=user_data
        )
    )


def assigned_in(data):
    """The pairs of topic name and index in a classic assignment."""
    topics = embedded.read_assignment(data).assigned_partitions if data else ()
    return {(each.topic, index) for each in topics for index in each.partitions}


def join(group, member_id="", protocols=None, **fields):
    defaults = {
        "session_timeout_ms": SESSION_MS,
        "rebalance_timeout_ms": REBALANCE_MS,
        "protocol_type": "consumer",
    }
    offered = {"range": subscription("orders")} if protocols is None else protocols
    return join_group.JoinGroupRequest(
        group_id=group,
        member_id=member_id,
        protocols=[
            join_group.JoinGroupRequestProtocol(name=name, metadata=data)
            for name, data in offered.items()
        ],
        **defaults | fields,
    )


def sync(group, member_id, generation, assignments=None, **fields):
    return sync_group.SyncGroupRequest(
        group_id=group,
        member_id=member_id,
        generation_id=generation,
        assignments=[
            sync_group.SyncGroupRequestAssignment(member_id=member, assignment=data)
            for member, data in (assignments or {}).items()
        ],
        **fields,
    )


def heartbeat(group, member_id, epoch, owned=None, **fields):
    """A ConsumerGroupHeartbeat. `owned` holds pairs of topic id and index."""
    if epoch == 0:
        owned, fields = owned or (), {"rebalance_timeout_ms": REBALANCE_MS} | fields
    if owned is not None:
        fields["topic_partitions"] = [
            consumer.TopicPartitions(topic_id=topic, partitions=each)
            for topic, each in nested(owned)
        ]
    return consumer.ConsumerGroupHeartbeatRequest(
        group_id=group, member_id=member_id, member_epoch=epoch, **fields
    )


def pairs_in(assignment):
    """The pairs of topic id and index in an assignment of the consumer protocol."""
    return {(t.topic_id, index) for t in assignment.topic_partitions for index in t.partitions}


def commit(group, topic, offsets, member_id="", epoch=-1, note="", topic_id=NO_UUID, **fields):
    partitions = [
        offset_commit.OffsetCommitRequestPartition(
            partition_index=index,
            committed_offset=offset,
            committed_leader_epoch=0,
            committed_metadata=note,
        )
        for index, offset in offsets.items()
    ]
    return offset_commit.OffsetCommitRequest(
        group_id=group,
        member_id=member_id,
        generation_id_or_member_epoch=epoch,
        topics=[
            offset_commit.OffsetCommitRequestTopic(
                name=topic, topic_id=topic_id, partitions=partitions
            )
        ],
        **fields,
    )


def fetch(group, topic=None, indexes=(0,), topic_id=NO_UUID, stable=False, **member):
    """An OffsetFetch that is good in every version. With no topic, it asks for all."""
    old = new = None
    if topic is not None:
        asked = {"name": topic, "partition_indexes": list(indexes)}
        old = [offset_fetch.OffsetFetchRequestTopic(**asked)]
        new = [offset_fetch.OffsetFetchRequestTopics(topic_id=topic_id, **asked)]
    return offset_fetch.OffsetFetchRequest(
        group_id=group,
        topics=old,
        groups=[offset_fetch.OffsetFetchRequestGroup(group_id=group, topics=new, **member)],
        require_stable=stable,
    )


def partitions_in(response):
    """The partitions of a response to a commit, or to a fetch of one group."""
    holder = response.groups[0] if getattr(response, "groups", None) else response
    return [partition for topic in holder.topics for partition in topic.partitions]


def codes_in(response):
    return [each.error_code for each in sorted(partitions_in(response), key=_index)]


def offsets_in(response):
    return {each.partition_index: each.committed_offset for each in partitions_in(response)}


def _index(partition):
    return partition.partition_index
