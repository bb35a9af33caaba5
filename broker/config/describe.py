"""Settings as DescribeConfigs reports them: each value with where it came from."""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from functools import cache
from itertools import dropwhile

import msgspec

from .listener_changes import listeners_key
from .overrides import Overrides
from .settings import Settings
from .table import Key
from .values import ValueType, write_value


class Source(IntEnum):
    TOPIC = 1
    BROKER = 2
    CLUSTER = 3
    STATIC = 4
    DEFAULT = 5
    GROUP = 8


Layers = Mapping[Source, Mapping[str, str]]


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


def describe_broker_configs(settings: Settings) -> list[Described]:
    """Every setting of this broker, and the unknown keys that the admin API has stored."""
    listed = (n for n, key in settings.KEYS.items() if not key.internal or n in settings.static)
    known, layers = filter(settings.release.has_key, listed), _layers(settings)
    names = dict.fromkeys((*known, *settings.cluster_wide, *settings.per_broker))
    return [_describe_broker_key(settings, name, layers) for name in names]


def describe_cluster_configs(settings: Settings) -> list[Described]:
    """Only what the admin API has set for all brokers."""
    given = _cluster_wide(settings)
    return [_describe_broker_key(settings, name, {Source.CLUSTER: given}) for name in given]


def _describe(settings: Settings, values: Overrides, source: Source) -> Iterator[Described]:
    layers = _layers(settings)
    for name, key in values.KEYS.items():
        value = write_value(values.described(name))
        synonyms = _synonyms(settings.KEYS[key.broker_key], layers) if key.broker_key else []
        if name in values.overrides:
            synonyms.insert(0, Synonym(name, value, source))
        elif key.internal or not settings.release.has_key(name):
            continue
        yield Described(key, value, False, synonyms)


def _describe_broker_key(settings: Settings, name: str, layers: Layers) -> Described:
    # Nothing is known of an unknown key, so, as in Kafka, it is treated as a secret.
    key = (
        settings.KEYS.get(name)
        or listeners_key(name)
        or Key(ValueType.PASSWORD, None, "Has no effect.", name=name)
    )
    synonyms = _synonyms(key, layers)
    return Described(key, synonyms[0].value if synonyms else None, not key.dynamic, synonyms)


def _cluster_wide(settings: Settings) -> Mapping[str, str]:
    """From 4.1 a new Kafka cluster stores its min.insync.replicas there (KIP-966)."""
    if settings.behaviour.has_min_isr_per_broker:
        return settings.cluster_wide
    name = "min.insync.replicas"
    return {
        name: str(settings.resolve(settings.KEYS[name], [settings.static])),
        **settings.cluster_wide,
    }


def _layers(settings: Settings) -> Layers:
    return {
        Source.BROKER: settings.per_broker,
        Source.CLUSTER: _cluster_wide(settings),
        Source.STATIC: settings.static,
        Source.DEFAULT: {**_defaults(), **settings.release.defaults},
    }


@cache
def _defaults() -> dict[str, str]:
    texts = {name: write_value(key.default) for name, key in Settings.KEYS.items()}
    return {name: text for name, text in texts.items() if text is not None}


def _synonyms(key: Key, layers: Layers) -> list[Synonym]:
    found = (
        Synonym(name, None if key.sensitive else layer[name], source)
        for source, layer in layers.items()
        for name in (key.name, *(name for name, _ in key.synonyms))
        if name in layer
    )
    # Kafka's list starts at the key's own name: a topic's retention.ms counts as a default even
    # where log.retention.hours gives it. Tools that copy what is not a default rely on that.
    return list(dropwhile(lambda synonym: synonym.name != key.name, found))
