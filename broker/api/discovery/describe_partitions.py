"""DescribeTopicPartitions: leaders and replicas, a page at a time (KIP-966)."""

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.describe_topic_partitions import (
    DESCRIBE_TOPIC_PARTITIONS,
    Cursor,
    DescribeTopicPartitionsRequest,
    DescribeTopicPartitionsResponse,
    DescribeTopicPartitionsResponsePartition,
    DescribeTopicPartitionsResponseTopic,
)
from ...controller.topics import check_topic_name
from ...metadata.image import INTERNAL_TOPICS, NO_LEADER, Image, Partition
from ..access import PER_ITEM
from ..caller import Caller
from ..registry import handles


def _refuse_topics(
    caller: Caller, request: DescribeTopicPartitionsRequest, error: KafkaError
) -> DescribeTopicPartitionsResponse:
    return DescribeTopicPartitionsResponse(
        topics=[_failed(topic.name, error) for topic in request.topics]
    )


@handles(DESCRIBE_TOPIC_PARTITIONS, needs=PER_ITEM, refuse=_refuse_topics)
def describe_topic_partitions(
    caller: Caller, request: DescribeTopicPartitionsRequest
) -> DescribeTopicPartitionsResponse:
    image = caller.broker.cluster.image
    asked = {topic.name for topic in request.topics}
    cursor = request.cursor or Cursor()
    if request.cursor and (
        cursor.partition_index < 0 or (asked and cursor.topic_name not in asked)
    ):
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    limit = caller.broker.settings.max_request_partition_size_limit
    room = max(1, min(limit, request.response_partition_limit))
    response = DescribeTopicPartitionsResponse()
    names = sorted(name for name in asked or image.topics if name >= cursor.topic_name)
    denied = {
        name for name in names if not caller.may(Operation.DESCRIBE, ResourceType.TOPIC, name)
    }
    for name in names:
        if name in denied:
            continue
        if not room:
            response.next_cursor = Cursor(topic_name=name, partition_index=0)
            break
        described = DescribeTopicPartitionsResponseTopic(
            name=name,
            is_internal=name in INTERNAL_TOPICS,
            topic_authorized_operations=caller.authorized_operations(ResourceType.TOPIC, name),
        )
        response.topics.append(described)
        try:
            check_topic_name(name)
            topic = image.topic(name)
        except KafkaError as error:
            described.error_code = error.code
            continue
        start = cursor.partition_index if name == cursor.topic_name else 0
        page = range(len(topic.partitions))[start : start + room]
        described.topic_id = topic.id
        described.partitions = [_partition(image, i, topic.partitions[i]) for i in page]
        if page.stop < len(topic.partitions):
            response.next_cursor = Cursor(topic_name=name, partition_index=page.stop)
            break
        room -= len(page)
    denial = KafkaError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)
    response.topics += [_failed(name, denial) for name in sorted(denied & asked)]
    return response


def _failed(name: str, error: KafkaError) -> DescribeTopicPartitionsResponseTopic:
    return DescribeTopicPartitionsResponseTopic(name=name, error_code=error.code)


def _partition(
    image: Image, index: int, partition: Partition
) -> DescribeTopicPartitionsResponsePartition:
    return DescribeTopicPartitionsResponsePartition(
        partition_index=index,
        leader_id=partition.leader,
        leader_epoch=partition.leader_epoch,
        replica_nodes=list(partition.replicas),
        isr_nodes=list(partition.isr),
        eligible_leader_replicas=list(partition.eligible),
        last_known_elr=[] if partition.last_leader == NO_LEADER else [partition.last_leader],
        offline_replicas=[node for node in partition.replicas if not image.is_live(node)],
    )
