"""What a broker learns by keeping a connection to each of the others.

A dead process closes its connections at once, long before its session expires. Any broker may act
on that, because the dead one may be the controller.
"""

import logging
from contextlib import suppress

import trio

from ...protocol.errors import KafkaError
from ...protocol.messages.api_versions import API_VERSIONS
from ...protocol.messages.describe_cluster import DESCRIBE_CLUSTER, DescribeClusterRequest
from ..cluster.cluster import Cluster
from ..cluster.peers import Peers
from ..config import Settings
from ..metadata.decisions import fence, is_live_at, report_unreachable
from ..metadata.image import Image

logger = logging.getLogger(__name__)

# When a whole cluster starts, brokers that are about to join keep their places for this long.
START_GRACE_SECONDS = 2.0
# How long a peer's address may fail from the start before that is reported.
UNREACHABLE_SECONDS = 3.0
_FIRST_RETRY_SECONDS = 0.01
_LAST_RETRY_SECONDS = 1.0


class PeerWatch:
    def __init__(self, cluster: Cluster, settings: Settings, peers: Peers) -> None:
        self._cluster = cluster
        self._settings = settings
        self._peers = peers
        cluster.subscribe(self._tell_of_reports)

    async def run(self) -> None:
        cluster = self._cluster
        watched: dict[tuple[int, int], trio.CancelScope] = {}
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._lead_through_outages)
            while True:
                for key in [key for key in watched if not is_live_at(cluster.image, *key)]:
                    watched.pop(key).cancel()
                for broker in cluster.image.live_brokers():
                    if broker.id != cluster.node_id and (broker.id, broker.epoch) not in watched:
                        scope = watched[broker.id, broker.epoch] = trio.CancelScope()
                        nursery.start_soon(self._watch, broker.id, broker.epoch, scope)
                await cluster.changed.next().wait()

    async def _watch(self, node: int, epoch: int, scope: trio.CancelScope) -> None:
        reached = reported = False
        report_at = trio.current_time() + UNREACHABLE_SECONDS
        pause = _FIRST_RETRY_SECONDS
        with scope:
            while True:
                try:
                    with await self._peers.connect(node) as client:
                        reached, pause = True, _FIRST_RETRY_SECONDS
                        # Nothing was asked, so this ends only when the connection does.
                        await client.receive(API_VERSIONS, 0, correlation_id=-1)
                except (OSError, KafkaError) as error:
                    with suppress(KafkaError):
                        # From an address that never worked, a refusal says nothing of its broker.
                        if reached and isinstance(error, ConnectionRefusedError):
                            await self._fence(node, epoch)
                        elif not reached and not reported and trio.current_time() > report_at:
                            await self._report(node, epoch, error)
                            reported = True
                await trio.sleep(pause)
                pause = min(2 * pause, _LAST_RETRY_SECONDS)

    async def _fence(self, node: int, epoch: int) -> None:
        logger.warning("Broker %d no longer accepts connections, and will be fenced.", node)
        await self._cluster.propose(lambda image: fence(image, {node: epoch}))

    async def _report(self, node: int, epoch: int, error: Exception) -> None:
        cluster = self._cluster
        address = self._address(cluster.image, node)
        logger.warning("Cannot reach broker %d at its address %r: %s", node, address, error)
        await cluster.propose(lambda image: report_unreachable(image, node, epoch, cluster.node_id))

    def _tell_of_reports(self, old: Image, new: Image) -> None:
        node = self._cluster.node_id
        if node in old.brokers and node in new.brokers:
            for peer in new.brokers[node].unreachable_from[
                len(old.brokers[node].unreachable_from) :
            ]:
                logger.error(
                    "Broker %d cannot reach this broker at %r, the address that it registered. "
                    "Set advertised.listeners to an address that the other brokers can reach.",
                    peer,
                    self._address(new, node),
                )

    def _address(self, image: Image, node: int) -> str:
        listener = self._settings.inter_broker_listener
        endpoint = image.brokers[node].endpoints.get(listener)
        return f"{endpoint.host or 'localhost'}:{endpoint.port}" if endpoint else f"no {listener}"

    async def _lead_through_outages(self) -> None:
        """While no broker reaches ZooKeeper, none can be elected, so leaders may carry on."""
        cluster, lease = self._cluster, self._cluster.lease
        while True:
            await cluster.wait_for(lambda _: not cluster.in_contact)
            asked_at = lease.now()
            with trio.move_on_after(lease.seconds / 4):
                if seconds := await self._time_granted_by_peers():
                    lease.extend(asked_at + seconds)
            await trio.sleep(min(lease.seconds, START_GRACE_SECONDS) / 8)

    async def _time_granted_by_peers(self) -> float:
        """For how many seconds none of them will fence this broker. 0 unless all are cut off."""
        cluster = self._cluster
        seconds = cluster.lease.seconds
        # Fenced ones too: this broker would not know if one had come back.
        for node in cluster.image.brokers:
            if node == cluster.node_id:
                continue
            try:
                with await self._peers.connect(node) as client:
                    view = await client.request(DESCRIBE_CLUSTER, DescribeClusterRequest())
            except ConnectionRefusedError:
                seconds = min(seconds, START_GRACE_SECONDS)  # It may start at any moment.
                continue
            except (OSError, KafkaError):
                return 0
            if view.controller_id != -1 or all(
                b.broker_id != cluster.node_id for b in view.brokers
            ):
                return 0
        return seconds
