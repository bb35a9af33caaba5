"""The real network: non-blocking TCP sockets, waited on through Trio."""

import os
import select
import socket
from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakSet

import trio

from ...storage.segment.region import Region
from .poller import EpollPoller, Poller
from .transport import Address, Bytes, send_copy

_EVERY_INTERFACE = ("", "0.0.0.0", "::")
_BACKLOG = 4096
# The fewest buffers that any system lets one sendmsg take.
_MOST_PARTS = 1024
_MSG_MORE: int = getattr(socket, "MSG_MORE", 0)

_sockets: WeakSet[socket.socket] = WeakSet()


def _let_go_in_child() -> None:
    """A child that held them would keep ports bound, and connections open after we close them."""
    for each in list(_sockets):
        each.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_in_child)


def _address(name: Address) -> Address:
    # A socket that serves both families shows IPv4 addresses in IPv6 form.
    return name[0].removeprefix("::ffff:"), name[1]


class SocketTransport:
    def __init__(self, connected: socket.socket, portable: bool) -> None:
        _sockets.add(connected)
        self._socket = connected
        self._portable = portable
        try:
            connected.setblocking(False)
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
            self.local_address = _address(connected.getsockname())
            self.peer_address = _address(connected.getpeername())
        except OSError:
            connected.close()
            raise

    def recv_into(self, buffer: memoryview) -> int | None:
        try:
            return self._socket.recv_into(buffer)
        except BlockingIOError:
            return None

    def send(self, parts: Sequence[Bytes], more: bool = False) -> int:
        try:
            flags = _MSG_MORE if more else 0
            if len(parts) == 1:
                return self._socket.send(parts[0], flags)
            if self._portable:
                return self._socket.send(b"".join(parts[:_MOST_PARTS]))
            return self._socket.sendmsg(parts[:_MOST_PARTS], (), flags)
        except BlockingIOError:
            return 0

    def send_region(self, region: Region, skip: int) -> int:
        if self._portable or not region.can_sendfile:
            return send_copy(self, region, skip)
        try:
            return region.send(self._socket.fileno(), skip)
        except BlockingIOError:
            return 0

    def fileno(self) -> int:
        return self._socket.fileno()

    async def wait_readable(self) -> None:
        await trio.lowlevel.wait_readable(self._socket)

    async def wait_writable(self) -> None:
        await trio.lowlevel.wait_writable(self._socket)

    def close(self) -> None:
        _close(self._socket)


class SocketAcceptor:
    def __init__(self, listening: socket.socket, portable: bool) -> None:
        listening.setblocking(False)
        _sockets.add(listening)
        self._socket = listening
        self._portable = portable
        self.port: int = listening.getsockname()[1]

    async def accept(self) -> SocketTransport:
        while True:
            # Its listener may have been closed since this task last waited.
            await trio.lowlevel.checkpoint_if_cancelled()
            await trio.lowlevel.wait_readable(self._socket)
            try:
                connected, _ = self._socket.accept()
            except (BlockingIOError, ConnectionError):
                continue  # The client left before we got to it.
            with suppress(OSError):  # Or it has reset the connection, as health checks do.
                return SocketTransport(connected, self._portable)

    def close(self) -> None:
        _close(self._socket)


def _close(closing: socket.socket) -> None:
    if closing.fileno() != -1:
        trio.lowlevel.notify_closing(closing)
        closing.close()


class SocketNetwork:
    def __init__(self, portable: bool = False) -> None:
        self._portable = portable or not hasattr(socket.socket, "sendmsg")

    def new_poller(self) -> Poller:
        return EpollPoller() if hasattr(select, "epoll") and not self._portable else Poller()

    def listen(self, host: str, port: int) -> SocketAcceptor:
        if host in _EVERY_INTERFACE and socket.has_dualstack_ipv6():
            listening = socket.create_server(
                ("", port), family=socket.AF_INET6, backlog=_BACKLOG, dualstack_ipv6=True
            )
        else:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listening = socket.create_server((host, port), family=family, backlog=_BACKLOG)
        return SocketAcceptor(listening, self._portable)

    async def connect(self, host: str, port: int) -> SocketTransport:
        try:
            stream = await trio.open_tcp_stream(host, port)
        except OSError as error:
            # Trio groups the failures of all addresses; callers tell a refusal from the rest.
            if isinstance(error.__cause__, ExceptionGroup):
                raise error.__cause__.exceptions[0] from None
            raise
        return SocketTransport(socket.socket(fileno=stream.socket.detach()), self._portable)
