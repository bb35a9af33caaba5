"""Member.java on librdkafka: TOPIC KEY=VALUE..."""

import select
import sys

from confluent_kafka import Consumer, KafkaException


def reporter(event):
    def report(consumer, partitions):
        for each in partitions:
            print("event", event, each.partition)

    return report


def main(topic, *settings):
    sys.stdout.reconfigure(line_buffering=True, write_through=False)
    consumer = Consumer(dict(setting.split("=", 1) for setting in settings))
    consumer.subscribe([topic], on_assign=reporter("assigned"), on_revoke=reporter("revoked"))
    uncommitted = False
    while not select.select([sys.stdin], [], [], 0)[0]:
        for message in consumer.consume(100, timeout=0.1):
            if message.error() is None:
                print("event read", message.value().decode())
                uncommitted = True
        try:
            if uncommitted:
                consumer.commit(asynchronous=False)
                uncommitted = False
        except KafkaException as error:
            print("will commit again:", error)
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
