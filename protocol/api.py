"""One API of the protocol: its messages, its versions and their codecs, made on first use."""

from collections.abc import Callable
from functools import cache
from typing import Generic, TypeVar

from msgspec import Struct

from .decoding import MAX_REQUEST_ITEMS, UNLIMITED, Decoder
from .encoding import Encoder
from .frames import INT32, write_request_header
from .types import Payload

Req = TypeVar("Req", bound=Struct)
Resp = TypeVar("Resp", bound=Struct)

#: Keys from here on are not Kafka's. Only our brokers and tools send them, and none is advertised.
FIRST_OWN_KEY = 20_000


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
        header = write_request_header(self.key, version, correlation_id, client_id)
        body = self._request_encoder(version)(request)
        return b"".join((INT32.pack(len(header) + len(body)), header, body))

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
        return Decoder(self.request, version, flexible, MAX_REQUEST_ITEMS, flexible).decode

    def _make_response_encoder(self, version: int) -> Callable[[int, Resp], list[bytes | Payload]]:
        """`encode(correlation id, response)`: the whole frame, cut around opaque payloads."""
        flexible = self.is_flexible(version)
        header_tags = flexible and self._response_header_tags
        return Encoder(self.response, version, flexible, header_tags).encode_response

    def _make_request_encoder(self, version: int) -> Callable[[Req], bytes]:
        flexible = self.is_flexible(version)
        return Encoder(self.request, version, flexible, flexible).encode

    def _make_response_decoder(self, version: int) -> Callable[[memoryview, int], Resp]:
        flexible = self.is_flexible(version)
        header_tags = flexible and self._response_header_tags
        return Decoder(self.response, version, flexible, UNLIMITED, header_tags).decode
