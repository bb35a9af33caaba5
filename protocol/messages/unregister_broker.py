"""UnregisterBroker: makes the cluster forget a broker."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32


class UnregisterBrokerRequest(Struct, kw_only=True):
    broker_id: Int32 = 0


class UnregisterBrokerResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""


UNREGISTER_BROKER = Api(
    64, UnregisterBrokerRequest, UnregisterBrokerResponse, versions=range(1), flexible_from=0
)
