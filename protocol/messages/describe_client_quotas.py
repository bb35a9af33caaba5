"""DescribeClientQuotas: lists the quotas that a filter matches."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Float64, Int8, Int32


class ComponentData(Struct, kw_only=True):
    entity_type: str = ""
    match_type: Int8 = 0
    match: str | None = ""


class DescribeClientQuotasRequest(Struct, kw_only=True):
    components: list[ComponentData] = []
    strict: bool = False


class EntityData(Struct, kw_only=True):
    entity_type: str = ""
    entity_name: str | None = ""


class ValueData(Struct, kw_only=True):
    key: str = ""
    value: Float64 = 0.0


class EntryData(Struct, kw_only=True):
    entity: list[EntityData] = []
    values: list[ValueData] = []


class DescribeClientQuotasResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""
    entries: list[EntryData] | None = []


DESCRIBE_CLIENT_QUOTAS = Api(
    48,
    DescribeClientQuotasRequest,
    DescribeClientQuotasResponse,
    versions=range(2),
    flexible_from=1,
)
