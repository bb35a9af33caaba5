"""The little of ZooKeeper that the store needs, so that a simulated one can stand in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from msgspec import Struct

ANY_VERSION = -1


class Znode(Struct, frozen=True):
    data: bytes
    version: int = 0
    owner: int = 0  # the session of an ephemeral znode


class Create(Struct, frozen=True):
    path: str
    data: bytes = b""
    ephemeral: bool = False


class Put(Struct, frozen=True):
    path: str
    data: bytes
    version: int = ANY_VERSION


class Delete(Struct, frozen=True):
    path: str
    version: int = ANY_VERSION


Operation = Create | Put | Delete


class ZooKeeperSession(ABC):
    """A client that keeps reconnecting, on a new session if the last has expired.

    Calls raise `Unavailable` at once while it is disconnected, and when the connection breaks; a
    write may then have been applied. A watch fires once, and every disconnection drops them all.
    """

    address: str
    id = 0
    connection: int | None = None  # a new number for each connection; None between them
    timeout: float  # in seconds; once connected, what the server granted

    def __init__(self) -> None:
        #: Called on the event loop with the path of a watch, or None if `connection` changed.
        self.listeners: list[Callable[[str | None], None]] = []
        self._connections = 0

    @abstractmethod
    async def make_root(self) -> None:
        """Create the chroot, if there is one and it is missing."""

    @abstractmethod
    async def read(self, paths: Sequence[str], *, watch: bool = False) -> list[Znode | None]:
        """A missing znode is None, and gets no watch."""

    @abstractmethod
    async def children(self, path: str, *, watch: bool = False) -> list[str]:
        """Sorted names; none if the znode is missing."""

    @abstractmethod
    async def commit(self, *operations: Operation) -> bool:
        """All or nothing. False if a znode exists, is missing or is at another version."""

    @abstractmethod
    async def sync(self) -> None:
        """Make later reads see all that has been committed so far."""

    @abstractmethod
    def close(self) -> None: ...

    async def get(self, path: str, *, watch: bool = False) -> Znode | None:
        return (await self.read([path], watch=watch))[0]

    def _connected(self, session_id: int) -> None:
        self._connections += 1
        self.id, self.connection = session_id, self._connections
        self._tell(None)

    def _disconnected(self) -> None:
        self.connection = None
        self._tell(None)

    def _tell(self, path: str | None) -> None:
        for listener in list(self.listeners):
            listener(path)
