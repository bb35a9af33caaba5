"""A log line for each change of the cluster's brokers, topics, leaders and settings."""

import logging
from collections import defaultdict
from functools import partial

from ..host.events import log_event
from ..metadata.image import NO_LEADER, ConfigKind, Image, Topic
from ..node import Node

_log = logging.getLogger(__name__)
_tell = partial(log_event, _log)


class ChangeLog:
    """Every broker of a process learns of each change. It is logged when the first one does."""

    def __init__(self) -> None:
        self._seen: Image | None = None

    def watch(self, node: Node) -> None:
        cluster = node.services.cluster
        cluster.subscribe(self._follow)
        _tell(
            "broker_started",
            "Broker %(broker)d has started in cluster %(cluster_id)s, which has %(topics)d topics",
            broker=cluster.node_id,
            cluster_id=cluster.image.cluster_id,
            topics=len(cluster.image.topics),
        )
        self._follow(cluster.image, cluster.image)

    def _follow(self, _: Image, new: Image) -> None:
        old = self._seen or new
        if new.index < old.index:
            return
        self._seen = new
        if _log.isEnabledFor(logging.INFO):
            _of_brokers(old, new)
            for id in new.topics_by_id.changed_since(old.topics_by_id):
                _of_topic(old.topics_by_id.get(id), new.topics_by_id.get(id))
            _of_settings(old, new)


def _of_brokers(old: Image, new: Image) -> None:
    for node in sorted({*old.brokers, *new.brokers}):
        if new.is_live(node) and not old.is_live(node):
            _tell("broker_joined", "Broker %(broker)d has joined the cluster", broker=node)
        elif old.is_live(node) and not new.is_live(node):
            _tell("broker_left", "Broker %(broker)d has left the cluster", broker=node)


def _of_topic(old: Topic | None, new: Topic | None) -> None:
    if old and new:
        _of_partitions(old, new)
    elif old:
        _tell("topic_deleted", "Deleted topic %(topic)s", topic=old.name)
    elif new:
        _tell(
            "topic_created",
            "Created topic %(topic)s with %(partitions)d partitions and %(replicas)d replicas",
            topic=new.name,
            partitions=len(new.partitions),
            replicas=len(new.partitions[0].replicas),
        )


def _of_partitions(old: Topic, new: Topic) -> None:
    """Partitions that change alike share a line, so that a failover does not flood the log."""
    tell = partial(_tell, topic=new.name)
    if (count := len(new.partitions)) > len(old.partitions):
        tell("topic_grown", "Topic %(topic)s has %(partitions)d partitions now", partitions=count)
    leaders: dict[int, list[int]] = defaultdict(list)
    isrs: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for index, (was, now) in enumerate(zip(old.partitions, new.partitions, strict=False)):
        if was.leader != now.leader:
            leaders[now.leader].append(index)
        if was.isr != now.isr:
            isrs[tuple(sorted(now.isr))].append(index)
    these = "Partitions %(indexes)s of %(topic)s"
    for leader, indexes in leaders.items():
        if leader == NO_LEADER:
            tell("leader_lost", f"{these} have no leader", indexes=indexes)
        else:
            sentence = f"{these} are led by broker %(leader)d"
            tell("leader_changed", sentence, indexes=indexes, leader=leader)
    for isr, indexes in isrs.items():
        tell("isr_changed", f"{these} are in sync on %(isr)s", indexes=indexes, isr=list(isr))


def _of_settings(old: Image, new: Image) -> None:
    """Without the values, which may be secrets."""
    for kind, name in new.configs.changed_since(old.configs):
        was, now = (image.configs.get((kind, name), {}) for image in (old, new))
        keys = sorted(key for key in {*was, *now} if was.get(key) != now.get(key))
        went_with_topic = kind is ConfigKind.TOPIC and name not in new.topics
        if keys and not went_with_topic:
            sentence = "Changed the settings %(keys)s of %(kind)s %(name)r"
            _tell("settings_changed", sentence, kind=kind.name.lower(), name=name, keys=keys)
