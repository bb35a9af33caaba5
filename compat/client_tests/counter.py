"""Counter.java on librdkafka: BOOTSTRAP TOPIC"""

import select
import sys

from confluent_kafka import Producer


def main(bootstrap, topic):
    errors = []
    settings = {
        "bootstrap.servers": bootstrap,
        "enable.idempotence": True,
        "reconnect.backoff.max.ms": 200,
        "on_delivery": lambda error, _: errors.append(error),
    }
    sent = 0
    with Producer(settings) as producer:
        while not select.select([sys.stdin], [], [], 0.001)[0]:
            producer.produce(topic, str(sent))
            sent += 1
        producer.flush(60)
    assert errors == [None] * sent, set(errors)
    print("acknowledged", sent)


if __name__ == "__main__":
    main(*sys.argv[1:])
