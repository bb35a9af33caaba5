"""What follows when the disk fails a replica: it stands back, and returns when it safely can."""

import logging
from collections.abc import Callable
from contextlib import suppress

import trio

from ...protocol.errors import KafkaError
from ...storage.data_dir import DataDirectory
from ...storage.errors import Damage
from ...storage.log.log import Log
from ..host import Host
from ..host.failures import side_job
from ..metadata.image import NO_LEADER, Image, Partition
from ..metadata.isr import resign
from ..metadata.records import Decision
from .replica import Replica, Shared

logger = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5.0


async def recovered(log: Log) -> None:
    """Wait for the recovery of a log that has no replica yet."""
    while log.is_recovering:
        ended = trio.Event()
        log.on_ready = ended.set
        with trio.move_on_after(_LONGEST_PAUSE_SECONDS):  # Closing a log tells nobody.
            await ended.wait()


class Mender:
    def __init__(
        self,
        host: Host,
        directory: DataDirectory,
        shared: Shared,
        review_role: Callable[[Replica], None],
    ) -> None:
        self._clock = host.clock
        self._directory = directory
        self._shared = shared
        self._node_id = shared.cluster.node_id
        self._review_role = review_role
        self._mending: set[Replica] = set()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                for replica in await self._shared.to_mend.take():
                    self._review_role(replica)
                    if replica not in self._mending:
                        self._mending.add(replica)
                        nursery.start_soon(side_job, f"Mending {replica}", self._mend, replica)

    async def _mend(self, replica: Replica) -> None:
        if not replica.offline:
            # A refused write, as on a full disk, leaves the log good for reading and deleting.
            with suppress(KafkaError):
                await self._leave_isr(replica)
            await trio.sleep(_FIRST_PAUSE_SECONDS)
        pause, resigned, damaged = _FIRST_PAUSE_SECONDS, False, False
        while replica.offline and not replica.deleted:
            with suppress(KafkaError):
                if not resigned:
                    # Followers may hold the tail that is about to go: that takes a new epoch.
                    await self._resign(replica, lost_data=not replica.syncs_first)
                    resigned = True
                damaged = damaged or not await self._reopen(replica)
                if damaged:
                    await self._copy_afresh(replica)
            if replica.offline:
                await trio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                with suppress(KafkaError):
                    await self._leave_isr(replica)
        self._mending.remove(replica)
        replica.schedule_sync()  # One that only lacked a descriptor is tried again.

    async def _reopen(self, replica: Replica) -> bool:
        """False if what had been synced is damaged."""
        if not replica.deleted:
            await recovered(log := self._directory.reopen(replica.log, self._clock.now()))
            if log.failure and not isinstance(log.failure, Damage):
                raise log.failure
            if not replica.deleted:
                self._resume(replica, log)
        return not replica.offline

    async def _copy_afresh(self, replica: Replica) -> None:
        """Give up a damaged log, but only while another replica has all that it held."""
        if self._is_trusted(replica.state) and self._others_are_trusted(replica.state):
            await self._resign(replica, lost_data=True)
        state = replica.state
        if state.leader != NO_LEADER and not self._is_trusted(state) and not replica.deleted:
            logger.warning("Setting %s aside, to copy it from broker %d.", replica, state.leader)
            self._directory.set_aside(replica.log)
            now, config = self._clock.now(), replica.config
            self._resume(
                replica,
                self._directory.open_log(
                    replica.topic, replica.index, replica.topic_id, config, now
                ),
            )

    def _resume(self, replica: Replica, log: Log) -> None:
        replica.replace_log(log)
        self._review_role(replica)

    async def _leave_isr(self, replica: Replica) -> None:
        """Only if that lets others go on."""
        state, image = replica.state, self._shared.cluster.image
        others = [node for node in state.isr + state.eligible if node != self._node_id]
        if self._node_id in state.isr and any(map(image.is_live, others)):
            await self._resign(replica, lost_data=False)

    async def _resign(self, replica: Replica, *, lost_data: bool) -> None:
        def decide(image: Image) -> Decision[Partition | None]:
            topic = image.topics_by_id.get(replica.topic_id)
            if topic is None:
                return Decision(None)
            # The last trusted copy stays the best there is, whatever it has lost.
            lost = lost_data and self._others_are_trusted(topic.partitions[replica.index])
            return resign(image, topic.id, replica.index, self._node_id, lost)

        await self._shared.cluster.propose(decide)

    def _is_trusted(self, state: Partition) -> bool:
        return self._node_id in state.isr + state.eligible

    def _others_are_trusted(self, state: Partition) -> bool:
        return any(node != self._node_id for node in state.isr + state.eligible)
