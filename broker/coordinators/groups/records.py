"""The records of offsets and classic groups, in Kafka's formats."""

from typing import Annotated

from msgspec import Struct

from ....protocol.types import NO_UUID, Int32, Int64, Since, Tag, Until, Uuid
from ..record_format import RecordType


class OffsetCommitKey(Struct, frozen=True, gc=False):
    group_id: str = ""
    topic: str = ""
    partition: Int32 = 0


class OffsetCommitValue(Struct, gc=False):
    offset: Int64 = -1
    leader_epoch: Annotated[Int32, Since(3)] = -1
    metadata: str = ""
    commit_timestamp: Int64 = 0
    expire_timestamp: Annotated[Int64, Since(1), Until(1)] = -1
    topic_id: Annotated[Uuid, Since(4), Tag(0)] = NO_UUID


class DeletedTopicKey(Struct, frozen=True):
    """Says that the topic's offsets before this record are void, even those with no topic id.

    It stays until each of them has a tombstone. Kafka has no such record, and its tools skip it.
    """

    topic: str = ""


class DeletedTopicValue(Struct):
    pass


class GroupMetadataKey(Struct, frozen=True):
    group_id: str = ""


class MemberMetadata(Struct, kw_only=True):
    member_id: str = ""
    group_instance_id: Annotated[str | None, Since(3)] = None
    client_id: str = ""
    client_host: str = ""
    rebalance_timeout: Annotated[Int32, Since(1)] = -1
    session_timeout: Int32 = 0
    subscription: bytes = b""
    assignment: bytes = b""


class GroupMetadataValue(Struct, kw_only=True):
    protocol_type: str = ""
    generation: Int32 = 0
    protocol: str | None = None
    leader: str | None = None
    current_state_timestamp: Annotated[Int64, Since(2)] = -1
    members: list[MemberMetadata] = []


def _offset_version(value: OffsetCommitValue) -> int:
    # Only version 1 has room for the expiry that old clients may ask for.
    return 4 if value.expire_timestamp == -1 else 1


OFFSET_COMMIT = RecordType(1, OffsetCommitKey, OffsetCommitValue, _offset_version, flexible_from=4)
DELETED_TOPIC = RecordType(1000, DeletedTopicKey, DeletedTopicValue)
GROUP_METADATA = RecordType(2, GroupMetadataKey, GroupMetadataValue, version=3, flexible_from=4)
