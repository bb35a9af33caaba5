"""Setting a scene through confluent-kafka, on either broker."""

from collections.abc import Mapping

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from .brokers import Cluster
from .names import unique
from .waiting import wait_until


def admin_client(cluster: Cluster) -> AdminClient:
    """Use it in a `with` block, and take its futures' results there."""
    return AdminClient(
        {"bootstrap.servers": cluster.bootstrap, "retry.backoff.ms": 10, "log_level": 3}
    )


def create_topic(
    cluster: Cluster,
    partitions: int = 1,
    configs: Mapping[str, object] | None = None,
    *,
    replicas: int | None = None,
    name: str | None = None,
    placement: list[int] | None = None,
) -> str:
    """Makes a topic, by default with a new name and on every node, and waits for its leaders.

    `placement` names the nodes of every partition, the leader first.
    """
    name = name or unique("topic")
    texts = {key: str(value) for key, value in (configs or {}).items()}
    if placement:
        topic = NewTopic(
            name, partitions, replica_assignment=[placement] * partitions, config=texts
        )
    else:
        topic = NewTopic(name, partitions, replicas or len(cluster.nodes), config=texts)
    with admin_client(cluster) as admin:
        admin.create_topics([topic], request_timeout=60)[name].result()
        end_offsets(admin, name, partitions)
    return name


def delete_topic(cluster: Cluster, name: str) -> None:
    with admin_client(cluster) as admin:
        admin.delete_topics([name], request_timeout=60)[name].result()


def partitions_of(cluster: Cluster, topic: str) -> list:
    """Each has `leader`, `replicas` and `isrs`. There are none if the topic does not exist."""
    with admin_client(cluster) as admin:
        found = admin.list_topics(timeout=30).topics.get(topic)
    return [each for _, each in sorted(found.partitions.items())] if found else []


def wait_until_in_sync(cluster: Cluster, topic: str) -> None:
    def is_in_sync() -> bool:
        partitions = partitions_of(cluster, topic)
        return partitions and all(set(each.isrs) == set(each.replicas) for each in partitions)

    wait_until(is_in_sync, f"all replicas of {topic} to be in sync", timeout=120, interval=0.1)


def end_offsets(admin: AdminClient, topic: str, partitions: int = 1) -> list[int]:
    """The high watermark of each partition, once each has a leader that answers."""
    asked = {TopicPartition(topic, index): OffsetSpec.latest() for index in range(partitions)}

    def ask() -> list[int]:
        try:
            answers = admin.list_offsets(asked, request_timeout=30)
            return [answers[partition].result().offset for partition in asked]
        except KafkaException as error:
            # librdkafka would go on asking with the leader and epoch that it has cached.
            admin.list_topics(timeout=30)
            raise AssertionError(error) from error

    return wait_until(ask, f"the leaders of {topic}", interval=0.01)
