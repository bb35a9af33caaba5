"""What a whole topic holds, and where a group stands in it."""

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException

from .admin import admin_client, partitions_of
from .brokers import Cluster
from .reading import consume_all


def committed_values(cluster: Cluster, topic: str) -> list[str]:
    """Partition after partition, as text. There are none if the topic does not exist."""
    return [
        value.decode()
        for partition in partitions_of(cluster, topic)
        for _, _, value, _, _ in consume_all(cluster, topic, partition.id)
    ]


def group_offsets(cluster: Cluster, group: str) -> dict[tuple[str, int], int]:
    """By topic and partition. For `wait_until`, a coordinator that is not ready is "not yet"."""
    with admin_client(cluster) as admin:
        answers = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
        try:
            found = answers[group].result().topic_partitions
        except KafkaException as error:
            raise AssertionError(error) from error
    return {(each.topic, each.partition): each.offset for each in found}
