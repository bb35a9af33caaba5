"""How long this broker may lead without hearing from the metadata store.

The others replace a broker once its session has ended. It could commit nothing after that, but it
would go on acknowledging acks=1 writes, which would be lost. So it stops leading first.

A session lasts for its timeout from when ZooKeeper last heard from the broker. That is no earlier
than the sending of the last request that ZooKeeper answered, so the lease counts from there.
"""

import logging
import math
from collections.abc import Callable
from contextlib import suppress

import trio

from ..config import Settings
from ..host.clock import Clock
from .store import Store, Unavailable

logger = logging.getLogger(__name__)

# As parts of the session's timeout: how often the store is asked, and how long a silence must last
# to count as lost contact. That leaves time to ask the other brokers before the lease ends.
_RENEW_AFTER = 1 / 6
_DOUBT_AFTER = 1 / 3
_RETRY_SECONDS = 0.05


class Lease:
    """Its times are on the clock `elapsed`, so that a sleep of the machine uses the lease up."""

    def __init__(
        self, settings: Settings, clock: Clock, store: Store, is_caught_up: Callable[[], bool]
    ) -> None:
        """`is_caught_up` says whether the image has been read on the store's present connection."""
        self.now = clock.elapsed
        #: Whether the store has been silent for too long, although its connection may look open.
        self.in_doubt = False
        self._settings = settings
        self._store = store
        self._is_caught_up = is_caught_up
        self._confirmed = math.inf  # infinite while a store that needs no renewals is at hand
        self._end = math.inf
        self._promised_until = -math.inf

    @property
    def seconds(self) -> float:
        return self._store.session_seconds or self._settings.zookeeper_session_timeout_ms / 1000

    def holds(self) -> bool:
        """Exact at any instant. After a sleep, requests may be served before `run` has its turn."""
        return self.now() < self._end

    def extend(self, end: float) -> None:
        """Until `end`, no other broker will take over this one's partitions."""
        self._end = max(self._end, end)
        self._store.changed.fire()

    def promise(self) -> None:
        """This broker has said that it is cut off, so the one that asked may `extend` its lease."""
        self._promised_until = self.now() + self.seconds

    @property
    def promised_seconds(self) -> float:
        """How much longer this broker must not fence another whose session has ended."""
        return max(0.0, self._promised_until - self.now())

    async def run(self, tell: Callable[[bool], None]) -> None:
        """Calls `tell(holds)` whenever that or `in_doubt` changes."""
        async with trio.open_nursery() as nursery:
            if self._store.session_seconds:
                self._count_from(self.now())  # The broker registers, and so leads, only after this.
                nursery.start_soon(self._renew)
            held = True
            while True:
                changed = self._store.changed.next()
                if not self._store.session_seconds:
                    self._follow_local_store()
                now, doubt_at = self.now(), self._confirmed + self.seconds * _DOUBT_AFTER
                in_doubt, holds = now >= doubt_at or not self._is_caught_up(), now < self._end
                if in_doubt and not self.in_doubt:
                    logger.warning("Lost contact with %s.", self._store.location)
                if (in_doubt, holds) != (self.in_doubt, held):
                    self.in_doubt, held = in_doubt, holds
                    tell(holds)
                next_look = min((at for at in (doubt_at, self._end) if at > now), default=math.inf)
                with trio.move_on_after(next_look - now):
                    await changed.wait()

    def _count_from(self, confirmed: float) -> None:
        self._confirmed, self._end = confirmed, confirmed + self.seconds

    def _follow_local_store(self) -> None:
        """A store in this process says at once when a test has cut it off."""
        if self._is_caught_up():
            self._count_from(math.inf)
        elif self._confirmed == math.inf:
            self._count_from(self.now())

    async def _renew(self) -> None:
        store = self._store
        while True:
            while not self._is_caught_up():
                await store.changed.next().wait()
            connection, sent, pause = store.connection, self.now(), _RETRY_SECONDS
            with suppress(Unavailable):
                await store.confirm()
                # A new connection may be a new session, which says nothing of the old one.
                if store.connection == connection:
                    self._count_from(sent)
                    store.changed.fire()
                    pause = max(0.0, sent + self.seconds * _RENEW_AFTER - self.now())
            with trio.move_on_after(pause):
                while store.connection == connection:
                    await store.changed.next().wait()
