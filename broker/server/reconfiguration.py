"""Changes a running broker's listeners as the admin API asks: new stores, more listeners, fewer.

Open connections keep the certificates that they began with.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import msgspec
import trio

from ...protocol.errors import ErrorCode, KafkaError
from ..api.services import Services
from ..config import ConfigError, Listener, Settings
from ..config.changes import Action, Edit
from ..config.listener_changes import by_name, check_transition, listeners_key, of_listeners
from ..config.providers import refuse_placeholders
from ..host.network import Acceptor
from ..metadata.image import Endpoint, Image
from ..metadata.records import Decision, EndpointsChanged
from ..security.certificates import Certificates
from ..security.listener import Guard
from ..security.sealing import Sealer
from .server import Server

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 1


class _Plan(msgspec.Struct):
    settings: Settings
    added: list[tuple[Listener, Guard | None]] = []
    renewed: dict[str, Certificates] = {}


class Reconfiguration:
    def __init__(
        self,
        broker: Services,
        server: Server,
        bind: Callable[[Listener], Acceptor],
        endpoint: Callable[[Listener], Endpoint],
    ) -> None:
        self._broker = broker
        self._server = server
        self._bind = bind
        self._endpoint = endpoint
        self._sealer = Sealer(broker.directory)
        # What the broker was started with, which no dynamic change reaches.
        self._started = self._in_force = broker.settings.replace({})
        self._followed: Mapping[str, str] = {}
        self._lock = trio.Lock()

    def has_jaas_user(self, user: str, mechanism: str) -> bool:
        return any((user, mechanism) in each.jaas_users for each in self._server.guards.values())

    def sealed(self, edits: Sequence[Edit]) -> list[Edit]:
        for name, _, text in edits:
            refuse_placeholders(name, text or "")
        try:
            return [
                (name, action, self._sealer.seal(text))
                if text and action == Action.SET and _is_secret(name)
                else (name, action, text)
                for name, action, text in edits
            ]
        except ConfigError as error:
            raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from None

    async def check(self, per_broker: Mapping[str, str]) -> None:
        try:
            plan = await self._plan(of_listeners(per_broker))
            self._check_stores(plan)
            for listener, _ in plan.added:
                self._bind(listener).close()
        except ConfigError as error:
            raise KafkaError(ErrorCode.INVALID_REQUEST, str(error)) from None

    async def resume(self) -> list[Listener]:
        """At a start: the listeners, with the stored changes in force. Raises ConfigError."""
        if self._started.ignore_stored_listener_changes:
            self._followed = self._stored()
            _log.warning(
                "ignore.stored.listener.changes is set, so these are not in force: %s",
                ", ".join(map(repr, self._followed)),
            )
        else:
            try:
                await self._follow()
            except ConfigError as error:
                # Starting from the settings file alone could let in clients that a stored change
                # has shut out.
                raise ConfigError(
                    "Klamm will not start without the changes that the admin API made to its"
                    f" listeners: {str(error).rstrip('.')}. Mend that, or start once with"
                    " ignore.stored.listener.changes=true to set them again or delete them."
                ) from None
        return self._in_force.client_listeners

    async def follow(self) -> None:
        try:
            await self._follow()
        except ConfigError as error:
            told = f"The change to the listeners is stored, but is not in force: {error}"
            _log.error("%s", told)
            raise KafkaError(ErrorCode.INVALID_CONFIG, told) from None
        await self._publish_endpoints()

    async def _follow(self) -> None:
        async with self._lock:
            self._followed = self._stored()
            self._carry_out(await self._plan(self._followed))

    def _stored(self) -> dict[str, str]:
        return of_listeners(self._broker.settings.per_broker)

    async def _publish_endpoints(self) -> None:
        with suppress(KafkaError):  # `run` tries again.
            await self._broker.cluster.propose(self._advertise)

    async def run(self) -> None:
        """Catches up with changes whose request timed out, and advertises after a registration."""

        def is_behind() -> bool:
            return self._stored() != self._followed

        while True:
            await self._broker.cluster.wait_for(
                lambda image: is_behind() or self._advertise(image).records
            )
            await trio.sleep(_RETRY_SECONDS)
            with suppress(KafkaError):  # It has been logged.
                await (self.follow() if is_behind() else self._publish_endpoints())

    async def _plan(self, stored: Mapping[str, str]) -> _Plan:
        broker = self._broker
        changes = {
            name: self._sealer.unseal(name, text) if text and _is_secret(name) else text
            for name, text in stored.items()
        }
        plan = _Plan(
            self._started.replace(
                changes | {"inter.broker.listener.name": self._started.inter_broker_listener}
            )
        )
        check_transition(self._started, self._in_force, plan.settings)
        running = by_name(self._in_force)
        for listener in plan.settings.client_listeners:
            if listener.name not in running:
                guard = None
                if listener.security_protocol != "PLAINTEXT":
                    guard = Guard(
                        plan.settings, listener, broker.host.clock, lambda: broker.cluster.image
                    )
                    await guard.read_token_keys()
                plan.added.append((listener, guard))
            elif listener.security_protocol.endswith("SSL"):
                plan.renewed[listener.name] = Certificates(plan.settings, listener)
        return plan

    def _check_stores(self, plan: _Plan) -> None:
        """Skipped at a start, since the stores in the settings file may be many changes old."""
        for name, certificates in plan.renewed.items():
            self._server.guards[name].certificates.check_successor(certificates)

    def _carry_out(self, plan: _Plan) -> None:
        """All or nothing."""
        acceptors = []
        try:
            for listener, _ in plan.added:
                acceptors.append(self._bind(listener))
        except ConfigError:
            for acceptor in acceptors:
                acceptor.close()
            raise
        for name in sorted(by_name(self._in_force).keys() - by_name(plan.settings).keys()):
            self._server.close_listener(name)
        for (listener, guard), acceptor in zip(plan.added, acceptors, strict=True):
            self._server.open_listener(listener.name, acceptor, guard)
        for name, certificates in plan.renewed.items():
            self._server.guards[name].certificates = certificates
        self._in_force = plan.settings
        plan.settings.warn_of_idle_keys()
        self._broker.peers.log_in_with(plan.settings)

    def _advertise(self, image: Image) -> Decision[None]:
        own = image.brokers.get(self._broker.cluster.node_id)
        if own is None or own.epoch != self._broker.cluster.broker_epoch:
            return Decision(None)
        listeners = by_name(self._in_force)
        if own.endpoints.keys() == listeners.keys():
            return Decision(None)
        endpoints = {
            name: own.endpoints.get(name) or self._endpoint(each)
            for name, each in listeners.items()
        }
        return Decision(None, [EndpointsChanged(own.id, endpoints)])


def _is_secret(name: str) -> bool:
    key = listeners_key(name)
    return key is not None and key.sensitive
