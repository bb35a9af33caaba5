"""What a scenario works with: the client on trial, the witness, and topics of its own."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable

from harness.names import unique
from harness.waiting import wait_until

from .driver import PATIENCE, ClientError, ClusterClient, Driver
from .targets import Target

FAILURES = (AssertionError, TimeoutError, ChildProcessError)

_PRODUCER = {
    "acks": -1,
    "codec": "none",
    "idempotent": False,
    "transactional_id": None,
    "connect_ms": 40_000,  # for a client that would try a refused login for ever
    "consumer": None,  # the handle of the one whose offsets its transactions commit
}
_CONSUMER = {
    "offset": None,  # reads partition 0 from there, in place of joining the group
    "read_committed": False,
    "fetch_bytes": 1 << 20,
    "rebalancing": "eager",  # or "cooperative", or "server" (KIP-848)
    "heartbeat_ms": 500,
    "instance_id": None,
    "transactional_id": None,  # for a library in which one client both reads and writes
}
_CONTENT = ("key", "value", "headers", "timestamp")


def record(value: str | None, key: str | None = "key", headers=(), timestamp=None) -> dict:
    timestamp = timestamp or time.time_ns() // 1_000_000
    return {"key": key, "value": value, "headers": list(map(list, headers)), "timestamp": timestamp}


def numbered(prefix: str, count: int) -> list[dict]:
    return [record(f"{prefix}-{number}") for number in range(count)]


def values(records: Iterable[dict]) -> list[str]:
    return [each["value"] for each in records]


def expect(found, wanted, what: str) -> None:
    if found != wanted:
        raise AssertionError(f"{what}: found {found!r:.600}, wanted {wanted!r:.600}")


def expect_records(found: list[dict], sent: list[dict], first_offset: int = 0) -> None:
    offsets = list(range(first_offset, first_offset + len(sent)))
    expect([each["offset"] for each in found], offsets, "offsets")
    for got, wanted in zip(found, sent, strict=True):
        for field in _CONTENT:
            expect(got[field], wanted[field], f"the {field} at offset {got['offset']}")


def eventually(ask: Callable[[], object], wanted, what: str) -> None:
    """Changes reach the brokers of a cluster one by one."""
    until(lambda: expect(ask(), wanted, what) or True, what)


def until(condition: Callable[[], object], what: str):
    return wait_until(condition, what, PATIENCE, interval=0.2)


def refusal(action: Callable[[], object], what: str) -> str:
    """The client's error."""
    try:
        action()
    except ClientError as error:
        return str(error)
    raise AssertionError(f"{what} was accepted")


class Reader:
    """Polls a consumer in the background, as an application's loop would."""

    def __init__(self, consumer: ClusterClient):
        self.consumer = consumer
        self.records: list[dict] = []
        self.errors: list[Exception] = []
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self.resume()

    def _poll(self) -> None:
        while not self._stopping.is_set():
            try:
                self.records += self.consumer.poll()
            except FAILURES as error:
                self.errors.append(error)
                self._stopping.wait(0.2)

    def resume(self) -> None:
        self._stopping.clear()
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()

    @contextlib.contextmanager
    def paused(self):
        """Most consumers are for one thread at a time."""
        self._stopping.set()
        self._thread.join()
        try:
            yield
        finally:
            self.resume()

    def check(self) -> None:
        if self.errors:
            error = self.errors[0]
            # `until` would take a ClientError as "not yet".
            raise RuntimeError(error) if isinstance(error, ClientError) else error

    def through(self, value: str) -> list[dict]:
        """All that it has read, once that includes `value`."""
        until(lambda: self.check() or value in values(self.records), f"the record {value!r}")
        return list(self.records)

    def positions(self) -> list[tuple[int, int]]:
        return list({each["partition"]: each["offset"] + 1 for each in self.records}.items())

    def commit(self) -> None:
        with self.paused():
            self.consumer.commit(offsets=self.positions())

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        self.consumer.close()


class Side:
    """Opens a driver's objects, which the scene closes. Options may override the endpoint."""

    def __init__(self, driver: Driver, scene: "Scene"):
        self._driver = driver
        self._scene = scene

    def _open(self, kind: str, options: dict) -> ClusterClient:
        return self._driver.open(kind, **self._scene.target.endpoint._asdict() | options)

    def producer(self, topic: str, **options) -> ClusterClient:
        options["idempotent"] = options.get("idempotent", "transactional_id" in options)
        return self._scene.closing(self._open("producer", _PRODUCER | {"topic": topic} | options))

    def reader(self, topic: str, group: str | None = None, **options) -> Reader:
        names = {"topic": topic, "group": group or self._scene.name()}
        return self._scene.closing(Reader(self._open("consumer", _CONSUMER | names | options)))

    def admin(self) -> ClusterClient:
        return self._scene.closing(self._open("admin", {}))


class Scene:
    def __init__(self, target: Target, client: Driver, witness: Driver, lacks: Iterable[str]):
        self.target = target
        self.lacks = set(lacks)
        self._opened: list[ClusterClient | Reader] = []
        self._topics: list[str] = []
        self.client = Side(client, self)
        self.witness = Side(witness, self)
        self.observer = self.witness.admin()
        self.replicas = min(3, len(self.observer.brokers()))

    def closing(self, opened):
        self._opened.append(opened)
        return opened

    def name(self) -> str:
        return unique("matrix")

    def topic_name(self) -> str:
        """For a topic that is deleted with the scene."""
        self._topics.append(self.name())
        return self._topics[-1]

    def topic(self, partitions: int = 1, configs: dict[str, str] | None = None) -> str:
        topic = self.topic_name()
        shape = {"partitions": partitions, "replicas": self.replicas, "configs": configs or {}}
        try:
            self.observer.create_topic(topic=topic, **shape)
        except ClientError as error:
            # A busy Kafka broker can forward the request to its controller twice.
            if "TOPIC_ALREADY_EXISTS" not in str(error):
                raise
        self.await_topic(topic, partitions)
        return topic

    def await_topic(self, topic: str, partitions: int) -> None:
        until(lambda: self.observer.end_offsets(topic=topic, partitions=partitions), "leaders")

    def write(self, topic: str, records: list[dict], partition: int = 0, **options) -> None:
        producer = self.witness.producer(topic, **options)
        producer.send(partition=partition, records=records)
        producer.close()

    def contents(self, topic: str, partition: int = 0, read_committed: bool = False) -> list[dict]:
        return self.observer.contents(
            topic=topic, partition=partition, read_committed=read_committed
        )

    def await_offsets(self, group: str, topic: str, offsets: list[int]) -> None:
        asked = {"group": group, "topic": topic, "partitions": len(offsets)}
        eventually(lambda: self.observer.group_offsets(**asked), offsets, "the group's offsets")

    def close(self) -> None:
        """The verdict is in by now, and a fenced or refused client may well fail to close."""
        for opened in reversed(self._opened[1:]):
            with contextlib.suppress(*FAILURES):
                opened.close()
        for topic in self._topics:
            with contextlib.suppress(*FAILURES):
                self.observer.delete_topic(topic=topic)
        with contextlib.suppress(*FAILURES):
            self.observer.close()
