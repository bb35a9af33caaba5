"""Topics to create at the start, as `create.topics` lists them."""

import re

import msgspec

from .values import ConfigError

_ENTRY = r"([\w.-]+)(?::([1-9]\d{0,8})(?::([1-9]\d{0,3})(?::(compact|delete))?)?)?"


class FirstTopic(msgspec.Struct, frozen=True):
    name: str
    partitions: int = -1  # -1 stands for the broker's default
    replicas: int = -1
    configs: dict[str, str] = {}


def read_first_topic(entry: str) -> FirstTopic:
    match = re.fullmatch(_ENTRY, entry, re.ASCII)
    if not match:
        raise ConfigError(
            f"The topic to create, {entry!r}, is not NAME[:PARTITIONS[:REPLICAS[:CLEANUP_POLICY]]]"
        )
    name, partitions, replicas, policy = match.groups()
    configs = {"cleanup.policy": policy} if policy else {}
    return FirstTopic(name, int(partitions or -1), int(replicas or -1), configs)
