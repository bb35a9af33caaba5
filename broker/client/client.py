"""Connections to a cluster's brokers, and the retries that every client needs."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import trio

from ...protocol.api import Api, Req, Resp
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from ...protocol.messages.metadata import (
    METADATA,
    MetadataRequest,
    MetadataRequestTopic,
    MetadataResponse,
    MetadataResponseTopic,
)
from ..cluster.connection import BrokerConnection
from ..host.sockets import SocketNetwork
from ..host.transport import Address

if TYPE_CHECKING:
    from ..security.credentials import Credentials

T = TypeVar("T")

#: What a coordinator may be asked for.
OF_GROUP, OF_TRANSACTION = 0, 1

_CONNECT_SECONDS = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5


class CommandError(Exception):
    """Why a command cannot be carried out, and what to do about it. It is not retried."""


class Unreachable(CommandError):
    """Nothing answers at the first address. It may be wrong, or not up yet."""


def check(result: Any) -> None:
    """Raise the error that a response, or a part of one, holds."""
    if result.error_code:
        raise KafkaError(result.error_code, getattr(result, "error_message", None))


class ClusterClient:
    """Connects to brokers as they are needed. A connection that fails raises OSError."""

    def __init__(
        self, bootstrap: Sequence[Address], credentials: "Credentials | None", timeout: float
    ) -> None:
        #: How many seconds a request may take, and how long one that fails is tried again.
        self.timeout = timeout
        self._bootstrap = bootstrap
        self._credentials = credentials
        self._brokers: dict[int, Address] = {}
        self._clients: dict[Address, BrokerConnection] = {}
        self._connecting = trio.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for client in self._clients.values():
            client.close()

    async def request(
        self, node_id: int | None, api: Api[Req, Resp], request: Req, newest: int | None = None
    ) -> Resp:
        """Ask one broker, or with None any, in a version no later than `newest`."""
        client = await (self._any() if node_id is None else self._connect(self.address(node_id)))
        version = client.version_of(api)
        with trio.move_on_after(self.timeout):
            return await client.request(api, request, min(version, newest or version))
        raise TimeoutError(f"The broker did not answer {api.name} within {self.timeout:g} s.")

    async def retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat `attempt` while it fails for a reason that passes, like an election."""
        pause, deadline = _FIRST_PAUSE, trio.current_time() + self.timeout
        while True:
            try:
                return await attempt()
            except (KafkaError, OSError) as error:
                if not _passes(error) or trio.current_time() + pause > deadline:
                    raise
            await trio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def metadata(
        self, topics: Sequence[str] | None = (), *, create: bool = False
    ) -> MetadataResponse:
        """With None, of all topics."""
        request = MetadataRequest(
            topics=None if topics is None else [MetadataRequestTopic(name=name) for name in topics],
            allow_auto_topic_creation=create,
        )
        response = await self.request(None, METADATA, request)
        self._brokers |= {each.node_id: (each.host, each.port) for each in response.brokers}
        return response

    async def topic(self, name: str) -> MetadataResponseTopic:
        """With its partitions in order."""
        (topic,) = (await self.metadata([name])).topics
        if topic.error_code is ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
            from difflib import get_close_matches

            names = [each.name or "" for each in (await self.metadata(None)).topics]
            alike = get_close_matches(name, names, 1)
            advice = f"Did you mean {alike[0]!r}?" if alike else "`klamm topics list` names all."
            raise CommandError(f"There is no topic {name!r}. {advice}")
        check(topic)
        topic.partitions.sort(key=lambda partition: partition.partition_index)
        return topic

    async def partitions(self, topic: str, chosen: Sequence[int] = ()) -> Sequence[int]:
        """The chosen indexes in order, or if there are none, all that the topic has."""
        return sorted(set(chosen)) or range(len((await self.topic(topic)).partitions))

    async def lacks_leader(self, topic: str) -> bool:
        """In any of its partitions. False for a topic that does not exist."""
        (found,) = (await self.metadata([topic])).topics
        return any(each.leader_id < 0 for each in found.partitions)

    async def broker_ids(self) -> list[int]:
        """Of the live brokers, in order."""
        return sorted(broker.node_id for broker in (await self.metadata()).brokers)

    async def ask_controller(self, api: Api[Req, Resp], request: Req) -> Resp:
        controller = (await self.metadata()).controller_id
        return await self.request(controller if controller >= 0 else None, api, request)

    async def coordinator(self, key: str, kind: int = OF_GROUP) -> int:
        request = FindCoordinatorRequest(key=key, key_type=kind)
        found = await self.request(None, FIND_COORDINATOR, request, 3)
        check(found)
        self._brokers[found.node_id] = found.host, found.port
        return found.node_id

    def address(self, node_id: int) -> Address:
        if node_id not in self._brokers:
            raise KafkaError(ErrorCode.LEADER_NOT_AVAILABLE, "A partition has no leader.")
        return self._brokers[node_id]

    async def _any(self) -> BrokerConnection:
        for client in self._clients.values():
            if not client.closed:
                return client
        failures = []
        for address in dict.fromkeys([*self._bootstrap, *self._brokers.values()]):
            try:
                return await self._connect(address)
            except OSError as error:
                failures.append(error)
        raise failures[0]

    async def _connect(self, address: Address) -> BrokerConnection:
        async with self._connecting:
            client = self._clients.get(address)
            if client is None or client.closed:
                client = self._clients[address] = await self._open(*address)
            return client

    async def _open(self, host: str, port: int) -> BrokerConnection:
        cause = "it does not answer"
        refusal: type[CommandError] = Unreachable
        with trio.move_on_after(min(self.timeout, _CONNECT_SECONDS)):
            try:
                return await BrokerConnection.connect(
                    SocketNetwork(), host, port, "klamm", self._credentials
                )
            except ConnectionRefusedError:
                cause = "nothing listens there"
            except OSError as error:
                cause = (error.strerror or str(error)).rstrip(".")
                if isinstance(error, PermissionError):  # A refused login
                    refusal = CommandError
        if (host, port) not in self._bootstrap:
            raise ConnectionError(
                f"Cannot reach {host}:{port}, which a broker gave as its address: {cause}. "
                "If that broker runs, check its advertised.listeners."
            )
        # Only a cluster that has answered before is worth waiting for.
        raise (ConnectionError if self._brokers else refusal)(
            f"Cannot connect to {host}:{port}: {cause}. "
            "Check --bootstrap-server, and for TLS or SASL --command-config."
        )


def _passes(error: Exception) -> bool:
    """Whether a failure is of a kind that goes away by itself."""
    return error.code.retriable if isinstance(error, KafkaError) else isinstance(error, OSError)
