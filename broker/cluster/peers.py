"""Connections from this broker to the others."""

from typing import TYPE_CHECKING

import trio

from ...protocol.api import Api, Req, Resp
from ..config import ConfigError, Settings
from ..host import Host
from .cluster import Cluster
from .connection import BrokerConnection

if TYPE_CHECKING:
    from ..security.credentials import Credentials

IDLE_CONNECTIONS_PER_PEER = 4


def own_credentials(settings: Settings) -> "Credentials | None":
    """What this broker shows its peers. Raises ConfigError; a lone broker needs none."""
    if settings.inter_broker_protocol == "PLAINTEXT":
        return None
    from ..security.credentials import Credentials

    return Credentials.of_broker(settings)


class Peers:
    """Reaches brokers by id. One that is unknown, unreachable or too slow raises OSError.

    A broker has only one, so that new certificates reach all of its connections.
    """

    def __init__(self, settings: Settings, host: Host, cluster: Cluster) -> None:
        self._settings = settings
        self._host = host
        self._cluster = cluster
        self._idle: dict[int, list[BrokerConnection]] = {}
        self._credentials: Credentials | None = None
        self._link_settings = settings

    def log_in_with(self, settings: Settings) -> None:
        """New connections use the stores that these name, read anew."""
        self._link_settings, self._credentials = settings, None

    async def connect(self, node_id: int) -> BrokerConnection:
        """A connection of the caller's own. All traffic between brokers starts here."""
        listener = self._settings.inter_broker_listener
        broker = self._cluster.image.brokers.get(node_id)
        endpoint = broker.endpoints.get(listener) if broker else None
        if endpoint is None:
            raise ConnectionError(f"Broker {node_id} has registered no {listener} listener.")
        try:
            self._credentials = self._credentials or own_credentials(self._link_settings)
        except ConfigError as error:
            raise PermissionError(str(error)) from None
        with trio.move_on_after(self._settings.socket_connection_setup_timeout_ms / 1000):
            return await BrokerConnection.connect(
                self._host.network,
                endpoint.host or "localhost",
                endpoint.port,
                f"broker-{self._cluster.node_id}",
                self._credentials,
            )
        raise TimeoutError(f"Broker {node_id} does not answer at {endpoint.host}:{endpoint.port}.")

    async def request(
        self,
        node_id: int,
        api: Api[Req, Resp],
        request: Req,
        version: int | None = None,
    ) -> Resp:
        """Uses a connection that nobody else is using, so no request waits behind another."""
        client = self._take_idle(node_id) or await self.connect(node_id)
        try:
            with trio.move_on_after(self._settings.request_timeout_ms / 1000):
                return await client.request(api, request, version)
            raise TimeoutError(f"Broker {node_id} did not answer {api.name} in time.")
        finally:
            idle = self._idle.setdefault(node_id, [])
            if client.closed or len(idle) >= IDLE_CONNECTIONS_PER_PEER:
                client.close()
            else:
                idle.append(client)

    def _take_idle(self, node_id: int) -> BrokerConnection | None:
        idle = self._idle.get(node_id)
        while idle:
            client = idle.pop()
            if client.still_open():
                return client
        return None

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()
