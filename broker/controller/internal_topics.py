"""The topics in which coordinators keep their state."""

from ..config import Settings
from ..metadata.image import INTERNAL_TOPICS, MIN_ISR, Image
from ..metadata.records import Decision, Record
from .partitions import reassign
from .placement import spread_over_racks
from .topics import NewTopic


def internal_topic(settings: Settings, name: str, brokers: int) -> NewTopic:
    """An internal topic for a cluster of this size. The controller adds replicas as it grows.

    Like Kafka, it insists on a number of replicas that was given. Otherwise it does what Kafka's
    stock server.properties does for one node.
    """
    configs = {"cleanup.policy": "compact", "compression.type": "producer"}
    if name == "__consumer_offsets":
        partitions = settings.offsets_topic_num_partitions
        replicas = "offsets.topic.replication.factor"
        configs["segment.bytes"] = str(settings.offsets_topic_segment_bytes)
    elif name == "__transaction_state":
        partitions = settings.transaction_state_log_num_partitions
        replicas = "transaction.state.log.replication.factor"
        configs["segment.bytes"] = str(settings.transaction_state_log_segment_bytes)
        configs[MIN_ISR] = str(settings.transaction_state_log_min_isr)
        configs["unclean.leader.election.enable"] = "false"
    else:
        partitions = settings.share_coordinator_state_topic_num_partitions
        replicas = "share.coordinator.state.topic.replication.factor"
        configs["segment.bytes"] = str(settings.share_coordinator_state_topic_segment_bytes)
        configs[MIN_ISR] = str(settings.share_coordinator_state_topic_min_isr)
    factor = settings.value_of(replicas)
    if settings.behaviour.fits_internal_topics_to_cluster or replicas not in settings.static:
        factor = max(1, min(factor, brokers))
    return NewTopic(name, partitions, factor, configs=configs)


def grow_internal_topics(image: Image, settings: Settings) -> Decision[None]:
    """Give internal topics the replicas that they went without while the cluster was small."""
    live = image.live_brokers()
    records: list[Record] = []
    for name in INTERNAL_TOPICS:
        topic = image.topics.get(name)
        if topic is None:
            continue
        factor = min(internal_topic(settings, name, len(live)).replication_factor, len(live))
        for index, partition in enumerate(topic.partitions):
            replicas = partition.replicas
            if len(replicas) >= factor or partition.is_moving:
                continue
            if not all(node in image.brokers for node in replicas):
                continue
            spare = [broker for broker in live if broker.id not in replicas]
            turn = index % len(spare)
            holders = [image.brokers[node] for node in replicas]
            grown = spread_over_racks(holders, spare[turn:] + spare[:turn], factor)
            records += reassign(image, name, index, [broker.id for broker in grown]).records
    return Decision(None, records)
