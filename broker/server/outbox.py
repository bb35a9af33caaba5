# cython: auto_pickle=False
# mypy: allow-untyped-decorators, no-warn-return-any
# mypy: disable-error-code="import-untyped, valid-type"
"""The replies that a connection has yet to send: bytes, and regions of log files.

The build compiles this module.
"""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import cython

from ...storage.segment.region import Region
from ..host import Pool
from ..host.transport import Bytes, Transport
from ..host.workers import Workers


@cython.final
@cython.cclass
class Outbox:
    #: The bytes not yet sent.
    size = cython.declare(cython.Py_ssize_t, visibility="readonly")
    _in_files: cython.Py_ssize_t
    _transport: Transport
    _workers: Workers
    # Runs of bytes, each sent in one call, with the regions that stand between them.
    _queue: deque[list[Bytes] | Region]
    # How much of the region at the head has left. None until it is known to be in memory.
    _sent_of_region: int | None

    def __init__(self, transport: Transport, workers: Workers) -> None:
        self.size = 0
        self._in_files = 0
        self._transport = transport
        self._workers = workers
        self._queue = deque()
        self._sent_of_region = None

    @property
    def memory(self) -> int:
        """How much of what is unsent lies in memory, and not in a file."""
        return self.size - self._in_files

    def add(self, parts: list[Any]) -> int:
        """Queue a reply, and return its size. Its regions are pinned, and released here."""
        queue = self._queue
        size: cython.Py_ssize_t = 0
        for part in parts:
            size += len(part)
            if type(part) is Region:
                queue.append(part)
                self._in_files += len(part)
            elif queue and type(last := queue[-1]) is list:
                last.append(part)
            else:
                queue.append([part])
        self.size += size
        return size

    def send(self) -> bool:
        """Send what can go without waiting. True if nothing is left."""
        queue = self._queue
        while queue:
            head = queue[0]
            if not (self._send_bytes(head) if isinstance(head, list) else self._send_region(head)):
                return False
            queue.popleft()
        return True

    async def flush(self, wait_writable: Callable[[], Awaitable[None]]) -> None:
        while not self.send():
            head = self._queue[0]
            if isinstance(head, Region) and self._sent_of_region is None:
                await self._workers.run(Pool.READ, head.warm)
                self._sent_of_region = 0
            else:
                await wait_writable()

    @cython.cfunc
    def _send_bytes(self, parts: list[Bytes]) -> bool:
        sent = self._transport.send(parts, len(self._queue) > 1)
        self.size -= sent
        if self.size:
            _drop_prefix(parts, sent)
        return not self.size or not parts

    @cython.cfunc
    def _send_region(self, region: Region) -> bool:
        if self._sent_of_region is None:
            if region.cold:
                return False
            self._sent_of_region = 0
        if region.stale:
            raise ConnectionAbortedError("the log was truncated under a reply")
        self._sent_of_region += self._transport.send_region(region, self._sent_of_region)
        size = len(region)
        if self._sent_of_region < size:
            return False
        self.size -= size
        self._in_files -= size
        self._sent_of_region = None
        region.release()
        return True

    def discard(self) -> None:
        while self._queue:
            if isinstance(part := self._queue.popleft(), Region):
                part.release()
        self.size = self._in_files = 0


def _drop_prefix(parts: list[Bytes], size: int) -> None:
    whole = 0
    while whole < len(parts) and len(parts[whole]) <= size:
        size -= len(parts[whole])
        whole += 1
    del parts[:whole]
    if size:
        parts[0] = memoryview(parts[0])[size:]
