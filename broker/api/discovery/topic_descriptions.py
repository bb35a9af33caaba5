"""Topics as Metadata describes them, kept for as long as the image lasts. Nobody may change one."""

from weakref import WeakKeyDictionary

from ....protocol.errors import ErrorCode
from ....protocol.messages.metadata import MetadataResponsePartition, MetadataResponseTopic
from ...cluster.cluster import Cluster
from ...metadata.image import NO_LEADER, Image, Partition
from ..caller import Caller

# The versions of Metadata from which an outage is described differently.
_ERAS = (6, 1, 0)


class Descriptions(dict[str, MetadataResponseTopic]):
    """By name, each made on first use, for callers that can reach the same brokers."""

    def __init__(self, image: Image, version: int, reachable: frozenset[int]) -> None:
        self._image = image
        self._version = version
        self._reachable = reachable

    def __missing__(self, name: str) -> MetadataResponseTopic:
        topic = self._image.topics[name]
        partitions = [self._describe(index, each) for index, each in enumerate(topic.partitions)]
        self[name] = described = MetadataResponseTopic(
            name=name, topic_id=topic.id, is_internal=topic.internal, partitions=partitions
        )
        return described

    def _describe(self, index: int, partition: Partition) -> MetadataResponsePartition:
        described = MetadataResponsePartition(
            partition_index=index,
            leader_id=partition.leader,
            leader_epoch=partition.leader_epoch,
            replica_nodes=list(partition.replicas),
            isr_nodes=list(partition.isr),
        )
        if partition.leader == NO_LEADER or not self._reachable.issuperset(partition.replicas):
            self._describe_outage(described)
        return described

    def _describe_outage(self, partition: MetadataResponsePartition) -> None:
        reachable, replicas = self._reachable, partition.replica_nodes
        partition.offline_replicas = [node for node in replicas if node not in reachable]
        if self._version == 0:
            partition.error_code = ErrorCode.REPLICA_NOT_AVAILABLE
            partition.replica_nodes = [node for node in replicas if node in reachable]
            partition.isr_nodes = [node for node in partition.isr_nodes if node in reachable]
        if partition.leader_id not in reachable:
            no_listener = self._version >= 6 and self._image.is_live(partition.leader_id)
            partition.error_code = (
                ErrorCode.LISTENER_NOT_FOUND if no_listener else ErrorCode.LEADER_NOT_AVAILABLE
            )
            partition.leader_id = NO_LEADER


_Kept = tuple[Image, dict[tuple[int, frozenset[int]], Descriptions]]
_kept: WeakKeyDictionary[Cluster, _Kept] = WeakKeyDictionary()


def descriptions(caller: Caller, reachable: frozenset[int]) -> Descriptions:
    cluster = caller.broker.cluster
    kept = _kept.get(cluster)
    if kept is None or kept[0] is not cluster.image:
        kept = _kept[cluster] = cluster.image, {}
    image, by_view = kept
    view = next(first for first in _ERAS if caller.version >= first), reachable
    if view not in by_view:
        by_view[view] = Descriptions(image, *view)
    return by_view[view]
