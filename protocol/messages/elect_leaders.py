"""ElectLeaders: forces a preferred or an unclean election."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int32, Since


class TopicPartitions(Struct, kw_only=True):
    topic: str = ""
    partitions: list[Int32] = []


class ElectLeadersRequest(Struct, kw_only=True):
    election_type: Annotated[Int8, Since(1)] = 0
    topic_partitions: list[TopicPartitions] | None = []
    timeout_ms: Int32 = 60000


class PartitionResult(Struct, kw_only=True):
    partition_id: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = ""


class ReplicaElectionResult(Struct, kw_only=True):
    topic: str = ""
    partition_result: list[PartitionResult] = []


class ElectLeadersResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: Annotated[ErrorCode, Since(1)] = ErrorCode.NONE
    replica_election_results: list[ReplicaElectionResult] = []


ELECT_LEADERS = Api(
    43, ElectLeadersRequest, ElectLeadersResponse, versions=range(3), flexible_from=2
)
