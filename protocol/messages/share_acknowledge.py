"""ShareAcknowledge: settles acquired records without asking for more (KIP-932)."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct, field

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int8, Int32, Int64, Since, Uuid


class AcknowledgementBatch(Struct, kw_only=True):
    first_offset: Int64 = 0
    last_offset: Int64 = 0
    acknowledge_types: list[Int8] = []


class AcknowledgePartition(Struct, kw_only=True):
    partition_index: Int32 = 0
    acknowledgement_batches: list[AcknowledgementBatch] = []


class AcknowledgeTopic(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[AcknowledgePartition] = []


class ShareAcknowledgeRequest(Struct, kw_only=True):
    group_id: str | None = None
    member_id: str | None = ""
    share_session_epoch: Int32 = 0
    is_renew_ack: Annotated[bool, Since(2)] = False
    topics: list[AcknowledgeTopic] = []


class LeaderIdAndEpoch(Struct, kw_only=True):
    leader_id: Int32 = 0
    leader_epoch: Int32 = 0


class PartitionData(Struct, kw_only=True):
    partition_index: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    current_leader: LeaderIdAndEpoch = field(default_factory=LeaderIdAndEpoch)


class ShareAcknowledgeTopicResponse(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    partitions: list[PartitionData] = []


class NodeEndpoint(Struct, kw_only=True):
    node_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    rack: str | None = None


class ShareAcknowledgeResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    acquisition_lock_timeout_ms: Annotated[Int32, Since(2)] = 0
    responses: list[ShareAcknowledgeTopicResponse] = []
    node_endpoints: list[NodeEndpoint] = []


SHARE_ACKNOWLEDGE = Api(
    79, ShareAcknowledgeRequest, ShareAcknowledgeResponse, versions=range(1, 3), flexible_from=0
)
