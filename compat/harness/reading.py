"""Reading a whole partition: batch by batch as it is stored, or as a real consumer sees it."""

from confluent_kafka import Consumer, KafkaError, TopicPartition
from klamm.protocol.errors import ErrorCode
from klamm.protocol.records import iter_batches, iter_records

from .brokers import Cluster
from .names import unique
from .requests import Topic


def stored_batches(topic: Topic) -> list:
    """The header and the records of every batch."""
    batches, offset = [], 0
    while True:
        fetched = topic.fetch(offset)
        assert fetched.error_code == ErrorCode.NONE
        if not fetched.records:
            return batches
        batches += [
            (head, list(iter_records(view))) for head, view in iter_batches(fetched.records)
        ]
        offset = batches[-1][0].last_offset + 1


def consume_all(cluster: Cluster, topic: str, partition: int = 0) -> list[tuple]:
    """The offset, key, value, headers and timestamp of each committed record."""
    settings = {
        "bootstrap.servers": cluster.bootstrap,
        "group.id": unique("group"),
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "check.crcs": True,
        "fetch.wait.max.ms": 10,
    }
    with Consumer(settings) as consumer:
        consumer.assign([TopicPartition(topic, partition, -2)])
        found = []
        while not (each := consumer.poll(60)).error():
            found.append(
                (each.offset(), each.key(), each.value(), each.headers(), each.timestamp())
            )
        assert each.error().code() == KafkaError._PARTITION_EOF
    return found
