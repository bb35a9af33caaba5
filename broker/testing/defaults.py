"""The settings of a LocalCluster: a test's own, over defaults that suit tests."""

from ..config import ConfigError, Settings
from ..launch import with_ports

_MOST_REPLICAS = 3
_FOR_TESTS = {
    # A leader stays where the test put it.
    "auto.leader.rebalance.enable": "false",
    # A broker that is cut off stops leading after this long.
    "zookeeper.session.timeout.ms": "500",
}
_UNLIKE_KAFKA = {
    # A member hears of a rebalance with its next heartbeat.
    "group.consumer.heartbeat.interval.ms": "100",
    "group.share.heartbeat.interval.ms": "100",
    # A client whose clock is frozen may stamp its records with any year.
    "log.message.timestamp.after.max.ms": str(2**63 - 1),
    "offsets.topic.num.partitions": "3",
    "share.coordinator.state.topic.num.partitions": "3",
    "transaction.state.log.num.partitions": "3",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "100",
}
_OWN_ARGUMENTS = {
    "log.dir": "give data_dir",
    "log.dirs": "give data_dir",
    "zookeeper.connect": "it is a cluster of its own",
}


def parse_settings(brokers: int, topics: list[str], given: dict[str, str], port: int) -> Settings:
    for name in given.keys() & _OWN_ARGUMENTS:
        raise ConfigError(f"LocalCluster does not take {name}: {_OWN_ARGUMENTS[name]}.")
    entries = [given.get("create.topics", ""), *topics]
    replicas = {"default.replication.factor": str(min(brokers, _MOST_REPLICAS))}
    first_topics = {"create.topics": ",".join(filter(None, entries))}
    quick = {} if given.get("like.kafka") else _UNLIKE_KAFKA
    settings = Settings.parse(_FOR_TESTS | quick | replicas | given | first_topics)
    if "listeners" in given and not port:
        return settings
    return with_ports(settings, {settings.client_listeners[0].name: port})
