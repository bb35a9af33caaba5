"""What the metadata log holds. Class and field names are part of the stored format."""

from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from .image import ConfigKind, Endpoint, Partition
from .security import Acl, QuotaEntity, ScramCredential
from .stored import Stored

Reply = TypeVar("Reply", covariant=True)


class _Record(Stored, frozen=True, tag=True):
    def needed_format(self) -> int:
        """The format that the log must have before this is written: see `formats.py`."""
        return 1


class _Format2Record(_Record, frozen=True):
    def needed_format(self) -> int:
        return 2


class ClusterCreated(_Record, frozen=True):
    cluster_id: str


class ClusterMovedIn(_Record, frozen=True):
    """Starts a log with the image that another log ended with."""

    snapshot: bytes


class BrokerRegistered(_Record, frozen=True):
    """A broker starts, or returns from being fenced. The entry's index becomes its epoch."""

    id: int
    endpoints: Mapping[str, Endpoint]
    directory_id: bytes
    rack: str | None = None
    min_isr: int = 1
    may_have_lost_data: bool = False
    run_id: int = 0
    folds_case: bool = False
    has_lost_data: bool = False  # its directory is an older copy, or lacks partitions
    has_seen_later_metadata: bool = False  # this log was put back from an older copy

    def needed_format(self) -> int:
        return 2 if self.has_lost_data or self.has_seen_later_metadata else 1


class EndpointsChanged(_Record, frozen=True):
    """A running broker has opened or closed a listener."""

    id: int
    endpoints: Mapping[str, Endpoint]


class DirectoryStamped(_Format2Record, frozen=True):
    """A broker has put a new stamp in its data directory, which no earlier copy of that has."""

    id: int
    stamp: int


class BrokerUnreachable(_Record, frozen=True):
    """How a peer tells a broker that its registered address does not work."""

    id: int
    reporter: int


class BrokersFenced(_Record, frozen=True):
    """Brokers leave every ISR and leadership. Those fenced together stay equally eligible."""

    ids: tuple[int, ...]
    stopping: bool = False


class BrokerUnregistered(_Record, frozen=True):
    id: int


class TopicCreated(_Record, frozen=True):
    name: str
    id: bytes


class PartitionsAdded(_Record, frozen=True):
    topic_id: bytes
    assignments: Sequence[tuple[int, ...]]


class PartitionChanged(_Record, frozen=True):
    topic_id: bytes
    index: int
    partition: Partition


class TopicDeleted(_Record, frozen=True):
    id: bytes


class ConfigsChanged(_Record, frozen=True):
    kind: ConfigKind
    name: str
    changes: Mapping[str, str | None]  # None removes the key


class ProducerIdsReserved(_Record, frozen=True):
    next_id: int


class AclsChanged(_Record, frozen=True):
    added: tuple[Acl, ...] = ()
    removed: tuple[Acl, ...] = ()


class ScramCredentialChanged(_Record, frozen=True):
    user: str
    mechanism: str
    credential: ScramCredential | None  # None removes it


class QuotasChanged(_Record, frozen=True):
    entity: QuotaEntity
    changes: Mapping[str, float | None]  # None removes the key


class FeaturesChanged(_Record, frozen=True):
    levels: Mapping[str, int]


class FormatRaised(_Record, frozen=True):
    """Every broker reads this format. A release that does not stops here."""

    format: int


class SchemasTopicTaken(_Format2Record, frozen=True):
    """From here on, only the built-in schema registry writes to this topic."""

    topic_id: bytes


Record = (
    ClusterCreated
    | ClusterMovedIn
    | BrokerRegistered
    | EndpointsChanged
    | DirectoryStamped
    | BrokerUnreachable
    | BrokersFenced
    | BrokerUnregistered
    | TopicCreated
    | PartitionsAdded
    | PartitionChanged
    | TopicDeleted
    | ConfigsChanged
    | ProducerIdsReserved
    | AclsChanged
    | ScramCredentialChanged
    | QuotasChanged
    | FeaturesChanged
    | FormatRaised
    | SchemasTopicTaken
)


class Decision(Struct, Generic[Reply], frozen=True):
    """What a command makes of an image: the reply holds once the records are committed."""

    reply: Reply
    records: Sequence[Record] = ()
