"""Wakes the fetches that wait for many bytes, each only once enough may have arrived.

A write then costs the same however many such fetches wait on its partition.
"""

import heapq
import sys
from collections.abc import Callable

from ....protocol.errors import KafkaError
from ...replication.replica import Replica

Wake = Callable[[], None]
#: A replica, and whether it is read at the level read_committed.
_Source = tuple[Replica, bool]


class Arrivals:
    def __init__(self) -> None:
        self._counters: dict[_Source, _Counter] = {}

    def watch(self, replica: Replica, committed_only: bool, size: int, wake: Wake) -> None:
        """Call back once: when `size` more bytes can be read, or on a change of another kind.

        `unwatch` must follow in either case.
        """
        source = replica, committed_only
        if source not in self._counters:
            self._counters[source] = _Counter(replica, committed_only)
        self._counters[source].add(size, wake)

    def unwatch(self, replica: Replica, committed_only: bool, wake: Wake) -> None:
        if counter := self._counters.get((replica, committed_only)):
            counter.remove(wake)
            if not counter.marks:
                replica.unwatch(counter.on_change)
                del self._counters[replica, committed_only]


class _Counter:
    """Counts the bytes of one replica that have become readable since it began."""

    def __init__(self, replica: Replica, committed_only: bool) -> None:
        #: The count at which each is woken.
        self.marks: dict[Wake, int] = {}
        self._replica = replica
        self._committed_only = committed_only
        self._count = 0
        # The lowest mark first. A removed entry is dropped only when it reaches the top.
        self._heap: list[tuple[int, int, Wake]] = []
        self._pushes = 0
        self._state, self._high_watermark, self._end = self._look()
        replica.watch(self.on_change)

    def add(self, size: int, wake: Wake) -> None:
        self.marks[wake] = mark = self._count + size
        self._pushes += 1
        heapq.heappush(self._heap, (mark, self._pushes, wake))

    def remove(self, wake: Wake) -> None:
        self.marks.pop(wake, None)
        if len(self._heap) > 2 * len(self.marks):
            self._heap = [each for each in self._heap if self.marks.get(each[2]) == each[0]]
            heapq.heapify(self._heap)

    def on_change(self) -> None:
        self._replica.watch(self.on_change)
        state, high_watermark, start = self._state, self._high_watermark, self._end
        self._state, self._high_watermark, self._end = self._look()
        is_write = state == self._state and self._high_watermark > high_watermark
        size = self._size_from(start) if is_write else None
        self._count += size or 0
        while self._heap and (size is None or self._heap[0][0] <= self._count):
            mark, _, wake = heapq.heappop(self._heap)
            if self.marks.get(wake) == mark:
                del self.marks[wake]
                wake()

    def _look(self) -> tuple[object, int, int]:
        """All that a write leaves as it is, the high watermark, and the end of what is readable."""
        replica, log = self._replica, self._replica.log
        state = log, log.start_offset, replica.leader_epoch, replica.is_leader, replica.usable
        end = replica.last_stable_offset if self._committed_only else log.high_watermark
        return state, log.high_watermark, end

    def _size_from(self, start: int) -> int | None:
        """None if it is not known, or if a segment has begun: that ends a wait too."""
        log = self._replica.log
        if start == self._end:
            return 0
        try:
            region = log.read(start, sys.maxsize, self._end, True)
        except KafkaError:
            return None
        if region is None or region.next_offset < self._end:
            return None
        return None if region.segment.base_offset >= start > log.start_offset else region.size
