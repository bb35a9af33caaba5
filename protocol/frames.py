"""A frame is a four-byte length and that many bytes: a header, and then a message."""

import struct

INT32 = struct.Struct(">i")

_REQUEST_HEADER = struct.Struct(">hhih")


def write_request_header(
    key: int, version: int, correlation_id: int, client_id: str | None
) -> bytes:
    """Up to its tagged fields."""
    name = (client_id or "").encode()
    size = -1 if client_id is None else len(name)
    return _REQUEST_HEADER.pack(key, version, correlation_id, size) + name
