"""What replicas ask of the metadata log."""

from collections.abc import Mapping

from msgspec.structs import replace

from ...protocol.errors import ErrorCode, KafkaError
from .decisions import is_live_at
from .image import Image, Partition, Topic
from .leadership import after_loss, after_lost_epochs, given_to, settle, with_isr, without
from .records import Decision, PartitionChanged


def change_isr(
    image: Image,
    topic_id: bytes,
    index: int,
    leader: int,
    leader_epoch: int,
    partition_epoch: int,
    members: Mapping[int, int],
) -> Decision[Partition]:
    """A leader's compare-and-set of its ISR (KIP-497). The reply is the new partition.

    `members` gives the broker epoch with which each member last fetched (KIP-903). For one that is
    in the ISR already it may be -1. A change that ends a reassignment may replace the leader.
    """
    topic, old = _find(image, topic_id, index)
    if (old.leader, old.leader_epoch) != (leader, leader_epoch):
        raise KafkaError(ErrorCode.FENCED_LEADER_EPOCH)
    if old.partition_epoch != partition_epoch:
        raise KafkaError(ErrorCode.INVALID_UPDATE_VERSION)
    if leader not in members or without(tuple(members), old.replicas):
        raise KafkaError(ErrorCode.INVALID_REQUEST, "An ISR holds the leader, and only replicas.")
    for node, epoch in members.items():
        if epoch == -1 and node in old.isr:
            continue
        if not image.is_live(node) or image.brokers[node].epoch != epoch:
            raise KafkaError(ErrorCode.INELIGIBLE_REPLICA, f"Broker {node} is fenced or restarted.")
    return change_partition(image, topic, index, with_isr(old, tuple(members)))


def resign(
    image: Image, topic_id: bytes, index: int, broker: int, lost_data: bool
) -> Decision[Partition]:
    """A replica whose disk failed leaves the ISR, and another leads where one safely can.

    If the replica itself is still the best choice, it leads again under a new leader epoch.
    """
    topic, old = _find(image, topic_id, index)
    if broker not in old.replicas:
        return Decision(old)
    if lost_data:
        wanted = after_loss(old, broker, emptied=True)
    else:
        wanted = with_isr(old, without(old.isr, (broker,)))
    return change_partition(image, topic, index, wanted, new_term=old.leader == broker)


def hand_over(
    image: Image, topic_id: bytes, index: int, leader_epoch: int, heir: int, heir_epoch: int
) -> Decision[None]:
    """A leader has found that `heir` holds records which it lacks.

    The rest of the ISR may only have caught up with that leader. If the heir has restarted since,
    no replica is trusted.
    """
    topic = _topic_in_epoch(image, topic_id, index, leader_epoch)
    if topic is None:
        return Decision(None)
    old = topic.partitions[index]
    wanted = given_to(after_loss(old, old.leader, emptied=True), heir)
    if heir not in old.replicas or not is_live_at(image, heir, heir_epoch):
        wanted = after_loss(wanted, heir, emptied=False)
    return Decision(None, change_partition(image, topic, index, wanted).records)


def expel(
    image: Image, topic_id: bytes, index: int, leader_epoch: int, node: int
) -> Decision[None]:
    """A leader has found that a follower lacks committed records."""
    topic = _topic_in_epoch(image, topic_id, index, leader_epoch)
    if topic is None:
        return Decision(None)
    return Decision(None, resign(image, topic_id, index, node, lost_data=True).records)


def outdo_epoch(
    image: Image, topic_id: bytes, index: int, leader_epoch: int, used_epoch: int
) -> Decision[None]:
    """A leader's log holds an epoch that this metadata has yet to give out: it is an older copy."""
    topic = _topic_in_epoch(image, topic_id, index, leader_epoch)
    if topic is None:
        return Decision(None)
    wanted = after_lost_epochs(replace(topic.partitions[index], leader_epoch=used_epoch))
    return Decision(None, change_partition(image, topic, index, wanted).records)


def _topic_in_epoch(image: Image, topic_id: bytes, index: int, leader_epoch: int) -> Topic | None:
    topic = image.topics_by_id.get(topic_id)
    return topic if topic and topic.partitions[index].leader_epoch == leader_epoch else None


def change_partition(
    image: Image, topic: Topic, index: int, wanted: Partition, *, new_term: bool = False
) -> Decision[Partition]:
    old = topic.partitions[index]
    new = settle(image, topic.name, old, wanted, new_term=new_term)
    return Decision(new, () if new is old else [PartitionChanged(topic.id, index, new)])


def _find(image: Image, topic_id: bytes, index: int) -> tuple[Topic, Partition]:
    topic = image.topics_by_id.get(topic_id)
    if topic is None:
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_ID)
    if not 0 <= index < len(topic.partitions):
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
    return topic, topic.partitions[index]
