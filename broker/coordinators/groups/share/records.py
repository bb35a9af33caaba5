"""The records of share groups (KIP-932), in Kafka's formats."""

from msgspec import Struct

from .....protocol.types import NO_UUID, Int8, Int32, Uuid
from ...record_format import RecordType
from ..assigned.records import EpochValue, GroupKey, TargetValue, TopicPartitions, assigned_records


class Profile(Struct, kw_only=True):
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    subscribed_topic_names: list[str] = []


class Current(Struct, kw_only=True):
    member_epoch: Int32 = 0
    previous_member_epoch: Int32 = 0
    state: Int8 = 0
    assigned_partitions: list[TopicPartitions] = []


class TopicsKey(GroupKey, frozen=True):
    pass


class Topic(Struct, kw_only=True):
    topic_id: Uuid = NO_UUID
    topic_name: str = ""


class StatefulTopic(Topic, kw_only=True):
    partitions: list[Int32] = []


class Topics(Struct, kw_only=True):
    """The partitions that may have state at a share coordinator. We fill only `initialized`."""

    initializing: list[StatefulTopic] = []
    initialized: list[StatefulTopic] = []
    deleting: list[Topic] = []


ASSIGNED = assigned_records(
    profile=(10, Profile),
    epoch=(11, EpochValue),
    target_epoch=12,
    target=(13, TargetValue),
    current=(14, Current),
)
TOPICS = RecordType(15, TopicsKey, Topics)
