"""The cluster's metadata at one index of the log.

An image is never changed. Topics and partitions that an entry leaves alone keep their identity in
the next image. Whatever can grow large is a `Table`, so that making the next image, and finding
what changed in it, cost the same in a cluster of any size.
"""

from collections.abc import Iterator, Mapping
from enum import IntEnum

from ...protocol.errors import ErrorCode, KafkaError
from .security import Acl, QuotaEntity, ScramCredential
from .stored import Stored
from .table import Table, TableSet

NO_LEADER = -1
MIN_ISR = "min.insync.replicas"
TRANSACTIONS_TOPIC = "__transaction_state"
INTERNAL_TOPICS = ("__consumer_offsets", TRANSACTIONS_TOPIC, "__share_group_state")
#: An ordinary topic, until the built-in schema registry takes it over.
SCHEMAS_TOPIC = "_schemas"

_NO_CONFIGS: Mapping[str, str] = {}


class ConfigKind(IntEnum):
    """What a dynamic setting belongs to, under Kafka's resource type numbers."""

    TOPIC = 2
    BROKER = 4  # named by its id, or by "" for the default of all brokers
    GROUP = 32


class Endpoint(Stored, frozen=True, array_like=True):
    host: str  # "" stands for the address that the client connected to
    port: int


class Broker(Stored, frozen=True):
    id: int
    epoch: int  # the index of the entry that registered it (KIP-380)
    endpoints: Mapping[str, Endpoint]  # by listener name
    rack: str | None = None
    fenced: bool = False
    stopping: bool = False  # it fenced itself in order to shut down
    directory_id: bytes = b""
    min_isr: int = 1  # from its settings file, which other brokers cannot see
    run_id: int = 0  # tells one process from the next under the same id
    folds_case: bool = False  # its disk takes "a" and "A" for one name
    unreachable_from: tuple[int, ...] = ()  # peers that cannot connect to its endpoint
    later_stamp: int | None = None

    @property
    def stamp(self) -> int:
        """The latest that it has put in its data directory. A run's first is its id."""
        return self.run_id if self.later_stamp is None else self.later_stamp


class Partition(Stored, frozen=True, array_like=True, gc=False):
    replicas: tuple[int, ...]  # the preferred leader first
    isr: tuple[int, ...]
    leader: int
    leader_epoch: int = 0
    partition_epoch: int = 0
    eligible: tuple[int, ...] = ()  # outside the ISR, yet holding all that is committed (KIP-966)
    adding: tuple[int, ...] = ()
    removing: tuple[int, ...] = ()
    last_leader: int = NO_LEADER  # set while there is no leader
    emptied: tuple[int, ...] = ()  # lost data, in this order, and have not caught up since

    @property
    def is_moving(self) -> bool:
        return bool(self.adding or self.removing)

    @property
    def target(self) -> tuple[int, ...]:
        """The replicas that remain once a reassignment is over."""
        return tuple(node for node in self.replicas if node not in self.removing)


class Topic(Stored, frozen=True, array_like=True):
    name: str
    id: bytes
    partitions: tuple[Partition, ...]

    @property
    def internal(self) -> bool:
        return self.name in INTERNAL_TOPICS


def folded(name: str) -> str:
    """What the names that may collide have in common. See `Image.topic_names_by_folded`."""
    return name.lower().replace(".", "_")


class Image(Stored, frozen=True, omit_defaults=True):
    cluster_id: str = ""
    index: int = 0  # of the last entry applied; the first entry has index 1
    brokers: Mapping[int, Broker] = {}
    topics: Table[str, Topic] = Table()
    topics_by_id: Table[bytes, Topic] = Table()
    # Metric names cannot tell "." from "_", and some disks cannot tell "a" from "A".
    topic_names_by_folded: Table[str, tuple[str, ...]] = Table()
    # Recently deleted ids, oldest first, with the index that deleted each. Data is removed only on
    # this evidence, never because a topic is merely unknown.
    deleted_topics: Table[bytes, int] = Table()
    configs: Table[tuple[ConfigKind, str], Mapping[str, str]] = Table()
    next_producer_id: int = 0
    partition_count: int = 0
    acls: TableSet[Acl] = TableSet()
    scram_credentials: Table[tuple[str, str], ScramCredential] = Table()  # by user and mechanism
    quotas: Table[QuotaEntity, Mapping[str, float]] = Table()
    features: Mapping[str, int] = {}  # only the levels that have been changed
    format: int = 1  # which records may be written, and which rules apply: see formats.py
    schemas_topic_id: bytes | None = None  # of the `_schemas` that the registry took over

    @property
    def has_registry(self) -> bool:
        """Deleting `_schemas` ends the registry's hold on the name."""
        return self.schemas_topic_id is not None and self.schemas_topic_id in self.topics_by_id

    def is_kept_by_brokers(self, topic: str) -> bool:
        """Whether a coordinator keeps its state there, so that no client may write to it."""
        return topic in INTERNAL_TOPICS or (topic == SCHEMAS_TOPIC and self.has_registry)

    def topic_configs(self, name: str) -> Mapping[str, str]:
        return self.configs.get((ConfigKind.TOPIC, name), _NO_CONFIGS)

    def broker_configs(self, node_id: int | None) -> Mapping[str, str]:
        """One broker's dynamic settings, or with None the default of all brokers."""
        name = "" if node_id is None else str(node_id)
        return self.configs.get((ConfigKind.BROKER, name), _NO_CONFIGS)

    def group_configs(self, group: str) -> Mapping[str, str]:
        return self.configs.get((ConfigKind.GROUP, group), _NO_CONFIGS)

    def is_live(self, node_id: int) -> bool:
        broker = self.brokers.get(node_id)
        return broker is not None and not broker.fenced

    def live_brokers(self) -> list[Broker]:
        return [broker for _, broker in sorted(self.brokers.items()) if not broker.fenced]

    def topic(self, name: str) -> Topic:
        if name not in self.topics:
            raise KafkaError(
                ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
                "This server does not host this topic-partition.",
            )
        return self.topics[name]

    def topics_changed_since(self, old: "Image") -> Iterator[Topic]:
        """New ones too."""
        return filter(None, map(self.topics.get, self.topics.changed_since(old.topics)))

    def topics_deleted_since(self, old: "Image") -> Iterator[Topic]:
        """As they were in `old`. Another topic may have the name by now."""
        for topic_id in self.topics_by_id.changed_since(old.topics_by_id):
            if topic_id not in self.topics_by_id:
                yield old.topics_by_id[topic_id]

    def topics_configured_since(self, old: "Image") -> Iterator[Topic]:
        for kind, name in self.configs.changed_since(old.configs):
            if kind == ConfigKind.TOPIC and name in self.topics:
                yield self.topics[name]

    def partitions(self) -> Iterator[tuple[Topic, int, Partition]]:
        for topic in self.topics.values():
            for index, partition in enumerate(topic.partitions):
                yield topic, index, partition

    def min_isr(self, topic: str, leader: int) -> int:
        """The min.insync.replicas that `leader` applies to `topic`."""
        for configs in (
            self.topic_configs(topic),
            self.broker_configs(leader),
            self.broker_configs(None),
        ):
            if MIN_ISR in configs:
                return int(configs[MIN_ISR].strip())  # int() alone takes less than was accepted
        # A broker that was unregistered while out of contact still asks, though it leads nothing.
        return self.brokers[leader].min_isr if leader in self.brokers else 1
