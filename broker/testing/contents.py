"""Turns what a test gives as a key, a value, a time or a topic into what the brokers take."""

import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec

from ..config.first_topics import FirstTopic, read_first_topic
from .arguments import check_types

Data = bytes | str | None
Setting = str | int | float | bool | os.PathLike[str]
Configs = Mapping[str, Setting]
#: In a mapping, each topic has its number of partitions, or a mapping that describes it.
Topics = str | Iterable[str] | Mapping[str, int | Mapping[str, Any]]


def as_text(configs: Configs) -> dict[str, str]:
    check_types(str | int | float | os.PathLike, **configs)
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in configs.items()
    }


def as_bytes(data: object) -> bytes | None:
    """Text becomes UTF-8, and a dict or a list JSON."""
    if data is None or isinstance(data, bytes):
        return data
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, dict | list):
        return msgspec.json.encode(data)
    raise TypeError(
        "Without a schema, a key, value or header is bytes, str, a dict, a list or None, "
        f"not {type(data).__name__}."
    )


def as_milliseconds(time: int | datetime) -> int:
    return round(time.timestamp() * 1000) if isinstance(time, datetime) else time


def read_topics(topics: Topics) -> tuple[list[str], list[FirstTopic]]:
    """The entries for `create.topics`, and the topics that such an entry cannot describe."""
    if not isinstance(topics, Mapping):
        names = [topics] if isinstance(topics, str) else list(topics)
        for name in names:
            check_types(str, topic=name)
        return names, []
    check_types(int | Mapping, **topics)
    return (
        [f"{name}:{count}" for name, count in topics.items() if isinstance(count, int)],
        [_described(name, it) for name, it in topics.items() if isinstance(it, Mapping)],
    )


def _described(name: str, given: Mapping[str, Any]) -> FirstTopic:
    rest = dict(given)
    sizes = {key: rest.pop(key) for key in ("partitions", "replicas") if key in rest}
    check_types(int, **sizes)
    # A seed file says "config", and `create_topic` "configs".
    tables = {key: rest.pop(key) for key in ("config", "configs") if key in rest}
    check_types(Mapping, **tables)
    for key in rest:
        if "." not in key and key != "preallocate":  # the only setting without a dot
            raise ValueError(
                f"The topic {name!r} takes partitions, replicas and settings, not {key!r}."
            )
    configs = {key: value for table in (*tables.values(), rest) for key, value in table.items()}
    return FirstTopic(read_first_topic(name).name, configs=as_text(configs), **sizes)
