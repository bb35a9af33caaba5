"""The headers of requests and responses, up to their tagged fields.

A frame is a four-byte length and that many bytes. Readers here take what follows the length.
"""

import struct

from .errors import MalformedMessage

INT32 = struct.Struct(">i")

# The client id keeps its two-byte length in flexible versions too.
_REQUEST_HEADER = struct.Struct(">hhih")


def read_request_header(frame: memoryview) -> tuple[int, int, int, str, int]:
    """Return API key, version, correlation id, client id ("" for null) and where they end."""
    start = _REQUEST_HEADER.size
    if len(frame) >= start:
        key, version, correlation_id, size = _REQUEST_HEADER.unpack_from(frame)
        end = start + size if size > 0 else start
        if end <= len(frame):
            return key, version, correlation_id, str(frame[start:end], "utf-8", "replace"), end
    raise MalformedMessage("the request header ends too soon")


def write_request_header(
    key: int, version: int, correlation_id: int, client_id: str | None
) -> bytes:
    name = (client_id or "").encode()
    size = -1 if client_id is None else len(name)
    return _REQUEST_HEADER.pack(key, version, correlation_id, size) + name
