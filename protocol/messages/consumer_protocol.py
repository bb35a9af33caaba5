"""What consumers put in the opaque bytes of JoinGroup and SyncGroup.

Each value starts with a two-byte version. Later versions only add fields at the end, so one
newer than ours is read as our newest.
"""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..codec import Value, decode, encode
from ..decoding import MAX_REQUEST_ITEMS
from ..errors import MalformedMessage
from ..types import Int32, Since

LATEST_VERSION = 3


class TopicPartition(Struct, kw_only=True):
    topic: str = ""
    partitions: list[Int32] = []


class ConsumerProtocolSubscription(Struct, kw_only=True):
    topics: list[str] = []
    user_data: bytes | None = None
    owned_partitions: Annotated[list[TopicPartition], Since(1)] = []
    generation_id: Annotated[Int32, Since(2)] = -1
    rack_id: Annotated[str | None, Since(3)] = None


class ConsumerProtocolAssignment(Struct, kw_only=True):
    assigned_partitions: list[TopicPartition] = []
    user_data: bytes | None = None


def read_version(data: bytes) -> int:
    """The version of a subscription or an assignment, at most LATEST_VERSION."""
    version = int.from_bytes(data[:2], signed=True)
    if len(data) < 2 or version < 0:
        raise MalformedMessage("consumer protocol bytes do not start with a version")
    return min(version, LATEST_VERSION)


def read_subscription(data: bytes) -> ConsumerProtocolSubscription:
    return _read(ConsumerProtocolSubscription, data)


def read_assignment(data: bytes) -> ConsumerProtocolAssignment:
    return _read(ConsumerProtocolAssignment, data)


def write_subscription(value: ConsumerProtocolSubscription, version: int = LATEST_VERSION) -> bytes:
    return version.to_bytes(2) + encode(value, version)


def write_assignment(value: ConsumerProtocolAssignment, version: int = LATEST_VERSION) -> bytes:
    return version.to_bytes(2) + encode(value, version)


def _read(cls: type[Value], data: bytes) -> Value:
    return decode(cls, data, read_version(data), pos=2, max_items=MAX_REQUEST_ITEMS)
