"""AddOffsetsToTxn: enlists a group's offsets in a transaction."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int16, Int32, Int64


class AddOffsetsToTxnRequest(Struct, kw_only=True):
    transactional_id: str = ""
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    group_id: str = ""


class AddOffsetsToTxnResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE


ADD_OFFSETS_TO_TXN = Api(
    25, AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, versions=range(5), flexible_from=3
)
