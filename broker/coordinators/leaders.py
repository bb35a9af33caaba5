"""Requests to the broker that leads a partition."""

import trio

from ...protocol.api import Api, Req, Resp
from ...protocol.errors import ErrorCode, KafkaError
from ..cluster.cluster import Cluster
from ..cluster.peers import Peers
from ..metadata.image import Image
from .transactions.partitions import NamedPartition

#: The errors which say that a coordinator cannot be had for now.
UNREACHABLE = frozenset(
    {
        ErrorCode.NETWORK_EXCEPTION,
        ErrorCode.NOT_COORDINATOR,
        ErrorCode.COORDINATOR_NOT_AVAILABLE,
        ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    }
)


class Leaders:
    def __init__(self, cluster: Cluster, peers: Peers) -> None:
        self._cluster = cluster
        self._peers = peers
        self._under_way: dict[trio.CancelScope, tuple[NamedPartition, int]] = {}
        cluster.subscribe(self._on_image)

    @property
    def node_id(self) -> int:
        return self._cluster.node_id

    def of(self, partition: NamedPartition) -> int | None:
        """The leader's id: -1 while there is none, and None if there is no such partition."""
        name, index = partition
        topic = self._cluster.image.topics.get(name)
        if topic is None or not 0 <= index < len(topic.partitions):
            return None
        return topic.partitions[index].leader

    async def request(
        self,
        partition: NamedPartition,
        api: Api[Req, Resp],
        request: Req,
        version: int | None = None,
    ) -> Resp:
        """Raises NETWORK_EXCEPTION. A silent leader is waited for only until it is replaced."""
        leader = self.of(partition)
        if leader is not None and leader >= 0:
            with trio.CancelScope() as scope:
                self._under_way[scope] = partition, leader
                try:
                    return await self._peers.request(leader, api, request, version)
                except OSError as error:
                    raise KafkaError(ErrorCode.NETWORK_EXCEPTION, str(error)) from error
                finally:
                    del self._under_way[scope]
        raise KafkaError(ErrorCode.NETWORK_EXCEPTION)

    def _on_image(self, old: Image, new: Image) -> None:
        for scope, (partition, leader) in self._under_way.items():
            if self.of(partition) != leader:
                scope.cancel()
