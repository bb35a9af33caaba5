"""The brokers of one process: a lone broker, one member of a cluster, or a whole cluster."""

import logging
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from typing import Protocol

import trio

from ..storage.data_dir import DataDirectory, lock_directory
from ..storage.disk import Disk
from ..storage.errors import DataDirectoryError
from ..storage.identity import IDENTITY_FILE
from .backup import access
from .cluster.local_store import LocalLog
from .cluster.peers import own_credentials
from .cluster.store import Store
from .cluster.stores import open_store
from .config import ConfigError, Settings
from .config.first_topics import FirstTopic
from .config.listeners import Address
from .controller.ensure import ensure_topics
from .controller.topics import NewTopic
from .host import Host, real_host
from .host.failures import side_job
from .node import Node

logger = logging.getLogger(__name__)


def holds_several_brokers(disk: Disk, path: str) -> bool:
    """Whether it is a data directory that `--brokers` has used."""
    return disk.exists(os.path.join(path, "broker-1", IDENTITY_FILE))


def with_ports(settings: Settings, ports: Mapping[str, int]) -> Settings:
    """The settings with these listeners moved. An advertised port moves as far as its listener."""
    bound, advertised = [], []
    for each in settings.client_listeners:
        port = ports.get(each.name, each.port)
        bound.append(str(Address(each.name, each.host, port)))
        told = each.advertised_port or 0
        if told and each.port:
            told = told + port - each.port if port else 0
        if told or each.advertised_host:
            advertised.append(str(Address(each.name, each.advertised_host or "", told)))
    return settings.replace(
        {"listeners": ",".join(bound), "advertised.listeners": ",".join(advertised)}
    )


class Seeder(Protocol):
    """What fills the brokers at their start and after a reset: see `seed/local.py`."""

    def take_over(self, first: FirstTopic) -> bool:
        """If it has that topic too, it creates it, with what `first` says."""

    def topics(self, brokers: int) -> list[NewTopic]: ...

    async def apply(self, brokers: "Brokers", admit_clients: trio.Event) -> None:
        """Raises ConfigError."""

    async def apply_in_cluster(self, brokers: "Brokers") -> None:
        """Beside the clients, once enough members of a ZooKeeper cluster are running."""

    async def restore(
        self, brokers: "Brokers", kept_topics: Collection[str], kept_groups: Collection[str]
    ) -> None:
        """After a reset, which has created its topics."""


class Brokers:
    """With several, broker n takes each port plus n-1, and `broker-n` in the data directory."""

    def __init__(
        self,
        settings: Settings,
        count: int = 1,
        *,
        durable: bool = True,
        new_host: Callable[[], Host] = real_host,
        on_start: Callable[[Node], None] | None = None,
        seed: Seeder | None = None,
        topics: Collection[FirstTopic] = (),
    ) -> None:
        """Without `durable` nothing is synced, and the metadata lives in memory.

        `on_start` is given each broker that has started or restarted, before it serves clients.
        `topics` are created along with those of `create.topics`.
        """
        if count > 1 and settings.zookeeper_connect:
            raise ConfigError(
                "--brokers runs a cluster of its own, so it cannot go with zookeeper.connect."
            )
        settings.warn_of_idle_keys()
        if count > 1:
            own_credentials(settings)
        #: The brokers that are running, by id.
        self.nodes: dict[int, Node] = {}
        self.seed = seed
        self._first_topics = [
            NewTopic(each.name, each.partitions, each.replicas, configs=each.configs)
            for each in (*settings.first_topics, *topics)
            if not (seed and seed.take_over(each))
        ]
        self._common = settings
        self._settings = (
            {settings.node_id: settings}
            if count == 1
            else {node_id: _member(settings, node_id) for node_id in range(1, count + 1)}
        )
        self._durable = durable
        self._new_host = new_host
        self._on_start = on_start
        self._metadata: LocalLog | None = None
        self._kill_switches: dict[int, trio.CancelScope] = {}
        self._admit_clients = trio.Event()
        self._stopping = trio.Event()

    @property
    def ids(self) -> list[int]:
        """Also of those that are stopped."""
        return sorted(self._settings)

    @property
    def bootstrap_servers(self) -> str:
        addresses = []
        for _, node in sorted(self.nodes.items()):
            endpoint = node.endpoint(node.settings.client_listeners[0])
            host = f"[{endpoint.host}]" if ":" in endpoint.host else endpoint.host
            addresses.append(f"{host or '127.0.0.1'}:{endpoint.port}")
        return ",".join(addresses)

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Has started once requests will succeed. Ends after `stop`."""
        with ExitStack() as cleanup:
            await self._open_metadata(cleanup)
            async with trio.open_nursery() as self._nursery:
                try:
                    await self._start_all()
                    # Only now, so that no early client creates the first topics its own way.
                    self._admit_clients.set()
                    with ExitStack() as while_locked:
                        self._offer_backups(while_locked)
                        task_status.started()
                        await self._stopping.wait()
                except Exception:
                    await self._stop_all()  # Or their next start would take this for a crash.
                    raise
                await self._stop_all()
                self._nursery.cancel_scope.cancel()

    async def _start_all(self) -> None:
        failures: list[Exception] = []

        async def start(node_id: int) -> None:
            try:
                await self.start_broker(node_id)
            except Exception as error:
                failures.append(error)  # To raise now would kill the others halfway.

        async with trio.open_nursery() as starting:
            for node_id in self._settings:
                starting.start_soon(start, node_id)
        if failures:
            raise failures[0]
        if self._common.zookeeper_connect:
            self._nursery.start_soon(side_job, "Creating topics", self._create_topics_when_possible)
            if self.seed is not None:
                self._nursery.start_soon(side_job, "The seed", self.seed.apply_in_cluster, self)
        elif refusal := await self.create_first_topics():
            raise ConfigError(refusal)
        elif self.seed is not None:
            await self.seed.apply(self, self._admit_clients)

    def _offer_backups(self, cleanup: ExitStack) -> None:
        if not self._durable or self._common.zookeeper_connect:
            return
        root = os.path.abspath(self._common.data_dir)

        async def serve(stream: trio.SocketStream) -> None:
            from .backup import pinning

            await pinning.serve(root, lambda: [n.services for n in self.nodes.values()], stream)

        try:
            listener, secret = cleanup.enter_context(access.opened(root))
        except OSError as error:  # A full disk must not stop a start.
            logger.warning("Until a restart, `klamm backup` needs this broker stopped: %s", error)
        else:
            self._nursery.start_soon(side_job, "Backups", access.admit, listener, secret, serve)

    async def _stop_all(self) -> None:
        nodes, self.nodes = list(self.nodes.values()), {}
        for node in nodes:
            node.stop(hand_over=len(self._settings) == 1)
        for node in nodes:
            await node.stopped.wait()

    def stop(self) -> None:
        self._stopping.set()

    async def start_broker(self, node_id: int) -> None:
        node = Node(
            self._settings[node_id],
            self._new_host(),
            durable=self._durable,
            open_store=self._open_store,
            admit_clients=self._admit_clients,
        )
        await self._nursery.start(self._run_node, node_id, node)
        self.nodes[node_id] = node
        if self._on_start is not None:
            self._on_start(node)

    async def stop_broker(self, node_id: int, *, kill: bool = False) -> None:
        """It comes back on the same ports when it is started again."""
        node = self.nodes.pop(node_id)
        self._settings[node_id] = with_ports(node.settings, node.ports)
        if kill:
            self._kill_switches[node_id].cancel()
        else:
            node.stop()
        await node.stopped.wait()

    async def _run_node(self, node_id: int, node: Node, task_status: trio.TaskStatus[None]) -> None:
        with trio.CancelScope() as self._kill_switches[node_id]:
            await node.run(task_status)

    async def _open_store(self, settings: Settings, host: Host, directory: DataDirectory) -> Store:
        if self._metadata is None:
            return await open_store(settings, host, directory)
        return self._metadata.store()

    async def _open_metadata(self, cleanup: ExitStack) -> None:
        """Brokers that share a process share one metadata log, beside their directories."""
        host, path = self._new_host(), os.path.abspath(self._common.data_dir)
        several = len(self._settings) > 1
        if several and host.disk.exists(os.path.join(path, IDENTITY_FILE)):
            raise DataDirectoryError(
                f"The data directory {path!r} is a single broker's: give --brokers another."
            )
        if not several and holds_several_brokers(host.disk, path):
            raise DataDirectoryError(
                f"The data directory {path!r} holds several brokers: start it with --brokers."
            )
        if not self._durable and not self._common.zookeeper_connect:
            self._metadata = LocalLog()
        elif several:
            cleanup.callback(lock_directory(host.disk, path, durable=True))
            cleanup.callback(host.workers.close)
            self._metadata = await LocalLog.open(host, path, durable=True)
            cleanup.callback(self._metadata.store().close)  # Keeps it open while no broker runs.

    def first_topics(self) -> list[NewTopic]:
        """Those that a reset leaves."""
        return self._first_topics + (self.seed.topics(len(self.nodes)) if self.seed else [])

    async def create_first_topics(self) -> str | None:
        """Returns why one of them could not be created."""
        broker = next(iter(self.nodes.values())).services
        topics = self._first_topics
        errors = await ensure_topics(broker.cluster, broker.settings, broker.host.random, topics)
        for name, error in errors.items():
            return f"Cannot create the topic {name!r}: {error.message or error.code.name}"
        return None

    async def _create_topics_when_possible(self) -> None:
        """The other members of the cluster may start later than this one."""
        default = self._common.default_replication_factor
        wanted = [
            each.replicas if each.replicas > 0 else default for each in self._common.first_topics
        ]
        if wanted:
            cluster = next(iter(self.nodes.values())).services.cluster
            await cluster.wait_for(lambda image: len(image.live_brokers()) >= max(wanted))
            if self.nodes and (refusal := await self.create_first_topics()):
                logger.error("%s", refusal)


def _member(settings: Settings, node_id: int) -> Settings:
    ports = {each.name: each.port + node_id - 1 for each in settings.client_listeners if each.port}
    directory = os.path.join(settings.data_dir, f"broker-{node_id}")
    return with_ports(settings, ports).replace({"node.id": str(node_id), "log.dirs": directory})
