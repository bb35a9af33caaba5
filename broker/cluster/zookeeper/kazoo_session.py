"""A real ZooKeeper session. kazoo runs it on threads, which only pass messages to the loop."""

import logging
import ssl
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import trio
from kazoo import exceptions
from kazoo.client import KazooClient, KazooState
from kazoo.handlers.threading import SequentialThreadingHandler
from kazoo.retry import KazooRetry
from kazoo.security import OPEN_ACL_UNSAFE, READ_ACL_UNSAFE, make_acl, make_digest_acl

from ...config import Settings
from ...config.keys.security import LinkKeys, under
from ...security.jaas import zookeeper_login
from ..store import ClusterError, Unavailable
from .kafka_layout import CONSUMERS
from .session import Create, Delete, Operation, Put, Znode, ZooKeeperSession

# kazoo wakes its thread through a socket that blocks when a few hundred calls are waiting.
_CALLS_AT_ONCE = 32
_REFUSALS = (
    exceptions.NodeExistsError,
    exceptions.NoNodeError,
    exceptions.BadVersionError,
    exceptions.NotEmptyError,
)
_DENIALS = (exceptions.NoAuthError, exceptions.AuthFailedError, exceptions.InvalidACLError)
# The event loop counts as wedged after this many session timeouts without a sign of life.
_WEDGED_TIMEOUTS = 3

# kazoo logs every attempt to reconnect, and at debug level its credentials.
_kazoo_logger = logging.getLogger(__name__)
_kazoo_logger.setLevel(logging.ERROR)


class _Handler(SequentialThreadingHandler):  # type: ignore[misc]
    """Makes kazoo's connections.

    kazoo would give one address that drops packets all the time that there is for them all. Its
    own TLS would trust the system's authorities beside those of the trust store.
    """

    def __init__(self, connect_seconds: float, tls: ssl.SSLContext | None) -> None:
        super().__init__()
        self._connect_seconds = connect_seconds
        self._tls = tls
        self._last_failure = ""

    def create_connection(self, *arguments: Any, **options: Any) -> Any:
        plain = super().create_connection(
            *arguments, **options | {"timeout": self._connect_seconds}
        )
        if self._tls is None:
            return plain
        try:
            return self._tls.wrap_socket(plain, server_hostname=options["hostname"])
        except ssl.SSLError as error:
            if str(error) != self._last_failure:  # kazoo tries again twice a second.
                _kazoo_logger.error("TLS to ZooKeeper fails: %s", error)
            self._last_failure = str(error)
            raise

    def select(self, readers: list[Any], *others: Any) -> Any:
        # A reply that is already decrypted does not make the socket readable.
        if self._tls and (
            ready := [s for s in readers if isinstance(s, ssl.SSLSocket) and s.pending()]
        ):
            return ready, [], []
        return super().select(readers, *others)


def _tls_context(settings: Settings) -> ssl.SSLContext | None:
    if not settings.zookeeper_ssl_client_enable:
        return None
    from ...security.tls import client_context

    return client_context(LinkKeys([under("zookeeper.", settings.given)]))


class KazooSession(ZooKeeperSession):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.address = settings.zookeeper_connect or ""
        self.timeout = settings.zookeeper_session_timeout_ms / 1000
        hosts, _, chroot = self.address.partition("/")
        self._root_names = [name for name in chroot.split("/") if name]
        self._root = "".join(f"/{name}" for name in self._root_names)
        credentials = settings.zookeeper_digest_credentials
        wants_acl = settings.zookeeper_set_acl and "zookeeper.set.acl" in settings.static
        login = zookeeper_login(settings)
        if (credentials or (wants_acl and not login)) and ":" not in (credentials or ""):
            raise ClusterError("zookeeper.digest.credentials must be set to USER:PASSWORD.")
        acl = None
        if credentials and settings.zookeeper_set_acl:
            acl = [make_digest_acl(*credentials.split(":", 1), all=True)]
        elif login and wants_acl:
            acl = [make_acl("sasl", login[0], all=True)]
        # Metadata may hold secrets. What Kafka's tools read stays readable.
        self._private_acl, self._public_acl = acl, acl and acl + READ_ACL_UNSAFE
        patience = min(self.timeout, settings.zookeeper_connection_timeout_ms / 1000)
        # One name often stands for three servers. A share is left over for the work that follows.
        shares = max(hosts.count(",") + 1, 3) + 1
        try:
            if not chroot.isprintable() or {".", ".."} & set(self._root_names):
                raise ValueError("ZooKeeper does not allow that path")
            self._client = KazooClient(
                hosts.replace(" ", ""),
                self.timeout,
                handler=_Handler(patience / shares, _tls_context(settings)),
                auth_data=[("digest", credentials)] if credentials else None,
                sasl_options=login
                and {"mechanism": "DIGEST-MD5", "username": login[0], "password": login[1]},
                connection_retry=KazooRetry(max_tries=-1, delay=0.05, max_delay=0.5),
                logger=_kazoo_logger,
            )
            for host, _ in self._client.hosts:
                host.encode("idna")  # as the resolver will, on kazoo's thread
        except ValueError as error:
            raise ClusterError(
                f"zookeeper.connect={self.address!r} is not valid: {error}"
            ) from None
        self._token = trio.lowlevel.current_trio_token()
        self._closed = threading.Event()
        connection = self._client._connection
        connection._connect = partial(self._connect, connection._connect)
        self._client.add_listener(self._on_state)
        self._client.start_async()
        threading.Thread(target=self._supervise, name="klamm-zookeeper", daemon=True).start()

    async def make_root(self) -> None:
        if self._root and await self.get("") is None:
            path = ""
            for name in self._root_names:
                path += f"/{name}"
                if await self._call(self._client.exists_async, path) is None:
                    acl = self._public_acl if path == self._root else None
                    await self._call(partial(self._client.create_async, acl=acl), path)

    async def read(self, paths: Sequence[str], *, watch: bool = False) -> list[Znode | None]:
        get = partial(self._client.get_async, watch=self._on_watch if watch else None)
        found: list[Znode | None] = []
        for start in range(0, len(paths), _CALLS_AT_ONCE):
            calls = [
                self._begin(get, self._root + p) for p in paths[start : start + _CALLS_AT_ONCE]
            ]
            for call in calls:
                reply = await self._finish(*call)
                found.append(
                    reply and Znode(reply[0] or b"", reply[1].version, reply[1].ephemeralOwner)
                )
        return found

    async def children(self, path: str, *, watch: bool = False) -> list[str]:
        get = partial(self._client.get_children_async, watch=self._on_watch if watch else None)
        return sorted(await self._call(get, self._root + path) or ())

    async def commit(self, *operations: Operation) -> bool:
        transaction = self._client.transaction()
        for operation in operations:
            path = self._root + operation.path
            match operation:
                case Create(_, data, ephemeral):
                    private = operation.path.startswith("/klamm/")
                    acl = self._private_acl if private else self._public_acl
                    if operation.path.startswith(CONSUMERS):
                        acl = OPEN_ACL_UNSAFE  # As in Kafka: consumers write there themselves.
                    transaction.create(path, data, acl, ephemeral)
                case Put(_, data, version):
                    transaction.set_data(path, data, version)
                case Delete(_, version):
                    transaction.delete(path, version)
        results = await self._call(transaction.commit_async)
        # kazoo returns a transaction's errors instead of raising them.
        for result in results:
            if isinstance(result, _REFUSALS):
                return False
            if isinstance(result, Exception) and not isinstance(result, exceptions.RolledBackError):
                raise self._translate(result)
        return True

    async def sync(self) -> None:
        await self._call(self._client.sync_async, self._root or "/")

    def close(self) -> None:
        self.connection = None
        self._closed.set()

    async def _call(self, call: Callable[..., Any], *arguments: str) -> Any:
        return await self._finish(*self._begin(call, *arguments))

    def _begin(self, call: Callable[..., Any], *arguments: str) -> tuple[Any, trio.Event]:
        if self.connection is None:
            raise Unavailable
        done = trio.Event()
        result = call(*arguments)
        result.rawlink(lambda _: self._post(done.set))
        return result, done

    async def _finish(self, result: Any, done: trio.Event) -> Any:
        """The call's value, or None if it was refused."""
        # A call that slips in just as the connection breaks is queued for as long as that lasts.
        with trio.move_on_after(self.timeout):
            await done.wait()
        if not result.ready():
            raise Unavailable
        try:
            return result.get_nowait()
        except _REFUSALS:
            return None
        except exceptions.KazooException as error:
            raise self._translate(error) from error

    def _translate(self, error: Exception) -> Exception:
        if isinstance(error, _DENIALS):
            return ClusterError(
                f"ZooKeeper at {self.address} denies access; check the user and password for it."
            )
        return Unavailable(repr(error))

    # What follows runs on other threads.

    def _post(self, callback: Callable[..., object], *arguments: object) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(callback, *arguments)

    def _connect(self, connect: Callable[..., tuple[float, float]], *address: object) -> object:
        """A server grants a timeout of 2 to 20 of its ticks. kazoo tells only 2/3 of it."""
        try:
            read_timeout_ms, _ = timeouts = connect(*address)
        except (exceptions.AuthFailedError, exceptions.SASLException):
            # kazoo gives up in silence, and the supervisor tries again.
            _kazoo_logger.error("%s", self._translate(exceptions.AuthFailedError()))
            raise
        self.timeout = round(read_timeout_ms * 3 / 2) / 1000
        return timeouts

    def _on_state(self, state: str) -> None:
        if state == KazooState.CONNECTED and not self._closed.is_set():
            self._post(self._connected, self._client.client_id[0])
        else:
            self._post(self._disconnected)

    def _on_watch(self, event: Any) -> None:
        if event.path is not None:
            self._post(self._tell, event.path.removeprefix(self._root))

    def _supervise(self) -> None:
        """kazoo pings whether or not the broker works, so end the session of one that hangs."""
        was_connected = True
        while not self._closed.wait(self.timeout / 2):
            if not (was_connected or self._client.connected):
                # A ZooKeeper that was wiped or restored hangs up on a client that has seen later
                # transactions, and gives no reason. The store finds that out for itself.
                self._client.last_zxid = 0
            was_connected = self._client.connected
            alive = threading.Event()
            self._post(alive.set)
            if not alive.wait(self.timeout * _WEDGED_TIMEOUTS):
                self._client.stop()
                while not (alive.wait(self.timeout) or self._closed.is_set()):
                    pass
                self._client.start_async()
            elif self._client._connection.connection_stopped.is_set():
                # An error that kazoo does not expect, even from the resolver, ends its thread.
                self._client.start_async()
        self._client.stop()
        self._client.close()
