"""Tells a client that asked the wrong broker who leads now, saving it a look-up (KIP-951)."""

from collections.abc import Callable
from typing import Generic, TypeVar

from .caller import Caller

Leader = TypeVar("Leader")
Node = TypeVar("Node")


class LeaderHints(Generic[Leader, Node]):
    """Produce and Fetch declare the same two structs separately, so each passes its own."""

    def __init__(
        self, caller: Caller, leader_type: Callable[..., Leader], node_type: Callable[..., Node]
    ) -> None:
        self._caller = caller
        self._leader_type = leader_type
        self._node_type = node_type
        self._nodes: dict[int, Node] = {}

    def leader(self, topic_name: str, index: int) -> Leader:
        image = self._caller.broker.cluster.image
        topic = image.topics.get(topic_name)
        if topic is None or not 0 <= index < len(topic.partitions):
            return self._leader_type()
        partition = topic.partitions[index]
        address = self._caller.address_of(partition.leader)
        if address is not None:
            self._nodes[partition.leader] = self._node_type(
                node_id=partition.leader,
                host=address.host,
                port=address.port,
                rack=image.brokers[partition.leader].rack,
            )
        return self._leader_type(leader_id=partition.leader, leader_epoch=partition.leader_epoch)

    def nodes(self) -> list[Node]:
        """The addresses of the leaders named so far."""
        return list(self._nodes.values())
