"""Finds the topics and the errors in any message, by the names that the declarations give them."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ...protocol.acl import ResourceType
from ...protocol.errors import ErrorCode
from ...protocol.types import NO_UUID
from ..metadata.image import Image

_TOPIC_NAMES = ("name", "topic", "topic_name")
_PARTITION_INDEXES = ("partition_index", "partition", "index", "partition_id")


def topics_in(message: Struct, image: Image) -> Iterator[str]:
    for field in _lists(type(message)):
        for item in getattr(message, field) or ():
            yield from topics_of_item(field, item, image)


def topics_of_item(field: str, item: object, image: Image) -> Iterator[str]:
    """The topic that an item of a list stands for, or else those that it holds."""
    if topic := _topic(field, item, image):
        yield topic
    elif isinstance(item, Struct):
        yield from topics_in(item, image)


def errors_in(
    message: Struct, image: Image, topic: str | None = None, partition: int | None = None
) -> Iterator[tuple[ErrorCode, str | None, int | None]]:
    """Each error code of a response, with the topic and the partition that it is about."""
    for field in error_fields(type(message)):
        if code := getattr(message, field):
            yield code, topic, partition
    for field in _lists(type(message)):
        for item in getattr(message, field) or ():
            if not isinstance(item, Struct):
                break
            if topic is None:
                yield from errors_in(item, image, _topic(field, item, image))
            else:
                yield from errors_in(item, image, topic, _first(item, _PARTITION_INDEXES))


def detached(value: Any) -> Any:
    """A copy of a request that no handler changes, and that needs no connection's buffer."""
    if isinstance(value, Struct):
        fields = value.__struct_fields__
        return replace(value, **{field: detached(getattr(value, field)) for field in fields})
    if isinstance(value, list):
        return [detached(item) for item in value]
    return bytes(value) if isinstance(value, memoryview) else value


@cache
def error_fields(kind: type[Struct]) -> list[str]:
    return [field for field in kind.__struct_fields__ if field.endswith("error_code")]


@cache
def _lists(kind: type[Struct]) -> list[str]:
    """A fetch session's forgotten topics are those that the request is not about."""
    return [
        field
        for field, hint in kind.__annotations__.items()
        if "list[" in str(hint) and not field.startswith("forgotten")
    ]


def _topic(field: str, item: object, image: Image) -> str | None:
    if isinstance(item, str):
        return item if "topic" in field else None
    if getattr(item, "resource_type", None) == ResourceType.TOPIC:
        return getattr(item, "resource_name", None)
    if known := image.topics_by_id.get(getattr(item, "topic_id", NO_UUID)):
        return known.name
    name: str | None = _first(item, _TOPIC_NAMES) if _is_topic(field, item) else None
    return name


def _is_topic(field: str, item: object) -> bool:
    return "topic" in field or "Topic" in type(item).__name__ or hasattr(item, "topic")


def _first(item: object, fields: tuple[str, ...]) -> Any:
    return next((getattr(item, field) for field in fields if hasattr(item, field)), None)
