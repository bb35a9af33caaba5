"""Real clients of a LocalCluster, quick to retry, that close with the test."""

import contextlib
import json
import threading
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import confluent_kafka
from support.leftovers import closing_producer

PATIENCE = 60
PROTOCOLS = ["classic", "consumer"]
_QUICK = {
    "retry.backoff.ms": 10,
    "retry.backoff.max.ms": 50,
    "reconnect.backoff.ms": 10,
    "reconnect.backoff.max.ms": 50,
    "log_level": 0,
}


def values(records):
    return [record.value for record in records]


def http(url, method="GET", body=None):
    """Returns the status and the body."""
    parts = urlsplit(url)
    with contextlib.closing(HTTPConnection(parts.netloc, timeout=PATIENCE)) as connection:
        sent = None if body is None else json.dumps(body)
        connection.request(method, f"{parts.path}?{parts.query}", sent)
        response = connection.getresponse()
        return response.status, response.read()


class Producer(confluent_kafka.Producer):
    def send(self, topic, *payloads, **options):
        """Returns each one's error, or None."""
        errors = []
        self.list_topics(topic, timeout=PATIENCE)
        for value in payloads:
            self.produce(topic, value, on_delivery=lambda error, _: errors.append(error), **options)
        assert self.flush(PATIENCE) == 0
        return [error and error.name() for error in errors]


class Member:
    """A consumer that polls on a thread, and commits each record."""

    def __init__(self, settings, topic):
        self.values = []
        self.events = []
        self._changed = threading.Condition()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, args=(settings, topic))
        self._thread.start()

    def wait(self, condition):
        with self._changed:
            assert self._changed.wait_for(condition, PATIENCE), (self.values, self.events)

    def close(self):
        self._stopping = True
        self._thread.join()

    def _note(self, where, what):
        with self._changed:
            where.append(what)
            self._changed.notify_all()

    def _run(self, settings, topic):
        def on(event):
            return lambda _, partitions: partitions and self._note(self.events, event)

        with confluent_kafka.Consumer(settings) as consumer:
            consumer.subscribe([topic], on("assign"), on("revoke"), on("lost"))
            while not self._stopping:
                message = consumer.poll(0.02)
                if message is not None and message.error() is None:
                    self._note(self.values, message.value())


class ShareMember(Member):
    """A share consumer that accepts each record but those that it is told to `hold`."""

    hold = ()

    def _run(self, settings, topic):
        explicit = settings | {"share.acknowledgement.mode": "explicit"}
        with confluent_kafka.ShareConsumer(explicit) as consumer:
            consumer.subscribe([topic])
            while not self._stopping:
                for message in self._poll(consumer):
                    self._note(self.values, message.value())
                    while message.value() in self.hold and not self._stopping:
                        time.sleep(0.01)
                    consumer.acknowledge(message, confluent_kafka.AcknowledgeType.ACCEPT)

    def _poll(self, consumer):
        """The deletion of its group is fatal to it. It stays open, as a `Member` does."""
        try:
            return consumer.poll(0.02)
        except confluent_kafka.KafkaException as error:
            if error.args[0].code() != confluent_kafka.KafkaError.GROUP_ID_NOT_FOUND:
                raise
        self._note(self.events, "group deleted")
        while not self._stopping:
            time.sleep(0.01)
        return []


class Clients(contextlib.ExitStack):
    def __init__(self, cluster):
        super().__init__()
        self._common = _QUICK | {"bootstrap.servers": cluster.bootstrap_servers}

    def producer(self, **settings):
        producer = Producer(self._common | {"linger.ms": 0} | _dotted(settings))
        return self.enter_context(closing_producer(producer))

    def member(self, topic, group="billing", protocol="classic", **settings):
        defaults = {
            "group.id": group,
            "group.protocol": protocol,
            "auto.offset.reset": "earliest",
            "auto.commit.interval.ms": 20,
            "fetch.wait.max.ms": 20,
            "fetch.error.backoff.ms": 10,
        }
        if protocol == "classic":
            defaults["heartbeat.interval.ms"] = 50
        member = Member(self._common | defaults | _dotted(settings), topic)
        self.callback(member.close)
        return member

    def share_member(self, topic, group="billing"):
        member = ShareMember(self._common | {"group.id": group, "fetch.wait.max.ms": 20}, topic)
        self.callback(member.close)
        return member


def _dotted(settings):
    return {name.replace("_", "."): value for name, value in settings.items()}
