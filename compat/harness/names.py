"""Names and ports that no other test uses."""

import collections
import secrets
import socket

LOOPBACK = "127.0.0.1"

_MAX_RESERVED = 200
_reserved: collections.deque[socket.socket] = collections.deque()


def unique(prefix: str = "name") -> str:
    """A name for a topic, a group or a transaction on a shared broker."""
    return f"{prefix}-{secrets.token_hex(5)}"


def free_port() -> int:
    """A loopback port that the system hands to nobody else, even while its server restarts.

    A bound socket that does not listen holds the port. Linux lets a server that also sets
    SO_REUSEADDR listen on it.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((LOOPBACK, 0))
    _reserved.append(holder)
    if len(_reserved) > _MAX_RESERVED:
        _reserved.popleft().close()
    return holder.getsockname()[1]
