"""Moves leaders and coordinators when a request meets a fault that asks for it."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import trio

from ...protocol.errors import KafkaError
from .outages import Outages
from .view import View, wait

# Only a move that meets an outage takes so long. It is then given up.
_LONGEST_SECONDS = 5


class Moves:
    def __init__(self, view: View, outages: Outages) -> None:
        self._view = view
        self._outages = outages
        #: Held during a move, and by whatever must not find a partition without its leader.
        self.lock = trio.Lock()
        self._moving = trio.Lock()

    def are_possible(self) -> bool:
        """There is another broker, and the test has taken none away."""
        return len(self._view.connected()) == len(self._outages.ids) > 1

    async def over(self) -> None:
        while self._moving.locked():
            async with self._moving:
                pass

    async def move_leaders(self, partitions: Iterable[tuple[str, int]]) -> None:
        """A partition that no other broker can lead stays where it is."""
        async with self.lock, self._moving:
            with trio.move_on_after(_LONGEST_SECONDS):
                for topic, index in partitions:
                    with suppress(KafkaError, ValueError):
                        self._view.topic(topic, index)
                        await wait("the followers", partial(self._uncopied, topic, index))
                        await self._outages.move_leader(topic, index, None)

    def _uncopied(self, topic: str, index: int) -> str | None:
        """The new leader would drop what was acknowledged with acks=1 and is not yet copied."""
        leader = self._view.leader(topic, index)
        return "they are behind" if leader.high_watermark < leader.log.end_offset else None
