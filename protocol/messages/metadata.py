"""Metadata: tells a client the brokers, and who leads each partition."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int32, NullableSince, Since, Until, Uuid


class MetadataRequestTopic(Struct, kw_only=True):
    topic_id: Annotated[Uuid, Since(10)] = NO_UUID
    name: Annotated[str | None, NullableSince(10)] = ""


class MetadataRequest(Struct, kw_only=True):
    topics: Annotated[list[MetadataRequestTopic] | None, NullableSince(1)] = []
    allow_auto_topic_creation: Annotated[bool, Since(4)] = True
    include_cluster_authorized_operations: Annotated[bool, Since(8), Until(10)] = False
    include_topic_authorized_operations: Annotated[bool, Since(8)] = False


class MetadataResponseBroker(Struct, kw_only=True):
    node_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    rack: Annotated[str | None, Since(1)] = None


class MetadataResponsePartition(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    partition_index: Int32 = 0
    leader_id: Int32 = 0
    leader_epoch: Annotated[Int32, Since(7)] = -1
    replica_nodes: list[Int32] = []
    isr_nodes: list[Int32] = []
    offline_replicas: Annotated[list[Int32], Since(5)] = []


class MetadataResponseTopic(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    name: Annotated[str | None, NullableSince(12)] = ""
    topic_id: Annotated[Uuid, Since(10)] = NO_UUID
    is_internal: Annotated[bool, Since(1)] = False
    partitions: list[MetadataResponsePartition] = []
    topic_authorized_operations: Annotated[Int32, Since(8)] = -(2**31)


class MetadataResponse(Struct, kw_only=True):
    throttle_time_ms: Annotated[Int32, Since(3)] = 0
    brokers: list[MetadataResponseBroker] = []
    cluster_id: Annotated[str | None, Since(2)] = None
    controller_id: Annotated[Int32, Since(1)] = -1
    topics: list[MetadataResponseTopic] = []
    cluster_authorized_operations: Annotated[Int32, Since(8), Until(10)] = -(2**31)
    error_code: Annotated[ErrorCode, Since(13)] = ErrorCode.NONE


METADATA = Api(3, MetadataRequest, MetadataResponse, versions=range(14), flexible_from=9)
