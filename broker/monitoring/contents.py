"""Finds the topics, groups and errors in any message, by the names of its fields."""

from collections.abc import Callable, Iterator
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
_GROUP_LISTS = ("groups", "group_ids", "groups_names", "coordinator_keys")
_GROUP_KEY_TYPE = 0
#: Stands for an item that names none, such as one with an unknown topic id.
_NO_PARTITION = ("", -1)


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


def partitions_in(
    request: Struct, image: Image, topic: str | None = None
) -> Iterator[tuple[str, int]]:
    for field in _lists(type(request)):
        for item in getattr(request, field) or ():
            if topic is not None:
                if (index := _index(field, item)) is not None:
                    yield topic, index
            elif isinstance(item, Struct):
                yield from partitions_in(item, image, _topic(field, item, image))


def with_partitions(
    request: Struct, image: Image, kept: Callable[[str, int], bool], topic: str | None = None
) -> Struct:
    """A copy with only the partitions that are `kept`, and without the topics left empty."""

    def narrowed(field: str) -> Iterator[object]:
        for item in getattr(request, field):
            if topic is not None:
                if (index := _index(field, item)) is None or kept(topic, index):
                    yield item
            elif isinstance(item, Struct):
                name = _topic(field, item, image)
                if any(kept(*each) for each in partitions_in(item, image, name)):
                    yield with_partitions(item, image, kept, name)
                elif kept(*_NO_PARTITION) and not any(partitions_in(item, image, name)):
                    yield item
            else:
                yield item

    fields = [field for field in _lists(type(request)) if getattr(request, field)]
    return replace(request, **{field: list(narrowed(field)) for field in fields})


def groups_in(request: Any) -> Iterator[str]:
    if getattr(request, "key_type", _GROUP_KEY_TYPE) != _GROUP_KEY_TYPE:
        return  # A FindCoordinator for something else.
    if group := _first(request, ("group_id", "key")):
        yield group
    for field in _GROUP_LISTS:
        for item in getattr(request, field, None) or ():
            yield from groups_of_item(field, item)


def groups_of_item(field: str, item: Any) -> list[str]:
    if field not in _GROUP_LISTS:
        return []
    return [item if isinstance(item, str) else item.group_id]


def errors_in(
    message: Struct, image: Image, topic: str | None = None, partition: int | None = None
) -> Iterator[tuple[ErrorCode, str | None, int | None, str | None]]:
    """Each error code of a response, the topic and partition that it is about, and its message."""
    for field in error_fields(type(message)):
        if code := getattr(message, field):
            yield code, topic, partition, getattr(message, field.replace("code", "message"), None)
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


def _index(field: str, item: object) -> int | None:
    if "partition" not in field:
        return None
    return item if isinstance(item, int) else _first(item, _PARTITION_INDEXES)


def _is_topic(field: str, item: object) -> bool:
    return "topic" in field or "Topic" in type(item).__name__ or hasattr(item, "topic")


def _first(item: object, fields: tuple[str, ...]) -> Any:
    return next((getattr(item, field) for field in fields if hasattr(item, field)), None)
