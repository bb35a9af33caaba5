"""What the broker asks of a network. Failures are `OSError`s."""

from typing import Protocol

from .poller import Poller
from .transport import Transport


class Acceptor(Protocol):
    """A bound port."""

    port: int

    async def accept(self) -> Transport: ...

    def close(self) -> None: ...


class Network(Protocol):
    def listen(self, host: str, port: int) -> Acceptor:
        """Bind a port: a free one for 0, and on every interface for an empty host."""

    async def connect(self, host: str, port: int) -> Transport: ...

    def new_poller(self) -> Poller: ...
