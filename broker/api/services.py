"""The parts of a broker that handlers use."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar

import msgspec

from ...protocol.acl import Operation, ResourceType
from ...storage.data_dir import DataDirectory
from ..cluster.cluster import Cluster
from ..cluster.peers import Peers
from ..config import Listener, Settings
from ..config.changes import Edit
from ..coordinators.groups.coordinator import GroupCoordinator
from ..host import Host
from ..replication.replicas import Replicas
from ..security.quotas import Quotas
from .fetch.sessions import FetchSessions

if TYPE_CHECKING:
    from ..coordinators.schemas.service import SchemaService
    from ..coordinators.shares.service import ShareService
    from ..coordinators.transactions.coordinator import TransactionCoordinator

T = TypeVar("T")

#: Gives a part of the broker, which the first call imports and starts.
Lazy: TypeAlias = Callable[[], T]


class Authorizer(Protocol):
    def allows(
        self, principal: str, host: str, operation: Operation, kind: ResourceType, name: str | None
    ) -> bool:
        """With no name: on any resource of that kind."""


class LiveListeners(Protocol):
    """Puts this broker's dynamic settings of listeners into effect."""

    def has_jaas_user(self, user: str, mechanism: str) -> bool:
        """Whether a listener's own settings name that SCRAM user."""

    def sealed(self, edits: Sequence[Edit]) -> list[Edit]:
        """The edits with their secrets encrypted, as they are stored."""

    async def check(self, per_broker: Mapping[str, str]) -> None:
        """Raises INVALID_REQUEST unless the listeners could follow these."""

    async def resume(self) -> list[Listener]:
        """At a start: the listeners, with the stored changes in force. Raises ConfigError."""

    async def follow(self) -> None:
        """Follow what is stored, and read the stores again. Raises INVALID_CONFIG."""


class Services(msgspec.Struct, kw_only=True):
    settings: Settings
    host: Host
    directory: DataDirectory
    cluster: Cluster
    peers: Peers
    replicas: Replicas
    groups: GroupCoordinator
    transactions: Lazy["TransactionCoordinator"]
    shares: Lazy["ShareService"]
    schemas: Lazy["SchemaService"]
    fetch_sessions: FetchSessions
    quotas: Quotas
    listeners: Lazy[LiveListeners]
    #: Without one, every client may do everything.
    authorizer: Authorizer | None = None
    #: By topic id and index, where a test's reset has emptied a log that running consumers read.
    #: One that was behind goes on from there, whatever its auto.offset.reset says.
    emptied_at: Mapping[tuple[bytes, int], int] = {}
