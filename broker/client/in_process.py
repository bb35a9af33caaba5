"""A client that needs no socket or password, since it is in the same process as the brokers."""

from copy import copy
from typing import Self, cast

import trio

from ...protocol.acl import Operation, ResourceType
from ...protocol.api import Api, Req, Resp
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.fetch import FetchResponse
from ...protocol.messages.produce import ProduceRequest
from ...storage.segment.region import Region
from ..api.caller import Caller
from ..api.fetch.regions import check_regions
from ..api.router import Router
from ..pending import settled
from ..sandbox.view import View
from ..security.quotas import FETCH_RATE, PRODUCE_RATE
from .client import ClusterClient
from .reader import SLICE_BYTES

_TIMEOUT_SECONDS = 4
_HERE = ("127.0.0.1", 0)
_LENGTH_BYTES = 4
_BODY_AT = 14  # After the length, and a header with an empty client id.


class _Trusted(Caller):
    def may(self, operation: Operation, kind: ResourceType, name: str | None) -> bool:
        return True

    def check(self, operation: Operation, kind: ResourceType, name: str) -> None:
        pass


class InProcessClient(ClusterClient):
    """It may do everything, so whoever uses it for a visitor checks the visitor's rights first.

    Its routes are its own: they meet no fault, and do not count as clients' traffic.
    """

    def __init__(self, view: View, timeout: float = _TIMEOUT_SECONDS) -> None:
        super().__init__((), None, timeout)
        self._view = view
        self._router = Router()
        self._visitor: Caller | None = None

    def for_visitor(self, visitor: Caller) -> Self:
        """A client whose writes and reads count against the visitor's quotas."""
        client = copy(self)
        client._visitor = visitor
        return client

    def reading_pause(self) -> float:
        """The seconds until the visitor's quota allows more reading."""
        return self._spend(FETCH_RATE, 0) / 1000

    def check_reading_quota(self) -> None:
        """For the start of a page. Its fetches are not refused, or it might never be finished."""
        self._check_quota(FETCH_RATE)

    def _check_quota(self, key: str) -> None:
        """A client that has overdrawn its quota is made to wait. A visitor is refused instead,
        since a visitor can send many requests at once."""
        if pause := self._spend(key, 0):
            advice = f"Your {key} is used up. Try again in {pause // 1000 + 1} s."
            raise KafkaError(ErrorCode.THROTTLING_QUOTA_EXCEEDED, advice)

    def _spend(self, key: str, size: int) -> int:
        bucket = self._visitor.quota(key) if self._visitor else None
        return bucket.spend(size, trio.current_time()) if bucket else 0

    async def request(
        self, node_id: int | None, api: Api[Req, Resp], request: Req, newest: int | None = None
    ) -> Resp:
        if isinstance(request, ProduceRequest):
            self._check_quota(PRODUCE_RATE)
            sent = (each.records for topic in request.topic_data for each in topic.partition_data)
            self._spend(PRODUCE_RATE, sum(len(batch or b"") for batch in sent))
        response = await self._request(node_id, api, request, newest)
        if isinstance(response, FetchResponse):
            read = (each.records for topic in response.responses for each in topic.partitions)
            self._spend(FETCH_RATE, sum(len(cast(bytes, batches or b"")) for batches in read))
        return response

    async def _request(
        self, node_id: int | None, api: Api[Req, Resp], request: Req, newest: int | None = None
    ) -> Resp:
        await trio.lowlevel.checkpoint()  # Clients get their turn between any two requests.
        broker = self._view.any_broker()
        if node_id is not None and not broker.cluster.image.is_live(node_id):
            raise KafkaError(ErrorCode.LEADER_NOT_AVAILABLE, "A partition has no leader.")
        local = {each.cluster.node_id: each for each in self._view.running()}
        with trio.move_on_after(self.timeout):
            if node_id is not None and node_id not in local:
                return await broker.peers.request(node_id, api, request, newest)
            broker = broker if node_id is None else local[node_id]
            caller = _Trusted(broker, broker.settings.inter_broker_listener, _HERE, _HERE)
            if self._visitor is not None:
                caller.principal = self._visitor.principal
            caller.version = newest or api.versions[-1]
            return await self._answer(caller, api, request)
        raise TimeoutError(f"A broker did not answer {api.name} within {self.timeout:g} s.")

    async def _answer(self, caller: Caller, api: Api[Req, Resp], request: Req) -> Resp:
        """By way of bytes, so that both sides see only the fields of the version."""
        route = self._router[api.key, caller.version]
        frame = bytearray(api.encode_request(caller.version, 0, "", request))
        request = route.decode(memoryview(frame), _BODY_AT)
        parts = route.encode(0, await settled(route.answer(caller, request)))
        regions = [part for part in parts if isinstance(part, Region)]
        try:
            if regions:
                await check_regions(caller.broker.host.workers, regions)
            answer = bytearray()
            for part in parts:
                if isinstance(part, Region):
                    await _read_into(answer, part)
                else:
                    answer += cast(bytes, part)
        finally:
            for region in regions:
                region.release()
        return api.decode_response(caller.version, memoryview(answer)[_LENGTH_BYTES:])[1]


async def _read_into(answer: bytearray, region: Region) -> None:
    """With pauses, since only the event loop may use a log's open files."""
    for at in range(0, region.size, SLICE_BYTES):
        if at:
            await trio.lowlevel.checkpoint()
        answer += region.read_at(at, SLICE_BYTES)
