"""One API of the protocol: its messages, its versions and their codecs, made on first use."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any, Generic, TypeVar

from msgspec import Struct

from .decoding import MAX_REQUEST_ITEMS, UNLIMITED, make_decoder
from .encoding import Encoder, make_encoder
from .frames import INT32, write_request_header
from .types import Payload

Req = TypeVar("Req", bound=Struct)
Resp = TypeVar("Resp", bound=Struct)


class Api(Generic[Req, Resp]):
    """`flexible_from` is the first version with varint lengths and tagged fields (KIP-482)."""

    def __init__(
        self,
        key: int,
        request: type[Req],
        response: type[Resp],
        *,
        versions: range,
        flexible_from: int | None,
        response_header_tags: bool = True,
    ) -> None:
        self.key = key
        self.name = request.__name__.removesuffix("Request")
        self.request = request
        self.response = response
        self.versions = versions
        self.flexible_from = flexible_from
        self._response_header_tags = response_header_tags

        self.request_decoder = cache(self._make_request_decoder)
        self.response_encoder = cache(self._make_response_encoder)
        self._request_encoder = cache(self._make_request_encoder)
        self._response_decoder = cache(self._make_response_decoder)

    def __repr__(self) -> str:
        return f"<Api {self.key} {self.name}>"

    def is_flexible(self, version: int) -> bool:
        if version not in self.versions:
            raise ValueError(f"{self.name} has no version {version}")
        return self.flexible_from is not None and version >= self.flexible_from

    def encode_request(
        self, version: int, correlation_id: int, client_id: str | None, request: Req
    ) -> bytes:
        """The whole frame, with its length."""
        pieces = [b"", write_request_header(self.key, version, correlation_id, client_id)]
        if self.is_flexible(version):
            pieces.append(b"\0")
        self._request_encoder(version)(request, pieces)
        pieces[0] = INT32.pack(sum(map(len, pieces)))
        return b"".join(pieces)

    def decode_response(
        self, version: int, frame: bytes | bytearray | memoryview
    ) -> tuple[int, Resp]:
        """The correlation id and the response, from a frame without its length."""
        # The body goes first: its decoder also refuses a frame too short for the id.
        response = self._response_decoder(version)(memoryview(frame), INT32.size)
        return INT32.unpack_from(frame)[0], response

    def _make_request_decoder(self, version: int) -> Callable[[memoryview, int], Req]:
        """`decode(frame, end of the client id)`. Records are views of the frame, not copies."""
        flexible = self.is_flexible(version)
        return make_decoder(self.request, version, flexible, MAX_REQUEST_ITEMS, flexible)

    def _make_response_encoder(self, version: int) -> Callable[[int, Resp], list[bytes | Payload]]:
        """`encode(correlation id, response)`: the whole frame, cut around opaque payloads."""
        flexible = self.is_flexible(version)
        write_body = make_encoder(self.response, version, flexible)
        header = struct.Struct(">iix" if flexible and self._response_header_tags else ">ii")
        pack_header, header_size = header.pack, header.size - INT32.size

        def encode(correlation_id: int, response: Resp) -> list[bytes | Payload]:
            pieces = [b""]
            opaque = write_body(response, pieces)
            pieces[0] = pack_header(header_size + sum(map(len, pieces)), correlation_id)
            return _join_around(pieces, opaque) if opaque else [b"".join(pieces)]

        return encode

    def _make_request_encoder(self, version: int) -> Encoder:
        return make_encoder(self.request, version, self.is_flexible(version))

    def _make_response_decoder(self, version: int) -> Callable[[memoryview, int], Resp]:
        flexible = self.is_flexible(version)
        header_tags = flexible and self._response_header_tags
        return make_decoder(self.response, version, flexible, UNLIMITED, header_tags)


def _join_around(pieces: list[Any], opaque: list[int]) -> list[bytes | Payload]:
    parts: list[bytes | Payload] = []
    start = 0
    for index in opaque:
        parts += b"".join(pieces[start:index]), pieces[index]
        start = index + 1
    if start < len(pieces):
        parts.append(b"".join(pieces[start:]))
    return parts
