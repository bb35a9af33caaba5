"""How `klamm backup` reaches the running broker.

The broker listens on a loopback port, and writes its number and a secret to a file that only the
data directory's owner can read. Unlike a Unix socket or a signal, that works on every system.
While nobody connects, it costs one descriptor and no work.
"""

import os
import shutil
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import trio

from ..host.failures import contained

#: In the data directory. It holds the address, and the pins of backups that are under way.
FOLDER = ".klamm-backup"

_ADDRESS_FILE = "address"
_LOOPBACK = "127.0.0.1"
_SECRET_BYTES = 32
_SECRET_SECONDS = 5
_MOST_CONNECTIONS = 8


@contextmanager
def opened(root: str) -> Iterator[tuple[socket.socket, bytes]]:
    """The listening socket and its secret. Needs the directory's lock. Raises OSError."""
    folder, secret = os.path.join(root, FOLDER), os.urandom(_SECRET_BYTES)
    shutil.rmtree(folder, ignore_errors=True)  # A killed broker leaves it.
    os.mkdir(folder, 0o700)  # Windows heeds this mode of a directory, but none of a file.
    try:
        with socket.create_server((_LOOPBACK, 0)) as listener:
            with open(os.path.join(folder, _ADDRESS_FILE), "w") as file:
                file.write(f"{listener.getsockname()[1]} {secret.hex()}")
            yield listener, secret
    finally:
        shutil.rmtree(folder, ignore_errors=True)


async def admit(
    listener: socket.socket, secret: bytes, serve: Callable[[trio.SocketStream], Awaitable[None]]
) -> None:
    """Call `serve` with each connection that begins with the secret."""
    places = trio.Semaphore(_MOST_CONNECTIONS)

    async def check(stream: trio.SocketStream) -> None:
        from hmac import compare_digest

        given = b""
        try:
            with contained("A backup"), stream.socket:
                with trio.move_on_after(_SECRET_SECONDS):
                    while len(given) < len(secret) and (more := await receive(stream)):
                        given += more
                if compare_digest(given, secret):
                    await serve(stream)
        finally:
            places.release()

    with trio.socket.from_stdlib_socket(listener.dup()) as own:
        acceptor = trio.SocketListener(own)
        async with trio.open_nursery() as nursery:
            while True:
                await places.acquire()
                nursery.start_soon(check, await acceptor.accept())


async def receive(stream: trio.SocketStream) -> bytes:
    """Empty once the other end has gone, whether it closed the connection or was killed."""
    try:
        return await stream.receive_some(_SECRET_BYTES)
    except trio.BrokenResourceError:
        return b""


def connect(root: str) -> socket.socket:
    """The command's end. Raises OSError."""
    with open(os.path.join(root, FOLDER, _ADDRESS_FILE)) as file:
        port, _, secret = file.read().partition(" ")
    connection = socket.create_connection((_LOOPBACK, int(port or 0)))
    connection.sendall(bytes.fromhex(secret))
    return connection
