"""Who is alive: an ephemeral znode for each broker, and one for the controller."""

import logging

import trio

from ...config import Settings
from ...metadata.records import BrokerRegistered
from ..store import ClusterError, Members
from . import kafka_layout
from .kafka_layout import BROKER_IDS, CONTROLLER
from .session import Create, Delete, ZooKeeperSession

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
# ZooKeeper expires sessions at its next tick, and may have raised the timeout to two ticks.
_EXPIRY_MARGIN_SECONDS = 6


class Presence:
    def __init__(self, session: ZooKeeperSession, settings: Settings) -> None:
        self._session = session
        self._settings = settings
        self._node_id: int | None = None
        self._members = Members()
        self._is_current = False
        session.listeners.append(self._on_event)

    async def join(self, broker: BrokerRegistered) -> None:
        session = self._session
        path = f"{BROKER_IDS}/{broker.id}"
        own = Create(path, kafka_layout.broker_json(broker, self._settings), ephemeral=True)
        deadline = None
        while (found := await session.get(path)) is None or found.owner != session.id:
            if found is None:
                await session.commit(own)
            elif kafka_layout.has_directory(found.data, broker.directory_id):
                # This process holds that directory's lock, so the znode's owner is dead. Were it
                # on a copy of the directory instead, it would stop on seeing the registration.
                await session.commit(Delete(path, found.version), own)
            elif deadline is None:
                deadline = trio.current_time() + session.timeout + _EXPIRY_MARGIN_SECONDS
                logger.warning("Broker id %d is in use. Waiting for its session to end.", broker.id)
            elif trio.current_time() < deadline:
                await trio.sleep(_POLL_SECONDS)
            else:
                raise ClusterError(
                    f"Broker id {broker.id} is in use by the broker at "
                    f"{kafka_layout.address_in(found.data)}. Give this one another node.id."
                )
        self._node_id = broker.id
        self._is_current = False

    async def members(self, *, fresh: bool) -> Members:
        if fresh:
            return Members(await self._read_ids(), self._members.controller)
        if not self._is_current:
            self._is_current = True  # first, as a watch may fire before the answers are handled
            try:
                self._members = Members(await self._read_ids(), await self._find_controller())
            except BaseException:
                self._is_current = False
                raise
        return self._members

    async def leave(self) -> None:
        node_id, self._node_id = self._node_id, None
        paths = [f"{BROKER_IDS}/{node_id}", CONTROLLER]
        for path, found in zip(paths, await self._session.read(paths), strict=True):
            if found and found.owner == self._session.id:
                await self._session.commit(Delete(path))

    def _on_event(self, path: str | None) -> None:
        if path in (None, BROKER_IDS, CONTROLLER):
            self._is_current = False

    async def _read_ids(self) -> tuple[int, ...]:
        names = await self._session.children(BROKER_IDS, watch=True)
        return tuple(sorted(int(name) for name in names if name.isdecimal()))

    async def _find_controller(self) -> int | None:
        while (found := await self._session.get(CONTROLLER, watch=True)) is None:
            if self._node_id is None:
                return None
            title = Create(CONTROLLER, kafka_layout.controller_json(self._node_id), ephemeral=True)
            await self._session.commit(title)
        return kafka_layout.controller_in(found.data)
