"""librdkafka's side of the load: BOOTSTRAP TOPIC PARTITIONS. Ends on a line of input.

It prints the events that harness/faults/history.py describes.
"""

import contextlib
import itertools
import sys
import threading

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

bootstrap, topic, partitions = sys.argv[1], sys.argv[2], int(sys.argv[3])
common = {
    "bootstrap.servers": bootstrap,
    "reconnect.backoff.max.ms": 500,
    "topic.metadata.refresh.interval.ms": 1000,
    "socket.timeout.ms": 8000,
    "log_level": 2,
}
stop = threading.Event()


def say(*words):
    sys.stdout.write(" ".join(map(str, words)) + "\n")
    sys.stdout.flush()


def delivered(error, message):
    if error:
        say("failed", message.value().decode())
    else:
        say("acked", message.partition(), message.offset(), message.value().decode())


def produce():
    # Its log tells when it gives up its sequence numbers, which can make it write a record twice.
    explain = {"debug": "eos", "log_level": 7}
    producer = Producer(common | explain | {"enable.idempotence": True, "request.timeout.ms": 5000})
    for number in itertools.count():
        value = f"librdkafka:{number}"
        producer.produce(topic, value, partition=number % partitions, on_delivery=delivered)
        producer.poll(0)
        if stop.wait(0.02):
            break
    producer.flush()


def consume():
    group = {"group.id": f"{topic}-librdkafka", "enable.auto.commit": False}
    consumer = Consumer(common | group | {"auto.offset.reset": "earliest"})
    consumer.subscribe([topic])
    everything = [TopicPartition(topic, index) for index in range(partitions)]
    while True:
        messages = [message for message in consumer.consume(5000, 0.2) if not message.error()]
        for message in messages:
            say("read", message.partition(), message.offset(), message.value().decode())
        ends = {message.partition(): message.offset() + 1 for message in messages}
        if not ends:
            continue
        with contextlib.suppress(KafkaException):
            for each in consumer.committed(everything, timeout=5):
                if not each.error:
                    say("fetched", each.partition, each.offset)
            offsets = [TopicPartition(topic, *end) for end in ends.items()]
            for each in consumer.commit(offsets=offsets, asynchronous=False):
                if not each.error:
                    say("committed", each.partition, each.offset)


threading.Thread(target=consume, daemon=True).start()
producing = threading.Thread(target=produce)
producing.start()
sys.stdin.readline()
stop.set()
producing.join()
say("done")
sys.stdin.readline()
