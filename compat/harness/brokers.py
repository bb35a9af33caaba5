"""Klamm and Apache Kafka behind one interface. A single broker is a `Cluster` of one `Node`."""

import base64
import secrets
import shutil
import socket
import struct
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import javaproperties

from . import java
from .names import LOOPBACK, free_port
from .processes import run
from .servers import Server
from .zookeeper import ZooKeeper

KLAMM = "klamm"
KAFKA = "kafka"
OLD_KAFKA = "kafka3"

# For tests, on both brokers: background work comes round soon, and nothing waits for others.
QUICK_SETTINGS = {
    "log.cleaner.backoff.ms": 200,
    "log.retention.check.interval.ms": 500,
    "log.segment.delete.delay.ms": 100,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "group.consumer.heartbeat.interval.ms": 200,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "group.consumer.assignment.interval.ms": 0,
    "group.share.assignment.interval.ms": 0,
    "group.share.min.record.lock.duration.ms": 1000,
    "group.streams.assignment.interval.ms": 0,
    "group.streams.initial.rebalance.delay.ms": 0,
    "group.streams.min.heartbeat.interval.ms": 100,
    "group.streams.min.session.timeout.ms": 500,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
}
_QUICK_KAFKA_SETTINGS = {
    "log.initial.task.delay.ms": 0,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "broker.heartbeat.interval.ms": 300,
    "broker.session.timeout.ms": 4000,
    "share.coordinator.state.topic.num.partitions": 3,
}
_LONE_KAFKA_SETTINGS = {
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
}


class Node(Server):
    """One broker process. Changes to `settings` take effect when it next starts."""

    def __init__(self, cluster: "Cluster", node_id: int):
        super().__init__(cluster.directory / f"node-{node_id}")
        self.cluster = cluster
        self.id = node_id
        self.ports = {name: free_port() for name in cluster.listeners} | {"PLAINTEXT": self.port}
        self.settings: dict[str, object] = {}

    def own_settings(self) -> dict[str, object]:
        """What this kind of broker needs in order to run here."""
        protocols = (f"{name}:{protocol}" for name, protocol in self.cluster.listeners.items())
        listeners = ",".join(f"{name}://{LOOPBACK}:{port}" for name, port in self.ports.items())
        return {
            "node.id": self.id,
            "log.dirs": self.data_dir,
            "listeners": listeners,
            "listener.security.protocol.map": ",".join(protocols),
        }

    def write_settings(self) -> Path:
        quick = QUICK_SETTINGS if self.cluster.quick else {}
        settings = quick | self.own_settings() | self.cluster.settings | self.settings
        texts = {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in settings.items()
            if value is not None
        }
        path = self.directory / "server.properties"
        path.write_text(javaproperties.dumps(texts))
        return path

    def known_brokers(self) -> set[int]:
        """The ids in its answer to Metadata v1, read without Klamm's codec; none if it is down."""
        try:
            with socket.create_connection((LOOPBACK, self.port), timeout=5) as connection:
                connection.sendall(struct.pack(">ihhihi", 14, 3, 1, 0, 0, 0))
                reply = connection.makefile("rb")
                _, _, count = struct.unpack(">iii", reply.read(12))
                ids = set()
                for _ in range(count):
                    node_id, host_size = struct.unpack(">ih", reply.read(6))
                    _, rack_size = struct.unpack(f">{host_size}xih", reply.read(host_size + 6))
                    reply.read(max(rack_size, 0))
                    ids.add(node_id)
                return ids
        except (OSError, struct.error):
            return set()

    def is_ready(self) -> bool:
        return self.id in self.known_brokers()


class KlammNode(Node):
    def own_settings(self) -> dict[str, object]:
        settings = super().own_settings()
        if self.cluster.zookeeper is not None:
            settings["zookeeper.connect"] = self.cluster.zookeeper.address
            if self.cluster.quick:
                settings["zookeeper.session.timeout.ms"] = 4000
        return settings

    def command(self) -> list[object]:
        like = ["--like-kafka", self.cluster.release] if self.cluster.release else []
        return [sys.executable, "-m", "klamm", "serve", self.write_settings(), *like]

    def is_ready(self) -> bool:
        return "Klamm is ready" in self.process.output()


class KafkaNode(Node):
    """A broker and a KRaft controller in one process; in Kafka 2.8, a broker on ZooKeeper."""

    def __init__(self, cluster: "Cluster", node_id: int):
        super().__init__(cluster, node_id)
        self.controller_address = f"{LOOPBACK}:{free_port()}"
        self.format_arguments: list[str] = []  # for kafka-storage.sh, such as --add-scram
        release = cluster.release or ("3.9" if cluster.kind == OLD_KAFKA else "4.4")
        self._classpath = java.kafka_classpath(java.RELEASES[release])

    def own_settings(self) -> dict[str, object]:
        nodes = self.cluster.nodes
        settings = super().own_settings()
        if self.cluster.zookeeper is not None:
            settings["broker.id"] = settings.pop("node.id")
            settings["zookeeper.connect"] = self.cluster.zookeeper.address
        else:
            settings["listeners"] += f",CONTROLLER://{self.controller_address}"
            settings["listener.security.protocol.map"] += ",CONTROLLER:PLAINTEXT"
            settings["process.roles"] = "broker,controller"
            settings["controller.listener.names"] = "CONTROLLER"
            voters = (f"{node.id}@{node.controller_address}" for node in nodes)
            settings["controller.quorum.voters"] = ",".join(voters)
        if len(nodes) < 3:
            settings |= _LONE_KAFKA_SETTINGS
        if self.cluster.quick:
            settings |= _QUICK_KAFKA_SETTINGS
        return settings

    def format_storage(self) -> None:
        storage_tool = java.java("kafka.tools.StorageTool", self._classpath)
        arguments = [f"--cluster-id={self.cluster.kraft_id}", *self.format_arguments]
        run(*storage_tool, "format", "--config", self.write_settings(), *arguments)

    def command(self) -> list[object]:
        if self.cluster.zookeeper is None and not (self.data_dir / "meta.properties").exists():
            self.format_storage()
        if self.cluster.quick:
            server = java.java("kafka.Kafka", self._classpath)
        else:
            flags = ("-Xmx1G", "-Xms1G", *java.STOCK_FLAGS)
            server = java.java("kafka.Kafka", self._classpath, flags=flags, log_level="info")
        return [*server, self.write_settings()]


class Cluster:
    """Brokers of one kind on loopback. As a context manager it starts them and cleans up.

    `settings` go to every node; None removes one of ours. `listeners` maps the names of further
    listeners to security protocols, and `node.ports` has their ports. `quick=False` leaves the
    brokers' own defaults and Kafka's JVM flags, for benchmarks. Klamm clusters get a ZooKeeper.
    `release` is one of `java.RELEASES`: that Kafka, or Klamm with `--like-kafka`.
    """

    def __init__(
        self,
        kind: str,
        nodes: int = 1,
        settings: Mapping[str, object] | None = None,
        *,
        listeners: Mapping[str, str] | None = None,
        quick: bool = True,
        release: str | None = None,
    ):
        self.kind = kind
        self.release = release
        self.settings = dict(settings or {})
        self.listeners = {"PLAINTEXT": "PLAINTEXT", **(listeners or {})}
        self.quick = quick
        self.kraft_id = base64.urlsafe_b64encode(b"k" + secrets.token_bytes(15)).decode()[:22]
        self.directory = Path(tempfile.mkdtemp(prefix=f"compat-{kind}-"))
        clustered = nodes > 1 if kind == KLAMM else release == "2.8"
        self.zookeeper = ZooKeeper(self.directory / "zookeeper") if clustered else None
        node_class = {KLAMM: KlammNode, KAFKA: KafkaNode, OLD_KAFKA: KafkaNode}[kind]
        self.nodes: list[Node] = [node_class(self, number + 1) for number in range(nodes)]

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception):
        self.close()

    @property
    def bootstrap(self) -> str:
        return ",".join(node.address for node in self.nodes)

    @property
    def is_klamm(self) -> bool:
        return self.kind == KLAMM

    def node(self, node_id: int = 1) -> Node:
        return self.nodes[node_id - 1]

    def start(self) -> None:
        """Starts or resumes whatever is not running, and waits until each node sees them all."""
        servers = [self.zookeeper, *self.nodes] if self.zookeeper else self.nodes
        for server in servers:
            if server.paused:
                server.resume()
            if not server.running:
                server.start(wait=server is self.zookeeper)
        everyone = {node.id for node in self.nodes}
        for node in self.nodes:
            node.wait_until_ready()
        for node in self.nodes:
            node.process.wait_until(
                lambda node=node: node.known_brokers() >= everyone, "all brokers to join"
            )

    def stop(self) -> None:
        for node in self.nodes:
            node.stop()

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def restart(self, kill: bool = False) -> None:
        if kill:
            self.kill()
        else:
            self.stop()
        self.start()

    def close(self) -> None:
        for node in self.nodes:
            node.close()
        if self.zookeeper is not None:
            self.zookeeper.close()
        shutil.rmtree(self.directory)
