"""Stops, starts and cuts off brokers, and moves leaders. Each returns once it has taken effect."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from ..api.services import Services
from ..cluster.local_store import LocalStore
from ..controller.partitions import reassign
from ..launch import Brokers
from ..metadata.image import NO_LEADER, Image, Partition
from ..metadata.isr import change_partition
from ..metadata.records import Decision
from . import shares
from .interception.interceptor import Interceptor
from .view import View, wait


class Outages:
    def __init__(
        self,
        brokers: Brokers,
        view: View,
        interceptor: Interceptor,
        on_start: Callable[[Services], None],
    ) -> None:
        self.ids = brokers.ids
        self._brokers = brokers
        self._view = view
        self._interceptor = interceptor
        self._on_start = on_start

    async def stop(self, node_id: int, *, kill: bool) -> None:
        self._check(node_id, running=True)
        await self._brokers.stop_broker(node_id, kill=kill)
        await self._settle()

    async def start(self, *node_ids: int) -> None:
        for node_id in node_ids:
            self._check(node_id, running=False)
            if node_id in self._interceptor.cut_off:
                raise ValueError(f"Broker {node_id} is cut off, and cannot start until a heal.")
            await self._brokers.start_broker(node_id)
            node = self._brokers.nodes[node_id]
            self._interceptor.attach(node_id, node.server.router)
            self._on_start(node.services)
        await self._settle()

    async def restore(self) -> None:
        await self.cut(())
        await self.start(*(each for each in self.ids if each not in self._brokers.nodes))

    async def cut(self, node_ids: Collection[int]) -> None:
        """These reach neither the other brokers nor the metadata, and the rest reach both."""
        for node_id in node_ids:
            self._check(node_id, running=True)
            if self._brokers.nodes[node_id].settings.zookeeper_connect:
                raise ValueError("A broker cannot be cut off from ZooKeeper.")
        self._interceptor.cut(node_ids)
        for node_id, node in self._brokers.nodes.items():
            store = node.services.cluster.store
            if isinstance(store, LocalStore):
                store.set_reachable(node_id not in node_ids)
            for connection in node.server.connections:
                if self._interceptor.separates(connection.caller):
                    connection.scope.cancel()
        await self._settle()

    async def move_leader(self, name: str, index: int, to: int | None) -> int:
        """A broker that has no replica takes over the present leader's."""
        view = self._view

        def state(image: Image) -> Partition:
            return image.topic(name).partitions[index]

        old = view.topic(name, index).partitions[index]
        live = [broker.id for broker in view.image.live_brokers()]
        if to is None:
            to = next((each for each in (*old.isr, *live) if each != old.leader), None)
            if to is None:
                raise ValueError(f"No other broker could lead {name}-{index}.")
        if to not in live:
            raise ValueError(f"Broker {to!r} cannot lead: the live brokers are {live}.")
        if to not in old.replicas:
            replicas = [to, *(each for each in old.target if each != old.leader)]
            await view.any_broker().cluster.propose(
                lambda image: reassign(image, name, index, replicas[: len(old.target)])
            )
        await wait(
            f"broker {to} to catch up on {name}-{index}",
            lambda: None if to in state(view.image).isr else "it is not in sync",
        )

        def elect(image: Image) -> Decision[Partition]:
            wanted = replace(state(image), leader=to)
            return change_partition(image, image.topic(name), index, wanted)

        await view.any_broker().cluster.propose(elect)
        await self._settle()
        return to

    def check_id(self, node_id: int) -> None:
        if node_id not in self.ids:
            raise ValueError(f"There is no broker {node_id!r}: the brokers are {self.ids}.")

    def _check(self, node_id: int, *, running: bool) -> None:
        self.check_id(node_id)
        if (node_id in self._brokers.nodes) != running:
            raise ValueError(f"Broker {node_id} is {'not' if running else 'already'} running.")

    async def _settle(self) -> None:
        await wait("the brokers to settle", self._unsettled)

    def _unsettled(self) -> str | None:
        """Settled, a test may read what it wrote, and stop another broker without loss."""
        wanted = sorted(self._brokers.nodes.keys() - self._interceptor.cut_off)
        if not wanted:
            return None
        view, image = self._view, self._view.image
        live = [broker.id for broker in image.live_brokers()]
        informed = [
            b.cluster.node_id for b in view.connected() if b.cluster.image.index == image.index
        ]
        members = [each for each in live if each in self.ids]
        if not members == informed == wanted:
            return f"the members are {members}, not {wanted}"
        for topic, index, partition in image.partitions():
            if partition.leader != NO_LEADER:
                if behind := set(partition.replicas).intersection(live).difference(partition.isr):
                    return f"broker {min(behind)} is behind on {topic.name}-{index}"
                if partition.leader not in self.ids:
                    continue
                leader = view.leader(topic.name, index)
                if not (leader.knows_latest_offset or leader.under_min_isr):
                    return f"the leader of {leader} awaits its followers"
        for broker in view.connected():
            if broker.groups.loading or broker.transactions().loading:
                return f"the coordinators of broker {broker.cluster.node_id} are loading"
        return "the share coordinators are loading" if shares.is_loading(view) else None
