"""The billing service on confluent-kafka."""

import time
from contextlib import suppress

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from .billing import GROUP, WORK_SECONDS, Order

_QUICK = {
    "retry.backoff.ms": 10,
    "reconnect.backoff.ms": 10,
    "reconnect.backoff.max.ms": 50,
    "log_level": 0,
}
_CONSUMING = {
    "group.id": GROUP,
    "auto.offset.reset": "earliest",
    "enable.auto.commit": False,
    "heartbeat.interval.ms": 50,
    "fetch.wait.max.ms": 100,
    "fetch.error.backoff.ms": 10,
}


def run(cluster, billing, stopping):
    """Until `stopping` is set and the backlog is done."""
    settings = cluster.client_settings() | _QUICK
    producing = {"enable.idempotence": billing.is_idempotent, "linger.ms": 0}
    with Producer(settings | producing) as producer, Consumer(settings | _CONSUMING) as consumer:
        producer.list_topics("invoices")
        consumer.subscribe(
            ["orders"],
            on_assign=lambda _, given: billing.assigned(each.partition for each in given),
            on_revoke=lambda *_: billing.revoked(),
        )
        while billing.backlog or not stopping.is_set():
            wait = 0 if billing.backlog else 0.05
            while (it := consumer.poll(wait)) is not None and not it.error():
                billing.receive(Order(it.partition(), it.offset(), it.key(), int(it.value())))
                wait = 0
            if billing.due:
                offsets = [TopicPartition("orders", *each) for each in billing.due.items()]
                with suppress(KafkaException):  # The next turn tries again.
                    consumer.commit(offsets=offsets, asynchronous=False)
                    billing.due.clear()
            if billing.backlog:
                order = billing.backlog.popleft()
                time.sleep(WORK_SECONDS)
                if billing.needs_invoice(order):
                    _send(producer, order)
                billing.finish(order)


def _send(producer, order):
    errors = []
    producer.produce("invoices", key=order.id, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    if errors != [None]:
        raise KafkaException(*errors)
