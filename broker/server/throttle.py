"""Holds one connection to its quotas: the reply says how long to wait, and the next request does.

That is Kafka's way (KIP-219). Brokers that copy from each other have no quota.
"""

import math
from typing import Any

import trio
from msgspec.structs import replace

from ...protocol.messages.fetch import FETCH
from ...protocol.messages.produce import PRODUCE
from ...protocol.types import Payload
from ..api.call import Call
from ..api.router import Route
from ..security.quotas import FETCH_RATE, PRODUCE_RATE

_SHARE_FETCH = 78
_QUOTA_OF = {PRODUCE.key: PRODUCE_RATE, FETCH.key: FETCH_RATE, _SHARE_FETCH: FETCH_RATE}


class Throttle:
    __slots__ = ("until",)

    def __init__(self) -> None:
        #: No request is handled before this time.
        self.until = -math.inf

    def measured(self, call: Call, route: Route, key: int, request: Any, size: int) -> Route:
        """The route for a request of `size` bytes, with its reply's throttle time filled in."""
        quota = _QUOTA_OF.get(key)
        if quota is None or (
            key == FETCH.key and max(request.replica_id, request.replica_state.replica_id) >= 0
        ):
            return route
        user = call.principal.partition(":")[2]
        bucket = call.broker.quotas.bucket(quota, user, call.client_id, trio.current_time())
        if bucket is None:
            return route

        def spend(count: int) -> int:
            pause = bucket.spend(count, trio.current_time())
            self.until = max(self.until, trio.current_time() + pause / 1000)
            return pause

        pause = 0
        if quota == PRODUCE_RATE:
            pause = spend(size)  # Now, since with acks=0 there is no reply.
        else:
            request.max_bytes = min(request.max_bytes, int(bucket.burst))

        def encode(correlation_id: int, response: Any) -> list[bytes | Payload]:
            response.throttle_time_ms = spend(_fetched(response)) if quota == FETCH_RATE else pause
            return route.encode(correlation_id, response)

        return replace(route, encode=encode)


def _fetched(response: Any) -> int:
    return sum(
        len(each.records or b"") for topic in response.responses for each in topic.partitions
    )
