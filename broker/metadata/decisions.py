"""Decisions about the cluster's identity, its brokers and producer ids."""

from collections.abc import Collection, Mapping
from random import Random

from msgspec.structs import replace

from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.types import uuid_text
from .formats import announcement, format_read_by, raise_format
from .image import Broker, Image
from .records import (
    BrokerRegistered,
    BrokersFenced,
    BrokerUnreachable,
    BrokerUnregistered,
    ClusterCreated,
    Decision,
    ProducerIdsReserved,
)

PRODUCER_ID_BLOCK = 1000


def random_id(random: Random) -> bytes:
    """An id whose text does not start with "-", which tools would take for an option."""
    while uuid_text(new_id := random.randbytes(16)).startswith("-"):
        pass
    return new_id


def create_cluster(image: Image, cluster_id: str) -> Decision[None]:
    return Decision(None, () if image.cluster_id else [ClusterCreated(cluster_id)])


def reserve_producer_ids(image: Image, gap: int = 0) -> Decision[range]:
    first = image.next_producer_id + gap
    block = range(first, first + PRODUCER_ID_BLOCK)
    return Decision(block, [ProducerIdsReserved(block.stop)])


def register(image: Image, broker: BrokerRegistered) -> Decision[None]:
    """The last broker to be upgraded also raises the log's format."""
    if broker.needed_format() > image.format:
        broker = replace(
            broker, may_have_lost_data=True, has_lost_data=False, has_seen_later_metadata=False
        )
    announced = announcement(broker)
    run = Broker(broker.id, image.index, broker.endpoints, run_id=broker.run_id)
    after = replace(
        image,
        brokers={**image.brokers, broker.id: run},
        features={**image.features, **announced.levels},
    )
    return Decision(None, [broker, announced, *raise_format(after).records])


def lacks_last_stamp(image: Image, node: int, directory_id: bytes, stamps: Collection[int]) -> bool:
    """Whether a directory with these stamps has lost some of what it held."""
    known = image.brokers.get(node)
    if known is None or known.directory_id != directory_id:
        return False  # A new directory is known to hold nothing.
    # The first release left no stamps.
    return known.stamp not in stamps and format_read_by(image, node) > 1


def fence(image: Image, epochs: Mapping[int, int], *, stopping: bool = False) -> Decision[None]:
    """Fence the brokers that are still at these epochs (KIP-380)."""
    ids = tuple(node for node, epoch in epochs.items() if is_live_at(image, node, epoch))
    return Decision(None, [BrokersFenced(ids, stopping)] if ids else ())


def report_unreachable(image: Image, node: int, epoch: int, reporter: int) -> Decision[None]:
    if is_live_at(image, node, epoch) and reporter not in image.brokers[node].unreachable_from:
        return Decision(None, [BrokerUnreachable(node, reporter)])
    return Decision(None)


def unregister(image: Image, node: int) -> Decision[None]:
    if node not in image.brokers:
        raise KafkaError(
            ErrorCode.BROKER_ID_NOT_REGISTERED, f"Broker ID {node} is not currently registered"
        )
    if image.is_live(node):
        # It would come back as a new broker, whose copies count for nothing.
        raise KafkaError(
            ErrorCode.INVALID_REQUEST, f"Broker {node} is still running. Stop it first."
        )
    return Decision(None, [BrokerUnregistered(node)])


def is_live_at(image: Image, node: int, epoch: int) -> bool:
    return image.is_live(node) and image.brokers[node].epoch == epoch
