"""How Klamm's own tools ask a broker about consumers that coordinate through ZooKeeper.

Kafka has no call for that, and hangs up on one that it does not know. So a tool first sends a
ListGroups for the made-up state `ZOOKEEPER`, in which Kafka finds no group. Klamm answers it with
such groups, whose protocol type is `ZOOKEEPER` too. Only those are described with this call.
"""

from __future__ import annotations

from msgspec import Struct

from ...protocol.api import Api
from ...protocol.errors import ErrorCode
from ...protocol.types import Int32, Int64

ZOOKEEPER = "zookeeper"


class Member(Struct, kw_only=True):
    member_id: str
    topics: list[str]


class Partition(Struct, kw_only=True):
    topic: str
    index: Int32
    owner: str | None
    offset: Int64  # -1 if it has none


class ZooKeeperGroupRequest(Struct, kw_only=True):
    group_id: str = ""


class ZooKeeperGroupResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    members: list[Member] = []
    partitions: list[Partition] = []


ZOOKEEPER_GROUP = Api(
    20_030, ZooKeeperGroupRequest, ZooKeeperGroupResponse, versions=range(1), flexible_from=0
)
