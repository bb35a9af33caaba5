"""DescribeQuorum: who keeps the metadata log, and how far each copy of it goes."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int32, Int64, Since, Uint16, Uuid


class AskedPartition(Struct, kw_only=True):
    partition_index: Int32 = 0


class AskedTopic(Struct, kw_only=True):
    topic_name: str = ""
    partitions: list[AskedPartition] = []


class DescribeQuorumRequest(Struct, kw_only=True):
    topics: list[AskedTopic] = []


class ReplicaState(Struct, kw_only=True):
    replica_id: Int32 = 0
    replica_directory_id: Annotated[Uuid, Since(2)] = NO_UUID
    log_end_offset: Int64 = 0
    last_fetch_timestamp: Annotated[Int64, Since(1)] = -1
    last_caught_up_timestamp: Annotated[Int64, Since(1)] = -1


class PartitionData(Struct, kw_only=True):
    partition_index: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: Annotated[str | None, Since(2)] = ""
    leader_id: Int32 = 0
    leader_epoch: Int32 = 0
    high_watermark: Int64 = 0
    current_voters: list[ReplicaState] = []
    observers: list[ReplicaState] = []


class TopicData(Struct, kw_only=True):
    topic_name: str = ""
    partitions: list[PartitionData] = []


class Listener(Struct, kw_only=True):
    name: str = ""
    host: str = ""
    port: Uint16 = 0


class Node(Struct, kw_only=True):
    node_id: Int32 = 0
    listeners: list[Listener] = []


class DescribeQuorumResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    error_message: Annotated[str | None, Since(2)] = ""
    topics: list[TopicData] = []
    nodes: Annotated[list[Node], Since(2)] = []


DESCRIBE_QUORUM = Api(
    55, DescribeQuorumRequest, DescribeQuorumResponse, versions=range(3), flexible_from=0
)
