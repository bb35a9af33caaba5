"""Where the metadata log is kept, and who is present.

Any broker may append, by compare-and-set on the next index, so each decision is checked against
exactly the state that it changes.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import trio
from msgspec import Struct

from ..metadata.records import BrokerRegistered

# ZooKeeper drops the connection on a request of about 1 MiB.
MAX_ENTRY_BYTES = 512 * 1024
# Entries kept behind a snapshot, so that a broker that is a little late need not load it.
TRIM_MARGIN = 50


class ClusterError(Exception):
    """Why this broker cannot be part of the cluster, in one line. It must stop."""


class MetadataLost(ClusterError):
    """The store no longer holds what this broker has read from it."""


class Unavailable(Exception):
    """The store cannot be reached at the moment."""


class OutcomeUnknown(Exception):
    """An entry may or may not have been appended. It cannot be once a later one has."""


class Signal:
    """Take `next()` before looking at the state, and no change is missed."""

    def __init__(self) -> None:
        self._event = trio.Event()

    def next(self) -> trio.Event:
        return self._event

    def fire(self) -> None:
        self._event.set()
        self._event = trio.Event()


class Tail(Struct, frozen=True):
    """The entries after an index, or after `snapshot` if those have been trimmed."""

    entries: Sequence[bytes] = ()
    snapshot: bytes | None = None


class Mark(Struct, frozen=True):
    """Tells an entry from any other that a log with another history has in its place."""

    index: int = 0
    checksum: int | None = None


class Members(Struct, frozen=True):
    ids: tuple[int, ...] = ()
    controller: int | None = None


class Store(ABC):
    """One broker's handle on the log. Calls may raise `Unavailable` or `ClusterError`."""

    location: str  # for messages
    changed: Signal  # fires when the log, the members or `connection` may have changed
    #: The last entry read or appended, if others can replace this store's contents.
    latest = Mark()
    #: Images up to this index may belong to another history than later ones, for all that the
    #: store could tell. 0 stands for what the broker knew in its last run, and -1 for none.
    unconfirmed_index = 0

    async def holds(self, mark: Mark) -> bool | None:
        """Whether the marked entry is in its place, and not another. None if that is unknown."""
        return None

    def confirm_last_run(self) -> None:
        """The log goes on from all that this broker saw before it started."""
        self.unconfirmed_index = self.unconfirmed_index or -1

    @property
    def session_seconds(self) -> float | None:
        """How long a member may be silent before it is dropped. None if silence drops nobody."""
        return None

    async def confirm(self) -> None:
        """Return once the store has heard from this broker, in the present session."""
        await self.members(fresh=True)

    @property
    @abstractmethod
    def connection(self) -> int | None:
        """None while out of contact, and a new number each time that contact is made."""

    @abstractmethod
    async def read(self, after: int, *, fresh: bool = False) -> Tail:
        """With `fresh`, the tail has every entry that was committed before the call."""

    @abstractmethod
    async def append(self, index: int, entry: bytes) -> bool:
        """Commit `entry` at `index`. False if another has that place; or `OutcomeUnknown`."""

    @abstractmethod
    async def save_snapshot(self, index: int, snapshot: bytes) -> None:
        """Let `snapshot` stand in for the entries up to `index`."""

    @abstractmethod
    async def join(self, broker: BrokerRegistered) -> None:
        """Become a member, or make sure of still being one after a new connection."""

    @abstractmethod
    async def members(self, *, fresh: bool = False) -> Members:
        """A member that finds no controller becomes it."""

    @abstractmethod
    async def leave(self) -> None:
        """Stop being a member now."""

    @abstractmethod
    def close(self) -> None:
        """Let go of everything without waiting. Membership lapses by itself."""
