"""Settings as DescribeConfigs reports them: each value with where it came from."""

from collections.abc import Iterator, Mapping
from enum import IntEnum

import msgspec

from .overrides import Overrides
from .settings import Settings
from .table import Key
from .values import write_value


class Source(IntEnum):
    TOPIC = 1
    BROKER = 2
    CLUSTER = 3
    STATIC = 4
    DEFAULT = 5
    GROUP = 8


class Synonym(msgspec.Struct, frozen=True):
    name: str
    value: str | None
    source: Source


class Described(msgspec.Struct, frozen=True):
    key: Key
    value: str | None
    """None for a sensitive setting."""
    read_only: bool
    synonyms: list[Synonym]
    """Each place that gives it a value, the strongest first."""

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def sensitive(self) -> bool:
        return self.key.sensitive

    @property
    def source(self) -> Source:
        return self.synonyms[0].source if self.synonyms else Source.DEFAULT


def describe_topic_configs(settings: Settings, overrides: Mapping[str, str]) -> list[Described]:
    return list(_describe(settings, settings.topic(overrides), Source.TOPIC))


def describe_group_configs(settings: Settings, overrides: Mapping[str, str]) -> list[Described]:
    return list(_describe(settings, settings.group(overrides), Source.GROUP))


def _describe(settings: Settings, values: Overrides, source: Source) -> Iterator[Described]:
    for name, key in values.KEYS.items():
        value = write_value(getattr(values, key.attribute))
        synonyms = _synonyms(settings, settings.KEYS[key.broker_key]) if key.broker_key else []
        if name in values.overrides:
            synonyms.insert(0, Synonym(name, value, source))
        elif key.internal:
            continue
        yield Described(key, value, False, synonyms)


def _synonyms(settings: Settings, key: Key) -> list[Synonym]:
    layers = (
        (settings.per_broker, Source.BROKER),
        (settings.cluster_wide, Source.CLUSTER),
        (settings.static, Source.STATIC),
    )
    found = []
    for name in (key.name, *(name for name, _ in key.synonyms)):
        for layer, source in layers:
            if name in layer:
                found.append(Synonym(name, None if key.sensitive else layer[name], source))
        if settings.KEYS[name].default is not None:
            found.append(Synonym(name, write_value(settings.KEYS[name].default), Source.DEFAULT))
    return found
