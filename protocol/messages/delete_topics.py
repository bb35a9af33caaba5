"""DeleteTopics: removes topics by name or, from version 6, by id."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int32, NullableSince, Since, Until, Uuid


class DeleteTopicState(Struct, kw_only=True):
    name: str | None = None
    topic_id: Uuid = NO_UUID


class DeleteTopicsRequest(Struct, kw_only=True):
    topics: Annotated[list[DeleteTopicState], Since(6)] = []
    topic_names: Annotated[list[str], Until(5)] = []
    timeout_ms: Int32 = 0


class DeletableTopicResult(Struct, kw_only=True):
    name: Annotated[str | None, NullableSince(6)] = ""
    topic_id: Annotated[Uuid, Since(6)] = NO_UUID
    error_code: ErrorCode = ErrorCode.NONE
    error_message: Annotated[str | None, Since(5)] = None


class DeleteTopicsResponse(Struct, kw_only=True):
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    responses: list[DeletableTopicResult] = []


DELETE_TOPICS = Api(
    20, DeleteTopicsRequest, DeleteTopicsResponse, versions=range(7), flexible_from=4
)
