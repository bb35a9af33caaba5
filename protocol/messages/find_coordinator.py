"""FindCoordinator: names the broker in charge of a group, transaction or share partition."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int32, Since, Until


class FindCoordinatorRequest(Struct, kw_only=True):
    key: Annotated[str, Until(3)] = ""
    key_type: Annotated[Int8, Since(1)] = 0
    coordinator_keys: Annotated[list[str], Since(4)] = []


class Coordinator(Struct, kw_only=True):
    key: str = ""
    node_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""


class FindCoordinatorResponse(Struct, kw_only=True):
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    error_code: Annotated[ErrorCode, Until(3)] = ErrorCode.NONE
    error_message: Annotated[str | None, Since(1), Until(3)] = ""
    node_id: Annotated[Int32, Until(3)] = 0
    host: Annotated[str, Until(3)] = ""
    port: Annotated[Int32, Until(3)] = 0
    coordinators: Annotated[list[Coordinator], Since(4)] = []


FIND_COORDINATOR = Api(
    10, FindCoordinatorRequest, FindCoordinatorResponse, versions=range(7), flexible_from=3
)
