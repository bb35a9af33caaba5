"""Producer ids, which each broker reserves in blocks through the metadata log.

A partition takes a new producer's batches for duplicates if an earlier producer had the same id.
Metadata that was put back from a backup has forgotten the latest blocks, and nothing need show
that. So each block begins after a random gap, far wider than any that it could run into.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from random import Random

import trio

from ..metadata.decisions import reserve_producer_ids
from ..metadata.image import Image
from ..metadata.records import Decision

# Leaves room for 250 million blocks. Two blocks overlap less than once in 30 million times.
_WIDEST_GAP = 1 << 36

Propose = Callable[[Callable[[Image], Decision[range]]], Awaitable[range]]


class ProducerIds:
    def __init__(self, propose: Propose, random: Random) -> None:
        self.cluster_is_new = False
        """This run has created the cluster, so its first block can begin at 0 as Kafka's does."""
        self._propose = propose
        self._random = random
        self._unused = iter(range(0))
        self._reserving = trio.StrictFIFOLock()

    async def take(self) -> int:
        async with self._reserving:
            while (producer_id := next(self._unused, None)) is None:
                gap = self._random.randrange(_WIDEST_GAP)
                self._unused = iter(await self._propose(partial(self._reserve, gap=gap)))
            return producer_id

    def _reserve(self, image: Image, gap: int) -> Decision[range]:
        is_first = self.cluster_is_new and not image.next_producer_id
        return reserve_producer_ids(image, 0 if is_first else gap)
