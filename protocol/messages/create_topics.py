"""CreateTopics: makes topics, from counts or from an explicit placement."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int8, Int16, Int32, Since, Tag, Uuid


class CreatableReplicaAssignment(Struct, kw_only=True):
    partition_index: Int32 = 0
    broker_ids: list[Int32] = []


class CreatableTopicConfig(Struct, kw_only=True):
    name: str = ""
    value: str | None = ""


class CreatableTopic(Struct, kw_only=True):
    name: str = ""
    num_partitions: Int32 = 0
    replication_factor: Int16 = 0
    assignments: list[CreatableReplicaAssignment] = []
    configs: list[CreatableTopicConfig] = []


class CreateTopicsRequest(Struct, kw_only=True):
    topics: list[CreatableTopic] = []
    timeout_ms: Int32 = 60000
    validate_only: Annotated[bool, Since(1)] = False


class CreatableTopicConfigs(Struct, kw_only=True):
    name: str = ""
    value: str | None = ""
    read_only: bool = False
    config_source: Int8 = -1
    is_sensitive: bool = False


class CreatableTopicResult(Struct, kw_only=True):
    name: str = ""
    topic_id: Annotated[Uuid, Since(7)] = NO_UUID
    error_code: ErrorCode = ErrorCode.NONE
    error_message: Annotated[str | None, Since(1)] = ""
    topic_config_error_code: Annotated[ErrorCode, Since(5), Tag(0)] = ErrorCode.NONE
    num_partitions: Annotated[Int32, Since(5)] = -1
    replication_factor: Annotated[Int16, Since(5)] = -1
    configs: Annotated[list[CreatableTopicConfigs] | None, Since(5)] = []


class CreateTopicsResponse(Struct, kw_only=True):
    throttle_time_ms: Annotated[Int32, Since(2)] = 0
    topics: list[CreatableTopicResult] = []


CREATE_TOPICS = Api(
    19, CreateTopicsRequest, CreateTopicsResponse, versions=range(8), flexible_from=5
)
