"""The requests of a share consumer, and of the tools that manage its group."""

from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import alter_share_group_offsets as alter
from klamm.protocol.messages import delete_share_group_offsets as delete
from klamm.protocol.messages import describe_share_group_offsets as describe
from klamm.protocol.messages import incremental_alter_configs as configs
from klamm.protocol.messages import share_acknowledge, share_fetch
from klamm.protocol.messages.share_group_heartbeat import (
    SHARE_GROUP_HEARTBEAT,
    ShareGroupHeartbeatRequest,
)
from klamm.protocol.records import iter_batches, iter_records

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
RECORD_LIMIT = 1
OPEN, CLOSE = 0, -1
GROUP_RESOURCE = 32
FROM_THE_START = {"share.auto.offset.reset": "earliest"}


class Sharer:
    """Each method gives an API and its request. An acknowledgement is (first, last, *types)."""

    def __init__(self, group, member_id, topic_id, indexes=(0,)):
        self.group, self.id, self.topic_id, self.indexes = group, member_id, topic_id, indexes
        self.session_epoch = OPEN

    def heartbeat(self, epoch, topics=None, **fields):
        return SHARE_GROUP_HEARTBEAT, ShareGroupHeartbeatRequest(
            group_id=self.group,
            member_id=self.id,
            member_epoch=epoch,
            subscribed_topic_names=topics,
            **fields,
        )

    def _session(self, epoch):
        """An epoch that is given leaves the count alone."""
        if epoch is None:
            epoch = self.session_epoch
            self.session_epoch += 1
        return {"group_id": self.group, "member_id": self.id, "share_session_epoch": epoch}

    def _partitions(self, kind, batch, acks, index):
        batches = [
            batch(first_offset=first, last_offset=last, acknowledge_types=list(types))
            for first, last, *types in acks
        ]
        return [
            kind(partition_index=each, acknowledgement_batches=batches if each == index else [])
            for each in self.indexes
        ]

    def fetch(self, *acks, epoch=None, index=0, **fields):
        wire = share_fetch
        partitions = self._partitions(wire.FetchPartition, wire.AcknowledgementBatch, acks, index)
        usual = {
            "max_records": 500,
            "batch_size": 500,
            "min_bytes": 1,
            "topics": [wire.FetchTopic(topic_id=self.topic_id, partitions=partitions)],
        }
        return wire.SHARE_FETCH, wire.ShareFetchRequest(**self._session(epoch), **usual | fields)

    def acknowledge(self, *acks, epoch=None, index=0, **fields):
        wire = share_acknowledge
        own = self._partitions(wire.AcknowledgePartition, wire.AcknowledgementBatch, acks, index)
        topics = [wire.AcknowledgeTopic(topic_id=self.topic_id, partitions=own)]
        request = wire.ShareAcknowledgeRequest(**self._session(epoch), topics=topics, **fields)
        return wire.SHARE_ACKNOWLEDGE, request


def answer_in(response, index=0):
    """One partition's part of a ShareFetch or a ShareAcknowledge. A fetch may leave it out."""
    assert response.error_code == ErrorCode.NONE, response
    found = (each for topic in response.responses for each in topic.partitions)
    nothing = share_fetch.PartitionData(partition_index=index)
    return next((each for each in found if each.partition_index == index), nothing)


def counts_in(answer):
    """The delivery count of each acquired offset."""
    return {
        offset: each.delivery_count
        for each in answer.acquired_records
        for offset in range(each.first_offset, each.last_offset + 1)
    }


def values_in(answer):
    """By offset, the values that a client would pass on."""
    acquired = counts_in(answer)
    return {
        record.offset: record.value
        for header, batch in iter_batches(answer.records)
        if not header.is_control
        for record in iter_records(batch)
        if record.offset in acquired
    }


def configure(group, settings):
    edits = [configs.AlterableConfig(name=key, value=str(value)) for key, value in settings.items()]
    resource = configs.AlterConfigsResource(
        resource_type=GROUP_RESOURCE, resource_name=group, configs=edits
    )
    request = configs.IncrementalAlterConfigsRequest(resources=[resource])
    return configs.INCREMENTAL_ALTER_CONFIGS, request


def describe_offsets(group, topic=None, indexes=(0,)):
    topics = topic and [
        describe.DescribeShareGroupOffsetsRequestTopic(topic_name=topic, partitions=list(indexes))
    ]
    groups = [describe.DescribeShareGroupOffsetsRequestGroup(group_id=group, topics=topics)]
    request = describe.DescribeShareGroupOffsetsRequest(groups=groups)
    return describe.DESCRIBE_SHARE_GROUP_OFFSETS, request


def progress_in(response):
    """The start offset and the lag, by topic and partition."""
    [group] = response.groups
    assert group.error_code == ErrorCode.NONE, group
    return {
        (topic.topic_name, each.partition_index): (each.start_offset, each.lag)
        for topic in group.topics
        for each in topic.partitions
    }


def alter_offsets(group, topic, offsets):
    partitions = [
        alter.AlterShareGroupOffsetsRequestPartition(partition_index=index, start_offset=offset)
        for index, offset in offsets.items()
    ]
    topics = [alter.AlterShareGroupOffsetsRequestTopic(topic_name=topic, partitions=partitions)]
    request = alter.AlterShareGroupOffsetsRequest(group_id=group, topics=topics)
    return alter.ALTER_SHARE_GROUP_OFFSETS, request


def delete_offsets(group, topic):
    topics = [delete.DeleteShareGroupOffsetsRequestTopic(topic_name=topic)]
    request = delete.DeleteShareGroupOffsetsRequest(group_id=group, topics=topics)
    return delete.DELETE_SHARE_GROUP_OFFSETS, request
