"""One connection to a broker, ours or Apache Kafka's."""

import math
from types import TracebackType
from typing import TYPE_CHECKING, Self

import trio

from ...protocol.api import FIRST_OWN_KEY, Api, Req, Resp
from ...protocol.errors import ErrorCode, KafkaError, MalformedMessage
from ...protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest
from ..host.network import Network
from ..host.transport import Transport, send_all

if TYPE_CHECKING:
    from ..security.credentials import Credentials

# Larger than any reply of a broker. Text from a server of another protocol, read as a length, is
# larger still, and so is refused.
MAX_RESPONSE_BYTES = 256 * 1024 * 1024
# A login is renewed when this much of its lifetime is over.
_RENEW_AFTER = 0.8


class BrokerConnection:
    """Sends requests in the newest version that both sides know.

    A broken connection or a garbled answer raises OSError. That, or a cancellation, closes the
    client, since the position in the stream is then unknown.
    """

    def __init__(self, transport: Transport, client_id: str) -> None:
        self._transport = transport
        self._client_id = client_id
        self._correlation_id = self._answered = 0
        self._credentials: Credentials | None = None
        self._renew_at = math.inf
        self._turn = trio.StrictFIFOLock()
        self._length = memoryview(bytearray(4))
        self._borrowed = memoryview(b"")
        self.versions: dict[int, range] = {}
        self.closed = False

    @classmethod
    async def connect(
        cls,
        network: Network,
        host: str,
        port: int,
        client_id: str = "klamm",
        credentials: "Credentials | None" = None,
    ) -> Self:
        """A certificate or a login that is refused raises OSError too."""
        transport = await network.connect(host, port)
        if credentials is not None:
            transport = await credentials.encrypt(transport, host)
        client = cls(transport, client_id)
        # Every broker knows version 0, and answers it before a login.
        served = await client._exchange(API_VERSIONS, ApiVersionsRequest(), 0)
        client.versions = {
            api.api_key: range(api.min_version, api.max_version + 1) for api in served.api_keys
        }
        client._credentials = credentials
        await client._log_in()
        return client

    async def _log_in(self) -> None:
        if self._credentials is None:
            return
        started, self._renew_at = trio.current_time(), math.inf
        try:
            if lifetime_ms := await self._credentials.log_in(self._exchange):
                self._renew_at = started + _RENEW_AFTER * lifetime_ms / 1000
        except BaseException:
            self.close()
            raise

    async def _exchange(
        self, api: Api[Req, Resp], request: Req, version: int | None = None
    ) -> Resp:
        if version is None:
            version = self.version_of(api)
        return await self.receive(api, version, await self.send(api, request, version))

    def version_of(self, api: Api[Req, Resp]) -> int:
        if api.key >= FIRST_OWN_KEY:
            return api.versions[-1]
        theirs = self.versions.get(api.key, range(0))
        newest = min(theirs.stop, api.versions.stop) - 1
        if newest not in theirs or newest not in api.versions:
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION, f"The broker lacks {api.name}.")
        return newest

    async def request(self, api: Api[Req, Resp], request: Req, version: int | None = None) -> Resp:
        """Tasks that share a client take turns."""
        async with self._turn:
            return await self._exchange(api, request, version)

    async def send(self, api: Api[Req, Resp], request: Req, version: int) -> int:
        """Half of `request`, for pipelining and for acks=0. Returns the correlation id."""
        if self.closed:
            raise ConnectionError("The connection is closed.")
        if self._answered == self._correlation_id and trio.current_time() > self._renew_at:
            await self._log_in()
        self._correlation_id = correlation_id = (self._correlation_id + 1) & 0x7FFFFFFF
        frame = api.encode_request(version, correlation_id, self._client_id, request)
        try:
            await send_all(self._transport, frame)
        except BaseException:
            self.close()
            raise
        return correlation_id

    async def receive(
        self,
        api: Api[Req, Resp],
        version: int,
        correlation_id: int,
        *,
        borrow: bool = False,
    ) -> Resp:
        """With `borrow`, the records in the answer are good only until the next one."""
        try:
            await self._fill(self._length)
            size = int.from_bytes(self._length)
            if size > MAX_RESPONSE_BYTES:
                raise ConnectionError("The peer does not speak Kafka's protocol.")
            frame = self._borrow(size) if borrow else memoryview(bytearray(size))
            await self._fill(frame)
            answered, response = api.decode_response(version, frame)
            if answered != correlation_id:
                raise ConnectionError("The peer answered another request.")
            self._answered = answered
        except BaseException as error:
            self.close()
            if isinstance(error, MalformedMessage):
                raise ConnectionError(f"The answer to {api.name} is malformed: {error}") from error
            raise
        return response

    def _borrow(self, size: int) -> memoryview:
        if size > len(self._borrowed):
            self._borrowed = memoryview(bytearray(size + size // 4))
        return self._borrowed[:size]

    async def _fill(self, view: memoryview) -> None:
        while view:
            if self.closed:
                raise ConnectionError("The connection is closed.")
            received = self._transport.recv_into(view)
            if received is None:
                await self._transport.wait_readable()
            elif received:
                view = view[received:]
            else:
                raise ConnectionResetError("The broker closed the connection.")

    def still_open(self) -> bool:
        """Between requests: whether the broker has kept its end open too."""
        try:
            if not self.closed and self._transport.recv_into(self._length) is not None:
                self.close()
        except OSError:
            self.close()
        return not self.closed

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()
