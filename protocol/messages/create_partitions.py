"""CreatePartitions: grows topics."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int32


class CreatePartitionsAssignment(Struct, kw_only=True):
    broker_ids: list[Int32] = []


class CreatePartitionsTopic(Struct, kw_only=True):
    name: str = ""
    count: Int32 = 0
    assignments: list[CreatePartitionsAssignment] | None = []


class CreatePartitionsRequest(Struct, kw_only=True):
    topics: list[CreatePartitionsTopic] = []
    timeout_ms: Int32 = 0
    validate_only: bool = False


class CreatePartitionsTopicResult(Struct, kw_only=True):
    name: str = ""
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


class CreatePartitionsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    results: list[CreatePartitionsTopicResult] = []


CREATE_PARTITIONS = Api(
    37, CreatePartitionsRequest, CreatePartitionsResponse, versions=range(4), flexible_from=2
)
