"""Kafka's TransactionalMessageCopier on librdkafka: BOOTSTRAP INPUT OUTPUT SIZE."""

import itertools
import signal
import sys

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

bootstrap, source, target, size = sys.argv[1:]
common = {
    "bootstrap.servers": bootstrap,
    "reconnect.backoff.max.ms": 500,
    "topic.metadata.refresh.interval.ms": 1000,
}
producer = Producer(common | {"transactional.id": target})
consumer = Consumer(
    common | {"group.id": target, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
)


def retried(call, *arguments):
    while True:
        try:
            return call(*arguments, 10)
        except KafkaException as error:
            if not error.args[0].retriable():
                raise


def copy(messages, commit):
    """Whether the messages were committed."""
    # librdkafka 2.16 can wait for good on its handle of a group coordinator that has left the
    # cluster, and never send TxnOffsetCommit. The alarm ends the process, and the test restarts it.
    signal.alarm(10)
    producer.begin_transaction()
    try:
        for message in messages:
            producer.produce(target, message.value(), message.value())
        position = [TopicPartition(source, 0, messages[-1].offset() + 1)]
        retried(producer.send_offsets_to_transaction, position, consumer.consumer_group_metadata())
        if commit:
            retried(producer.commit_transaction)
            return True
        producer.flush(10)
    except KafkaException as error:
        if not error.args[0].txn_requires_abort():
            raise
    retried(producer.abort_transaction)
    return False


retried(producer.init_transactions)
consumer.assign([TopicPartition(source, 0)])
attempts = itertools.count()
while True:
    messages = [each for each in consumer.consume(int(size), 0.05) if not each.error()]
    while messages and not copy(messages, commit=next(attempts) % 3 > 0):
        pass
    signal.alarm(0)
