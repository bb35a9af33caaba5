"""A ZooKeeper in memory, on Trio's clock, for running the real store under faults.

zookeeper = SimulatedZooKeeper(seed)
session = zookeeper.session("broker-1", settings)
store = await ZooKeeperStore.open(session, settings)
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from random import Random
from typing import TypeVar

import trio
from klamm.broker.cluster.store import Unavailable
from klamm.broker.cluster.zookeeper.session import (
    ANY_VERSION,
    Create,
    Operation,
    Put,
    Znode,
    ZooKeeperSession,
)
from klamm.broker.config import Settings

T = TypeVar("T")


class SimulatedZooKeeper:
    def __init__(self, seed: int = 0) -> None:
        self.random = Random(seed)
        #: The least and the most seconds that a message takes.
        self.latency = (0.0002, 0.002)
        #: How often a write's connection breaks, before or after the write is applied.
        self.loss_chance = 0.0
        self.znodes: dict[str, Znode] = {"": Znode(b"")}
        self.sessions: list[SimulatedSession] = []
        self.session_ids = count(1)
        self._children: dict[str, dict[str, None]] = {}
        self._cut_off: set[str] = set()
        #: The machines whose packets vanish, so that their connections look open for a while.
        self.silenced: set[str] = set()
        #: The longest session timeout that it grants, in seconds.
        self.longest_session = math.inf
        self._up = True

    def session(self, name: str, settings: Settings) -> "SimulatedSession":
        """A client on the machine `name`. Closing it is a crash: its session has to expire."""
        self.sessions.append(SimulatedSession(self, name, settings))
        return self.sessions[-1]

    def cut_off(self, name: str) -> None:
        self._cut_off.add(name)
        self._review()

    def silence(self, name: str) -> None:
        self.silenced.add(name)
        self.cut_off(name)

    def freeze(self) -> None:
        """It stops, and closes no connection."""
        self.silenced.update(session.name for session in self.sessions)
        self.stop()

    def reconnect(self, name: str) -> None:
        self.silenced.discard(name)
        self._cut_off.discard(name)
        self._review()

    def expire(self, name: str) -> None:
        for session in list(self.sessions):
            if session.name == name:
                session.expire()

    def stop(self) -> None:
        """Lose the quorum. No session expires meanwhile."""
        self._up = False
        self._review()

    def start(self) -> None:
        self._up = True
        self._review()

    def heal(self) -> None:
        self._cut_off.clear()
        self.silenced.clear()
        self.loss_chance = 0.0
        self.start()

    def restore(self, znodes: Mapping[str, Znode]) -> None:
        """Put an earlier copy of `znodes` in place, or with none wipe it. All sessions end."""
        for session in list(self.sessions):
            session.expire()
        self.znodes, self._children = {"": Znode(b"")}, {}
        for path, znode in znodes.items():
            if path and not znode.owner:
                self._set(path, znode)

    def reaches(self, name: str) -> bool:
        return self._up and name not in self._cut_off

    def delay(self) -> float:
        return self.random.uniform(*self.latency)

    def children(self, path: str) -> list[str]:
        return sorted(self._children.get(path, ()))

    def commit(self, operations: Sequence[Operation], session_id: int) -> bool:
        undo: list[tuple[str, Znode | None]] = []
        touched: list[tuple[str, bool]] = []  # a path, and whether it is its children that changed
        for operation in operations:
            path = operation.path
            old = self.znodes.get(path)
            if not self._allows(operation, old):
                for path, old in reversed(undo):
                    self._set(path, old)
                return False
            undo.append((path, old))
            touched.append((path, False))
            if isinstance(operation, Put):
                assert old is not None
                self._set(path, Znode(operation.data, old.version + 1, old.owner))
                continue
            touched.append((path.rpartition("/")[0], True))
            if isinstance(operation, Create):
                self._set(path, Znode(operation.data, 0, session_id * operation.ephemeral))
            else:
                self._set(path, None)
        self._fire(touched)
        return True

    def end_session(self, session_id: int) -> None:
        for path in [path for path, znode in self.znodes.items() if znode.owner == session_id]:
            self._set(path, None)
            self._fire([(path, False), (path.rpartition("/")[0], True)])

    def _allows(self, operation: Operation, old: Znode | None) -> bool:
        if isinstance(operation, Create):
            return old is None and operation.path.rpartition("/")[0] in self.znodes
        if old is None or operation.version not in (ANY_VERSION, old.version):
            return False
        return isinstance(operation, Put) or not self._children.get(operation.path)

    def _set(self, path: str, znode: Znode | None) -> None:
        parent, _, name = path.rpartition("/")
        if znode is None:
            del self.znodes[path], self._children[parent][name]
        else:
            self.znodes[path] = znode
            self._children.setdefault(parent, {})[name] = None

    def _fire(self, watches: Sequence[tuple[str, bool]]) -> None:
        for session in self.sessions:
            for watch in watches:
                session.fire(watch)

    def _review(self) -> None:
        for session in list(self.sessions):
            session.review(expiring=self._up)


class SimulatedSession(ZooKeeperSession):
    def __init__(self, zookeeper: SimulatedZooKeeper, name: str, settings: Settings) -> None:
        super().__init__()
        self.name = name
        self.address = "simulated"
        self.timeout = min(settings.zookeeper_session_timeout_ms / 1000, zookeeper.longest_session)
        self._zookeeper = zookeeper
        self._server_id = 0  # the session as the server knows it; 0 once expired
        self._watches: set[tuple[str, bool]] = set()
        self._expiry: object | None = None
        self._closed = False
        self._is_silent = False
        _later(zookeeper.delay(), self._connect)

    async def make_root(self) -> None:
        await self.sync()

    async def read(self, paths: Sequence[str], *, watch: bool = False) -> list[Znode | None]:
        def read() -> list[Znode | None]:
            znodes = self._zookeeper.znodes
            self._watches.update((path, False) for path in paths if watch and path in znodes)
            return [znodes.get(path) for path in paths]

        return await self._call(read)

    async def children(self, path: str, *, watch: bool = False) -> list[str]:
        def children() -> list[str]:
            if watch:
                self._watches.add((path, True))
            return self._zookeeper.children(path)

        return await self._call(children)

    async def commit(self, *operations: Operation) -> bool:
        zookeeper = self._zookeeper

        def commit() -> bool:
            lost = zookeeper.random.random() < zookeeper.loss_chance
            arrives = not lost or zookeeper.random.random() < 0.5
            committed = arrives and zookeeper.commit(operations, self.id)
            if lost:
                self._break()
            return committed

        return await self._call(commit)

    async def sync(self) -> None:
        await self._call(lambda: None)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._zookeeper.sessions.remove(self)
            self.connection = None
            _later(self.timeout, self.expire)

    def expire(self) -> None:
        expired, self._server_id = self._server_id, 0
        if not self._is_silent:
            self._break()
        if expired:
            self._zookeeper.end_session(expired)

    def fire(self, watch: tuple[str, bool]) -> None:
        if watch in self._watches and not self._is_silent:
            self._watches.remove(watch)
            _later(self._zookeeper.delay(), lambda: self._tell(watch[0]))

    def review(self, *, expiring: bool) -> None:
        """The network or the quorum has changed."""
        if self._zookeeper.reaches(self.name):
            if self._is_silent:
                self._break()
            self._expiry = None
            _later(self._zookeeper.delay(), self._connect)
            return
        if self.name not in self._zookeeper.silenced:
            self._break()
        elif self.connection is not None and not self._is_silent:
            self._is_silent, silent = True, self.connection
            # kazoo gives up 2/3 of the timeout after its last request, which may be yet to come.
            _later(self.timeout * 5 / 6, lambda: self.connection == silent and self._break())
        if not expiring:
            self._expiry = None
        elif self._expiry is None:
            expiry = self._expiry = object()
            _later(self.timeout, lambda: self.expire() if self._expiry is expiry else None)

    async def _call(self, serve: Callable[[], T]) -> T:
        connection = self.connection
        await self._travel(connection)
        reply = serve()
        await self._travel(connection)
        return reply

    async def _travel(self, connection: int | None) -> None:
        await trio.sleep(self._zookeeper.delay())
        while self._is_silent and connection == self.connection:
            await trio.sleep(self.timeout / 20)
        if connection is None or connection != self.connection:
            raise Unavailable

    def _break(self) -> None:
        self._is_silent = False
        if self.connection is not None:
            self._watches.clear()
            self._disconnected()
            _later(10 * self._zookeeper.delay(), self._connect)

    def _connect(self) -> None:
        if self.connection is None and not self._closed and self._zookeeper.reaches(self.name):
            self._server_id = self._server_id or next(self._zookeeper.session_ids)
            self._connected(self._server_id)


def _later(seconds: float, callback: Callable[[], object]) -> None:
    async def wait() -> None:
        await trio.sleep(seconds)
        callback()

    trio.lowlevel.spawn_system_task(wait)
