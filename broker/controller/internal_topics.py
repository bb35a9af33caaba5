"""The topics in which coordinators keep their state."""

from collections.abc import Mapping
from typing import NamedTuple

from ..config import Settings
from ..metadata.image import MIN_ISR, SCHEMAS_TOPIC, Image
from ..metadata.records import Decision, Record
from .partitions import reassign
from .placement import spread_over_racks
from .topics import NewTopic


class _Plan(NamedTuple):
    """The broker's settings from which an internal topic takes its own."""

    partitions: str | None
    replicas: str
    configs: Mapping[str, str]
    forbids_unclean_elections: bool = False


_PLANS = {
    "__consumer_offsets": _Plan(
        "offsets.topic.num.partitions",
        "offsets.topic.replication.factor",
        {"segment.bytes": "offsets.topic.segment.bytes"},
    ),
    "__transaction_state": _Plan(
        "transaction.state.log.num.partitions",
        "transaction.state.log.replication.factor",
        {
            "segment.bytes": "transaction.state.log.segment.bytes",
            MIN_ISR: "transaction.state.log.min.isr",
        },
        forbids_unclean_elections=True,
    ),
    "__share_group_state": _Plan(
        "share.coordinator.state.topic.num.partitions",
        "share.coordinator.state.topic.replication.factor",
        {
            "segment.bytes": "share.coordinator.state.topic.segment.bytes",
            MIN_ISR: "share.coordinator.state.topic.min.isr",
        },
    ),
    SCHEMAS_TOPIC: _Plan(
        None, "offsets.topic.replication.factor", {}, forbids_unclean_elections=True
    ),
}


def internal_topic(settings: Settings, name: str, brokers: int) -> NewTopic:
    """An internal topic for a cluster of this size. The controller adds replicas as it grows.

    Like Kafka, it insists on a number of replicas that was given. Otherwise it does what Kafka's
    stock server.properties does for one node.
    """
    plan = _PLANS[name]
    configs = {"cleanup.policy": "compact", "compression.type": "producer"}
    configs |= {key: str(settings.value_of(source)) for key, source in plan.configs.items()}
    if plan.forbids_unclean_elections:
        configs["unclean.leader.election.enable"] = "false"
    partitions = settings.value_of(plan.partitions) if plan.partitions else 1
    replicas = plan.replicas
    factor = settings.value_of(replicas)
    if settings.behaviour.fits_internal_topics_to_cluster or replicas not in settings.static:
        factor = max(1, min(factor, brokers))
    return NewTopic(name, partitions, factor, configs=configs)


def grow_internal_topics(image: Image, settings: Settings) -> Decision[None]:
    """Give internal topics the replicas that they went without while the cluster was small."""
    live = image.live_brokers()
    records: list[Record] = []
    for name in filter(image.is_kept_by_brokers, _PLANS):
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
