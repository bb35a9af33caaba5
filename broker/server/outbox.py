"""The replies that a connection has yet to send: bytes, and regions of log files."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import cast

from ...protocol.types import Payload
from ...storage.region import Region
from ..host import Pool
from ..host.network import Bytes, Transport
from ..host.workers import Workers


class Outbox:
    def __init__(self, transport: Transport, workers: Workers) -> None:
        #: The bytes not yet sent.
        self.size = 0
        self._in_files = 0
        self._transport = transport
        self._workers = workers
        # Runs of bytes, each sent in one call, with the regions that stand between them.
        self._queue: deque[list[Bytes] | Region] = deque()

    def add(self, parts: Iterable[bytes | Payload]) -> None:
        """Queue a reply. Its regions are pinned, and released here."""
        queue = self._queue
        for part in parts:
            self.size += len(part)
            if type(part) is Region:
                queue.append(part)
                self._in_files += len(part)
            elif queue and type(queue[-1]) is list:
                queue[-1].append(cast(bytes, part))
            else:
                queue.append([cast(bytes, part)])

    def send_bytes(self) -> bool:
        """Send what can go without waiting, up to the first region; True if nothing is left."""
        queue = self._queue
        if queue and type(parts := queue[0]) is list:
            sent = self._transport.send(parts, len(queue) > 1)
            self.size -= sent
            if self.size:
                _drop_prefix(parts, sent)
            if not self.size or not parts:
                queue.popleft()
        return not queue

    @property
    def memory(self) -> int:
        """How much of what is unsent lies in memory, and not in a file."""
        return self.size - self._in_files

    async def flush(self, wait_writable: Callable[[], Awaitable[None]]) -> None:
        while not self.send_bytes():
            head = self._queue[0]
            if type(head) is Region:
                await self._send_region(head, wait_writable)
                self._queue.popleft()
                head.release()
            else:
                await wait_writable()

    async def _send_region(
        self, region: Region, wait_writable: Callable[[], Awaitable[None]]
    ) -> None:
        if region.cold:
            await self._workers.run(Pool.READ, region.warm)
        sent = 0
        while True:
            if region.stale:
                raise ConnectionAbortedError("the log was truncated under a reply")
            sent += self._transport.send_region(region, sent)
            if sent == len(region):
                self.size -= sent
                self._in_files -= sent
                return
            await wait_writable()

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
