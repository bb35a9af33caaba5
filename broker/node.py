"""One broker: wires its parts together and owns their tasks."""

import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from functools import cache, partial
from typing import TYPE_CHECKING

import trio

from ..storage.data_dir import DataDirectory
from .api.fetch.sessions import FetchSessions
from .api.services import Services
from .cluster.cluster import Cluster
from .cluster.peers import Peers, own_credentials
from .cluster.store import Store
from .cluster.stores import open_store
from .config import ConfigError, Listener, Settings
from .config.listener_changes import of_listeners
from .config.listeners import EVERY_INTERFACE, Address
from .controller.controller import Controller
from .controller.ensure import ensure_internal_topic, ensure_schemas_topic, ensure_topic
from .coordinators.groups.coordinator import GroupCoordinator
from .host import Host
from .host.failures import side_job
from .host.network import Acceptor
from .host.poller import Poller
from .metadata.image import TRANSACTIONS_TOPIC, Endpoint
from .replication.replicas import Replicas
from .security.quotas import Quotas
from .server.server import Server

if TYPE_CHECKING:
    from .coordinators.schemas.service import SchemaService
    from .coordinators.shares.service import ShareService
    from .coordinators.transactions.coordinator import TransactionCoordinator
    from .security.listener import Guard
    from .server.reconfiguration import Reconfiguration

StoreOpener = Callable[[Settings, Host, DataDirectory], Awaitable[Store]]


class Node:
    """Runs once. `stop` ends it cleanly; cancelling `run` ends it as a kill would."""

    services: Services
    server: Server

    def __init__(
        self,
        settings: Settings,
        host: Host,
        *,
        durable: bool = True,
        open_store: StoreOpener = open_store,
        admit_clients: trio.Event | None = None,
    ) -> None:
        """Without `durable` it never syncs. It accepts connections once `admit_clients` is set."""
        self.settings = settings
        self.host = host
        #: The port that each listener has bound.
        self.ports: dict[str, int] = {}
        self.stopped = trio.Event()
        self._durable = durable
        self._open_store = open_store
        self._admit_clients = admit_clients
        self._stopping = trio.Event()
        self._hand_over = True

    def stop(self, *, hand_over: bool = True) -> None:
        """With `hand_over`, other brokers lead this one's partitions before it goes."""
        self._hand_over = hand_over
        self._stopping.set()

    def endpoint(self, listener: Listener) -> Endpoint:
        """The address that clients and peers are told for a listener."""
        host = listener.advertised_host or listener.host
        if host in EVERY_INTERFACE:
            # Peers need a name, and so does a certificate. Else each client is told its own way in.
            named = self.settings.zookeeper_connect or listener.security_protocol != "PLAINTEXT"
            host = socket.getfqdn() if named else ""
        return Endpoint(host, listener.advertised_port or self.ports[listener.name])

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Has started once the broker is a member of its cluster."""
        settings, host = self.settings, self.host
        with ExitStack() as cleanup:
            cleanup.callback(self.stopped.set)
            guards = await self._prepare_guards()
            acceptors = {each.name: self._bind(each, cleanup) for each in settings.client_listeners}
            directory = DataDirectory.open(
                host.disk,
                settings.data_dir,
                durable=self._durable,
                random=host.random,
                syncs_before_ack=settings.log_flush_before_ack,
                max_producers=settings.max_producers_per_partition,
            )
            cleanup.callback(directory.abandon)
            poller = cleanup.enter_context(closing(host.network.new_poller()))
            cleanup.callback(host.workers.close)
            has_started = False
            try:
                store = await self._open_store(settings, host, directory)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._poll, poller)
                    await self._start_services(nursery, directory, store, poller, cleanup)
                    cleanup.callback(self.services.peers.close)
                    self.server = Server(self.services, poller, acceptors, guards)
                    await self._join_cluster(nursery)
                    nursery.start_soon(self._serve)
                    has_started = True
                    task_status.started()
                    await self._stopping.wait()
                    if self._hand_over:
                        await self.services.cluster.leave()
                    nursery.cancel_scope.cancel()
            except Exception:
                if not has_started:  # A refused start has lost nothing, so it must not say so.
                    self._close(directory)
                raise
            self._close(directory)

    async def _poll(self, poller: Poller) -> None:
        with self.host.workers.reporting_through(poller.from_thread):
            await poller.run()

    def _close(self, directory: DataDirectory) -> None:
        self.host.workers.close()
        directory.close()

    async def _prepare_guards(self) -> dict[str, "Guard"]:
        settings, guards = self.settings, {}
        for listener in settings.client_listeners:
            if listener.security_protocol != "PLAINTEXT":
                from .security.listener import Guard

                guard = guards[listener.name] = Guard(
                    settings, listener, self.host.clock, lambda: self.services.cluster.image
                )
                await guard.read_token_keys()
        if settings.zookeeper_connect:
            own_credentials(settings)
        return guards

    def _bind(self, listener: Listener, cleanup: ExitStack) -> Acceptor:
        try:
            acceptor = self.host.network.listen(listener.host, listener.port)
        except OSError as error:
            address = Address(listener.name, listener.host, listener.port)
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise ConfigError(f"Cannot listen on {address}: {cause}.") from error
        cleanup.callback(acceptor.close)
        self.ports[listener.name] = acceptor.port
        return acceptor

    async def _start_services(
        self,
        nursery: trio.Nursery,
        directory: DataDirectory,
        store: Store,
        poller: Poller,
        cleanup: ExitStack,
    ) -> None:
        settings, host = self.settings, self.host
        cluster = Cluster(settings, host, directory, store)
        await nursery.start(cluster.run)
        peers = Peers(settings, host, cluster)
        replicas = Replicas(settings, host, poller, directory, cluster, peers)
        await nursery.start(replicas.run)
        groups = GroupCoordinator(settings, host, cluster, replicas)
        await nursery.start(groups.run)

        @cache
        def transactions() -> "TransactionCoordinator":
            from .coordinators.transactions.coordinator import TransactionCoordinator

            coordinator = TransactionCoordinator(settings, host, cluster, replicas, peers, groups)
            nursery.start_soon(coordinator.run)
            return coordinator

        # Transactions time out, and get their markers, with no request to ask for it.
        replicas.on_leadership(TRANSACTIONS_TOPIC, lambda index, replica: transactions())

        @cache
        def shares() -> "ShareService":
            from .coordinators.shares.service import ShareService

            create = partial(ensure_internal_topic, cluster, settings, host.random)
            create_own = partial(ensure_topic, cluster, settings, host.random)
            return ShareService(
                settings, host, cluster, replicas, peers, groups, create, create_own, nursery
            )

        @cache
        def schemas() -> "SchemaService":
            from .coordinators.schemas.service import SchemaService

            take = partial(ensure_schemas_topic, cluster, settings, host.random)
            allows = self.services.authorizer.allows if self.services.authorizer else None
            service = SchemaService(host, cluster, replicas, peers, groups, allows, take)
            nursery.start_soon(side_job, "The schema registry", service.run)
            return service

        @cache
        def listeners() -> "Reconfiguration":
            from .server.reconfiguration import Reconfiguration

            bind = partial(self._bind, cleanup=cleanup)
            live = Reconfiguration(self.services, self.server, bind, self.endpoint)
            nursery.start_soon(side_job, "Changing listeners", live.run)
            return live

        self.services = Services(
            settings=settings,
            host=host,
            directory=directory,
            cluster=cluster,
            peers=peers,
            replicas=replicas,
            groups=groups,
            transactions=transactions,
            shares=shares,
            schemas=schemas,
            fetch_sessions=FetchSessions(settings, host.random),
            quotas=Quotas(settings, cluster.image),
            listeners=listeners,
        )
        cluster.subscribe(self.services.quotas.follow)
        if settings.authorizer_class_name:
            from .security.authorizer import AclAuthorizer

            authorizer = self.services.authorizer = AclAuthorizer(settings, cluster.image)
            cluster.subscribe(authorizer.follow)

    async def _join_cluster(self, nursery: trio.Nursery) -> None:
        settings, cluster = self.settings, self.services.cluster
        listeners = settings.client_listeners
        # First, so that no peer or client is met with stores that have been replaced.
        if of_listeners(settings.per_broker):
            listeners = await self.services.listeners().resume()
        await cluster.register({each.name: self.endpoint(each) for each in listeners})
        nursery.start_soon(Controller(cluster, settings, self.host, self.services.peers).run)

    async def _serve(self) -> None:
        if self._admit_clients is not None:
            await self._admit_clients.wait()
        await self.server.run()
