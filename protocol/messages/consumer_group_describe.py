"""ConsumerGroupDescribe: shows consumer groups with present and target assignments (KIP-848)."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct, field

from ..api import Api
from ..errors import ErrorCode
from ..types import NO_UUID, Int8, Int32, Since, Uuid


class ConsumerGroupDescribeRequest(Struct, kw_only=True):
    group_ids: list[str] = []
    include_authorized_operations: bool = False


class TopicPartitions(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    topic_name: str = ""
    partitions: list[Int32] = []


class Assignment(Struct, kw_only=True):
    topic_partitions: list[TopicPartitions] = []


class Member(Struct, kw_only=True):
    member_id: str = ""
    instance_id: str | None = None
    rack_id: str | None = None
    member_epoch: Int32 = 0
    client_id: str = ""
    client_host: str = ""
    subscribed_topic_names: list[str] = []
    subscribed_topic_regex: str | None = None
    assignment: Assignment = field(default_factory=Assignment)
    target_assignment: Assignment = field(default_factory=Assignment)
    member_type: Annotated[Int8, Since(1)] = -1


class DescribedGroup(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    group_id: str = ""
    group_state: str = ""
    group_epoch: Int32 = 0
    assignment_epoch: Int32 = 0
    assignor_name: str = ""
    members: list[Member] = []
    authorized_operations: Int32 = -(2**31)


class ConsumerGroupDescribeResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    groups: list[DescribedGroup] = []


CONSUMER_GROUP_DESCRIBE = Api(
    69,
    ConsumerGroupDescribeRequest,
    ConsumerGroupDescribeResponse,
    versions=range(2),
    flexible_from=0,
)
