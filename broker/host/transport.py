"""One connection, as the broker sees it. Failures are `OSError`s."""

from collections.abc import Sequence
from typing import Protocol

from ...storage.segment.region import Region

Address = tuple[str, int]
Bytes = bytes | bytearray | memoryview


class Transport(Protocol):
    """One connection. Its reads and writes never block, and may be short."""

    local_address: Address
    peer_address: Address

    def recv_into(self, buffer: memoryview) -> int | None:
        """The number of bytes read: 0 at the end of the stream, None if none has arrived.

        Unless it fills the buffer, `wait_readable` tells of whatever is left.
        """

    def send(self, parts: Sequence[Bytes], more: bool = False) -> int:
        """The number of bytes taken, 0 if there is no room. `more`: the rest follows at once."""

    def send_region(self, region: Region, skip: int) -> int:
        """Like `send`, for the bytes of a pinned region past its first `skip`."""

    def fileno(self) -> int:
        """For the poller of its network."""

    async def wait_readable(self) -> None: ...

    async def wait_writable(self) -> None: ...

    def close(self) -> None:
        """Close it. A task that waits on it gets `trio.ClosedResourceError`."""


# How much of a region is read into memory at a time where the kernel cannot send it.
_COPY_SIZE = 256 * 1024


def send_copy(transport: Transport, region: Region, skip: int) -> int:
    """`send_region` without sendfile."""
    return transport.send([region.read_at(skip, min(_COPY_SIZE, len(region) - skip))])


async def send_all(transport: Transport, data: Bytes) -> None:
    rest = memoryview(data)
    while rest := rest[transport.send([rest]) :]:
        await transport.wait_writable()
