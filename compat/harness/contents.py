"""What a whole topic holds, and where a group stands in it."""

from collections.abc import Mapping

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from .admin import admin_client, partitions_of
from .brokers import Cluster
from .reading import consume_all
from .waiting import wait_until


def committed_values(cluster: Cluster, topic: str) -> list[str]:
    """Partition after partition, as text. There are none if the topic does not exist."""
    return [
        value.decode()
        for partition in partitions_of(cluster, topic)
        for _, _, value, _, _ in consume_all(cluster, topic, partition.id)
    ]


def group_offsets(cluster: Cluster, group: str) -> dict[tuple[str, int], int]:
    """By topic and partition."""
    request = ConsumerGroupTopicPartitions(group)
    found = _ask_coordinator(cluster, AdminClient.list_consumer_group_offsets, request)
    return {(each.topic, each.partition): each.offset for each in found}


def commit_offsets(cluster: Cluster, group: str, offsets: Mapping[tuple[str, int], int]) -> None:
    partitions = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
    request = ConsumerGroupTopicPartitions(group, partitions)
    _ask_coordinator(cluster, AdminClient.alter_consumer_group_offsets, request)


def _ask_coordinator(cluster: Cluster, method, request) -> list[TopicPartition]:
    """While Kafka makes its offsets topic, librdkafka can sit out a request's whole timeout."""

    def ask():
        try:
            answer = method(admin, [request], request_timeout=3)[request.group_id].result()
        except KafkaException as error:
            raise AssertionError(error) from error
        assert not any(each.error for each in answer.topic_partitions)
        return answer

    with admin_client(cluster) as admin:
        return wait_until(ask, f"the coordinator of {request.group_id}").topic_partitions
