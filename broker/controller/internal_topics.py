"""The topics in which coordinators keep their state."""

from random import Random

from ..cluster.cluster import Cluster
from ..config import Settings
from ..metadata.image import INTERNAL_TOPICS, Image, Topic
from ..metadata.records import Decision, Record
from .partitions import reassign
from .placement import spread_over_racks
from .topics import auto_create, internal_topic


async def ensure_internal_topic(
    cluster: Cluster, settings: Settings, random: Random, name: str
) -> Topic:
    if errors := await auto_create(cluster, settings, random, [name]):
        raise errors[name]
    return cluster.image.topic(name)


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
