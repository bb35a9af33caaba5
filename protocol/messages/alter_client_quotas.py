"""AlterClientQuotas: sets and removes quotas of users, clients and addresses."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Float64, Int32


class EntityData(Struct, kw_only=True):
    entity_type: str = ""
    entity_name: str | None = ""


class OpData(Struct, kw_only=True):
    key: str = ""
    value: Float64 = 0.0
    remove: bool = False


class EntryData(Struct, kw_only=True):
    entity: list[EntityData] = []
    ops: list[OpData] = []


class AlterClientQuotasRequest(Struct, kw_only=True):
    entries: list[EntryData] = []
    validate_only: bool = False


class ResponseEntryData(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""
    entity: list[EntityData] = []


class AlterClientQuotasResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    entries: list[ResponseEntryData] = []


ALTER_CLIENT_QUOTAS = Api(
    49, AlterClientQuotasRequest, AlterClientQuotasResponse, versions=range(2), flexible_from=1
)
