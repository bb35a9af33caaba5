"""This broker as a member of the cluster: its registration and its view of metadata."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from os.path import join
from typing import TypeVar

import trio
from msgspec.structs import replace

from ...protocol.errors import KafkaError
from ...protocol.types import uuid_text
from ...storage.data_dir import DataDirectory
from ...storage.errors import DataDirectoryError
from ..config import Settings
from ..host import Host
from ..host.failures import first_cause, side_job
from ..metadata.decisions import (
    create_cluster,
    fence,
    lacks_last_stamp,
    random_id,
    register,
)
from ..metadata.image import Broker, Endpoint, Image
from ..metadata.records import BrokerRegistered, Decision, DirectoryStamped
from .furthest_index import FurthestIndex
from .lease import Lease
from .metadata_log import MetadataLog
from .producer_ids import ProducerIds
from .store import ClusterError, Mark, Members, MetadataLost, Signal, Store, Unavailable

logger = logging.getLogger(__name__)

Reply = TypeVar("Reply")

_RETRY_SECONDS = 0.1
_LEAVE_SECONDS = 5
_SAVE_PAUSE_SECONDS = 1


class Cluster:
    """`run` owns the store, and raises `ClusterError` when this broker must stop."""

    def __init__(
        self, settings: Settings, host: Host, directory: DataDirectory, store: Store
    ) -> None:
        self.node_id = settings.node_id
        self.store = store
        self.image = Image()
        self.members = Members()
        self.broker_epoch = -1  # until this run has registered
        self.may_lead = True
        self.changed = Signal()  # fires on a change of any of the above
        self.metadata_log = MetadataLog(store, host.random, self._publish)
        self.lease = Lease(settings, host.clock, store, self._is_caught_up)
        self._settings = settings
        self._host = host
        self._directory = directory
        self._static_min_isr = settings.min_insync_replicas  # before any dynamic setting
        self._run_id = host.random.getrandbits(63)
        self._subscribers: list[Callable[[Image, Image], None]] = []
        self._registration: BrokerRegistered | None = None  # set while it wants to be a member
        self._has_seen_later_metadata = False
        self._stamping = trio.StrictFIFOLock()
        self._joined = False
        self._connection: int | None = None  # the one on which it last caught up
        self._producer_ids = ProducerIds(self.propose, host.random)
        self._gained_replica = trio.Event()

    @property
    def in_contact(self) -> bool:
        return self._is_caught_up() and not self.lease.in_doubt

    def _is_caught_up(self) -> bool:
        return self._connection is not None and self._connection == self.store.connection

    @property
    def controller_id(self) -> int:
        """The broker that does the housekeeping; -1 while this one is out of contact.

        A dead controller keeps its title in the store until its session ends, so the live broker
        with the lowest id stands in. Two controllers at once are harmless.
        """
        if not self.in_contact:
            return -1
        for node in (self.members.controller, *self.members.ids):
            if node is not None and self.image.is_live(node):
                return node
        return -1

    def subscribe(self, callback: Callable[[Image, Image], None]) -> None:
        """Call `callback(old, new)` on each new image, and with the same when `may_lead` flips."""
        self._subscribers.append(callback)

    async def wait_for(self, condition: Callable[[Image], object]) -> None:
        while not condition(self.image):
            await self.changed.next().wait()

    async def propose(
        self, decide: Callable[[Image], Decision[Reply]], timeout_ms: int = 0
    ) -> Reply:
        """Commit what `decide` makes of the newest image, and return its reply once applied here.

        `decide` may run several times. After REQUEST_TIMED_OUT the change may still happen.
        """
        if timeout_ms <= 0:  # Clients send that to mean "do not wait for the other brokers".
            timeout_ms = self._settings.request_timeout_ms
        return await self.metadata_log.propose(decide, timeout_ms / 1000)

    def note_gained_replica(self) -> None:
        """Metadata from before now would say that the replica is not this broker's to keep."""
        self._gained_replica.set()

    async def next_producer_id(self) -> int:
        return await self._producer_ids.take()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Has started once the image is current and the directory belongs to this cluster."""
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._follow)
                await self._identify()
                if self._settings.zookeeper_connect:
                    furthest = FurthestIndex(
                        self._host, self._directory.path, self._directory.durable
                    )
                    await furthest.check(self.image.index, self.store)
                    await self._notice_older_metadata(furthest)
                    nursery.start_soon(side_job, "Saving the index", self._remember_index, furthest)
                task_status.started()
                nursery.start_soon(self.lease.run, self._follow_lease)
                await self._keep_registered()
        except ExceptionGroup as group:
            error = first_cause(group)
            if isinstance(error, MetadataLost) and self.broker_epoch != -1:
                from .rescue import rescue

                raise ClusterError(f"{error} {rescue(self.image, self._directory)}") from None
            if isinstance(error, ClusterError):
                raise error from None
            raise
        finally:
            self.store.close()

    async def register(self, endpoints: Mapping[str, Endpoint]) -> None:
        """Join the cluster, and from then on rejoin it whenever this broker has been fenced."""
        directory = self._directory
        self._notice_older_file()
        directory.add_stamp(self._run_id)
        self._registration = BrokerRegistered(
            self.node_id,
            dict(endpoints),
            directory.directory_id,
            self._settings.broker_rack,
            self._static_min_isr,
            directory.may_have_lost_data,
            self._run_id,
            # Only a disk that ignores case finds meta.properties by this name.
            folds_case=directory.disk.exists(join(directory.path, "META.PROPERTIES")),
            has_seen_later_metadata=self._has_seen_later_metadata,
        )
        self.store.changed.fire()
        await self.wait_for(lambda _: self.broker_epoch != -1)
        directory.stamp_recorded(self._run_id)

    async def leave(self) -> None:
        """Hand this broker's partitions to the others, before it stops."""
        self._registration = None
        with trio.move_on_after(_LEAVE_SECONDS), suppress(KafkaError, Unavailable):
            others = any(broker.id != self.node_id for broker in self.image.live_brokers())
            if others and self.in_contact and self._settings.controlled_shutdown_enable:
                await self.propose(
                    lambda image: fence(image, {self.node_id: self.broker_epoch}, stopping=True)
                )
            await self.renew_stamp()
            await self.store.leave()

    async def renew_stamp(self) -> None:
        """From now on, a copy of the directory that was taken earlier is known to be older."""
        if len(self.image.brokers) < 2 or self.image.format < 2 or not self.in_contact:
            return
        record = DirectoryStamped(self.node_id, self._host.random.getrandbits(63))
        # After a failure the directory has both stamps, so it matches whichever was recorded.
        with suppress(DataDirectoryError, KafkaError):
            async with self._stamping:
                self._directory.add_stamp(record.stamp)
                if await self.propose(partial(self._record_stamp, record)):
                    self._directory.stamp_recorded(record.stamp)

    def _record_stamp(self, record: DirectoryStamped, image: Image) -> Decision[bool]:
        return Decision(True, [record]) if self._own_broker(image) else Decision(False)

    async def _identify(self) -> None:
        directory, location = self._directory, self.store.location
        wanted = directory.cluster_id or self._settings.cluster_id
        await self.wait_for(lambda _: self.in_contact)
        if not self.image.cluster_id and directory.cluster_id is None:
            new_id = wanted or uuid_text(random_id(self._host.random))
            await self._propose_to_start(lambda image: create_cluster(image, new_id))
            self._producer_ids.cluster_is_new = True
        found = self.image.cluster_id
        holds = f"{location} holds " + (f"cluster {found}" if found else "no cluster")
        if directory.cluster_id not in (None, found):
            raise ClusterError(f"{directory.path} belongs to cluster {wanted}, but {holds}.")
        if self._settings.cluster_id not in (None, found):
            raise ClusterError(f"cluster.id is {self._settings.cluster_id}, but {holds}.")
        if directory.node_id not in (None, self.node_id):
            raise ClusterError(
                f"{directory.path} belongs to broker {directory.node_id}, "
                f"but node.id is {self.node_id}."
            )
        if directory.cluster_id is None:
            directory.adopt(found, self.node_id)

    async def _propose_to_start(self, decide: Callable[[Image], Decision[None]]) -> None:
        try:
            await self.propose(decide)
        except KafkaError as error:
            raise ClusterError(error.message) from error

    async def _follow(self) -> None:
        """The only task that advances the image."""
        while True:
            changed, connection = self.store.changed.next(), self.store.connection
            try:
                await self._step()
            except Unavailable:
                # The lease is running out meanwhile, so a new connection is used at once.
                with trio.move_on_after(_RETRY_SECONDS):
                    while self.store.connection == connection:
                        await self.store.changed.next().wait()
            else:
                if not self.metadata_log.has_proposals:
                    await changed.wait()

    async def _step(self) -> None:
        connection = self.store.connection
        if connection is None:
            raise Unavailable
        reconnected = connection != self._connection
        await self.metadata_log.catch_up(fresh=reconnected)
        if self._registration and (reconnected or not self._joined):
            await self.store.join(self._registration)
            self._joined = True
            self.changed.fire()
        members = await self.store.members()
        if reconnected or members != self.members:
            self._connection, self.members = connection, members
            self.changed.fire()
            self.store.changed.fire()
        if self.metadata_log.has_proposals:
            await self.metadata_log.commit()

    async def _notice_older_metadata(self, furthest: FurthestIndex) -> None:
        """Removing the index's file is how an operator says to go on with older metadata."""
        if furthest.has_file:
            return
        if self._directory.stamps and len(self.image.brokers) > 1:
            self._has_seen_later_metadata = True
            logger.warning(
                "The metadata may be older than this broker's logs. Each replicated partition "
                "waits for its replicas to be compared."
            )
        else:
            await furthest.save(Mark())  # so that a stamp is never there first

    def _notice_older_file(self) -> None:
        """A lone broker's stamp and metadata share a directory, so only a restore parts them."""
        is_alone = not self._settings.zookeeper_connect and len(self.image.brokers) == 1
        if is_alone and self._directory.stamps and self._lacks_last_stamp(self.image):
            self._has_seen_later_metadata = True
            logger.warning(
                "%s is older than this broker's logs. Topics, settings and rights are as they "
                "were then.",
                self.store.location,
            )

    async def _remember_index(self, furthest: FurthestIndex) -> None:
        # Until then, the next start must still be able to compare the logs' own history.
        await self.wait_for(lambda _: self.broker_epoch != -1)
        while True:
            await self.wait_for(lambda image: image.index > furthest.saved.index)
            self._gained_replica = trio.Event()
            await furthest.save(self.store.latest)
            with trio.move_on_after(_SAVE_PAUSE_SECONDS):
                await self._gained_replica.wait()

    async def _keep_registered(self) -> None:
        while True:
            await self.wait_for(lambda image: self._joined and self._register(image).records)
            if self.broker_epoch == -1:
                self._tell_of_older_copy()
                await self._propose_to_start(self._register)
                continue
            logger.warning("The other brokers took this one for dead. It registers again.")
            try:
                await self.propose(self._register)
            except KafkaError:
                await trio.sleep(_RETRY_SECONDS)

    def _register(self, image: Image) -> Decision[None]:
        own = self._own_broker(image)
        if self._registration is None or (own and not own.fenced):
            return Decision(None)
        if self.broker_epoch == -1:
            lost = self._lacks_last_stamp(image)
            return register(image, replace(self._registration, has_lost_data=lost))
        again = replace(self._registration, may_have_lost_data=False, has_seen_later_metadata=False)
        return register(image, again)

    def _tell_of_older_copy(self) -> None:
        # The stamp that older metadata names is missing too, although nothing was lost here.
        can_tell = len(self.image.brokers) > 1 and not self._has_seen_later_metadata
        if can_tell and self._lacks_last_stamp(self.image):
            logger.warning(
                "%s is an older copy, or lacks partitions. This broker leads a replicated "
                "partition only once it has caught up, or its log has proved the most complete.",
                self._directory.path,
            )

    def _lacks_last_stamp(self, image: Image) -> bool:
        return lacks_last_stamp(
            image, self.node_id, self._directory.directory_id, self._directory.stamps
        )

    def _own_broker(self, image: Image) -> Broker | None:
        broker = image.brokers.get(self.node_id)
        return broker if broker and broker.run_id == self._run_id else None

    def _follow_lease(self, holds: bool) -> None:
        if self.may_lead != holds:
            self.may_lead = holds
            logger.warning(
                "This broker %s leading its partitions.", "resumes" if holds else "stops"
            )
            self._notify(self.image)
        self.changed.fire()

    def _publish(self, image: Image) -> None:
        if self.image.cluster_id not in ("", image.cluster_id):
            raise MetadataLost(
                f"{self.store.location} has lost metadata that this broker has seen: it now holds "
                f"cluster {image.cluster_id}."
            )
        if own := self._own_broker(image):
            self.broker_epoch = own.epoch
        elif self.broker_epoch != -1 and self.node_id in image.brokers:
            raise ClusterError(f"Broker id {self.node_id} is now in use by another process.")
        old, self.image = self.image, image
        self._settings.apply_dynamic(image.broker_configs(None), image.broker_configs(self.node_id))
        self._notify(old)

    def _notify(self, old: Image) -> None:
        for callback in self._subscribers:
            callback(old, self.image)
        self.changed.fire()
