"""One broker's settings: what it was started with, under what the admin API has changed."""

import logging
import os
from collections.abc import Mapping
from typing import TypeVar, cast
from weakref import WeakValueDictionary

from ...protocol.errors import ErrorCode, KafkaError
from .first_topics import read_first_topic
from .implied import ID_KEYS, implied_settings
from .keys.broker import BrokerKeys
from .keys.group import GroupSettings
from .keys.legacy import RemovedKeys
from .keys.security import EMPTY_COUNTS, LISTENER_LIMITS
from .keys.topic import OlderTopicSettings, OldestTopicSettings, TopicSettings
from .listeners import client_listeners, inter_broker_listener
from .overrides import Overrides
from .protection import (
    idle_security_keys,
    misplaced_keys,
    refuse_empty_protection,
    refuse_misplaced_protection,
    refuse_missing_protection,
    without_listener,
)
from .providers import fill_placeholders
from .quorum import QUORUM_KEYS, refuse_quorum
from .releases import KLAMM, RELEASES
from .unknown import remarks_on
from .values import INT_MAX, ConfigError

logger = logging.getLogger(__name__)

Kind = TypeVar("Kind", bound=Overrides)

_STANDS_IN_FOR = {name: key for key in BrokerKeys.KEYS.values() for name, _ in key.synonyms}
_ORDERED = (
    ("log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"),
    ("group.min.session.timeout.ms", "group.max.session.timeout.ms"),
    # Else a follower that waits for records would be taken for a dead one.
    ("replica.fetch.wait.max.ms", "replica.lag.time.max.ms"),
    ("replica.fetch.wait.max.ms", "replica.socket.timeout.ms"),
)

_TOPIC_TABLES: dict[str, type[TopicSettings]] = {
    "newest": TopicSettings,
    "older": OlderTopicSettings,
    "oldest": OldestTopicSettings,
}


class Settings(BrokerKeys):
    """Read a setting where it is used: a dynamic change updates this object in place, and with
    it every TopicSettings and GroupSettings that it has handed out."""

    def __init__(self, given: Mapping[str, str]) -> None:
        # An empty value, as an unset variable in a compose file leaves, asks for the default.
        self.given = {
            name: text.strip()
            for name, text in given.items()
            if text.strip()
            or name.endswith(("log.cleanup.policy", "topic.name.prefix", EMPTY_COUNTS))
        }
        """What the broker was started with, unknown keys included."""
        spelt_out = self.given | implied_settings(self.given)
        self.static = {name: text for name, text in spelt_out.items() if name in self.KEYS}
        self.cluster_wide: Mapping[str, str] = {}
        self.per_broker: Mapping[str, str] = {}
        like = self.resolve(self.KEYS["like.kafka"], [self.static])
        self.release = RELEASES[like] if like else KLAMM
        self.behaviour = self.release.behaviour
        self.topic_kind = _TOPIC_TABLES[self.release.topic_table]
        self._refresh({**self.release.defaults, **self.static})
        refuse_quorum(self, self.given)
        if not self.data_dir:
            raise ConfigError("log.dirs must begin with a directory")
        self.client_listeners = client_listeners(self)
        self.inter_broker_listener = inter_broker_listener(self, self.client_listeners)
        protocols = {each.name: each.security_protocol for each in self.client_listeners}
        self.inter_broker_protocol = protocols[self.inter_broker_listener]
        refuse_missing_protection(self.given, self.client_listeners, self.inter_broker_protocol)
        refuse_empty_protection(given, self.client_listeners)
        self._misplaced = misplaced_keys(
            self.given, self.client_listeners, self.controller_listener_names
        )
        refuse_misplaced_protection(self._misplaced, self.client_listeners)
        self.first_topics = [read_first_topic(entry) for entry in self.create_topics if entry]
        self._plain_topic = self.topic_kind(self, {})
        self._plain_group = GroupSettings(self, {})
        self._derived: WeakValueDictionary[object, Overrides] = WeakValueDictionary()
        self.check()

    @classmethod
    def parse(cls, given: Mapping[str, str]) -> "Settings":
        """Settings as a user gave them. Logs what it ignores, and raises ConfigError."""
        return cls.parse_filled(fill_placeholders(given, os.environ))

    @classmethod
    def parse_filled(cls, given: Mapping[str, str]) -> "Settings":
        """The same, once the config providers have done their work."""
        settings = cls(given)
        for remark in remarks_on(settings.given):
            logger.warning("%s", remark)
        for name in RemovedKeys.KEYS:
            if name in settings.given and not settings.release.has_key(name):
                logger.warning("Ignoring %r, which Kafka 4.0 removed", name)
        if any(settings.log_dirs[1:]):
            logger.warning(
                "log.dirs names several directories; all data goes in %r", settings.data_dir
            )
        return settings

    def warn_of_idle_keys(self) -> None:
        """Not part of `parse`: `--secure` and the admin API change the listeners after that."""
        idle = idle_security_keys(self.given, self.client_listeners)
        for names, reason in (
            (idle, "every listener is open and unencrypted"),
            ([name for name in self._misplaced if name not in idle], "no listener has that name"),
        ):
            if names:
                logger.warning("Ignoring %s: %s", ", ".join(map(repr, names)), reason)

    def replace(self, changes: Mapping[str, str]) -> "Settings":
        """New settings: those that this broker was started with, and `changes`."""
        # Those describe the node that was checked at the start, whatever id the new one has.
        kept = {name: text for name, text in self.given.items() if name not in QUORUM_KEYS}
        return Settings(overlay(kept, changes))

    @property
    def data_dir(self) -> str:
        return self.log_dirs[0]

    def topic(self, overrides: Mapping[str, str]) -> TopicSettings:
        return self._shared(self.topic_kind, overrides) if overrides else self._plain_topic

    def group(self, overrides: Mapping[str, str]) -> GroupSettings:
        return self._shared(GroupSettings, overrides) if overrides else self._plain_group

    def listener_limit(self, listener: str, key: str) -> int:
        """What one of LISTENER_LIMITS is for that listener alone."""
        name = f"listener.name.{listener.lower()}.{key}"
        for layer in (self.per_broker, self.cluster_wide, self.given):
            if name in layer:
                return int(self.KEYS[key].read(layer[name]))
        return INT_MAX

    def apply_dynamic(self, cluster_wide: Mapping[str, str], per_broker: Mapping[str, str]) -> None:
        """Puts the broker configs of the cluster's metadata into effect."""
        if cluster_wide == self.cluster_wide and per_broker == self.per_broker:
            return
        touched = {**self.cluster_wide, **self.per_broker, **cluster_wide, **per_broker}
        self.cluster_wide, self.per_broker = cluster_wide, per_broker
        self._refresh(touched)
        for derived in (self._plain_topic, self._plain_group, *self._derived.values()):
            derived.refresh(self)

    def check(self) -> None:
        """Raises ConfigError for values that are allowed one by one, but not together."""
        if self.log_retention_ms == 0:
            raise ConfigError(
                "log.retention.ms, .minutes or .hours is 0, which would delete every record;"
                " -1 keeps them for ever"
            )
        if self.max_connections_per_ip == 0 and not self.max_connections_per_ip_overrides:
            raise ConfigError(
                "max.connections.per.ip is 0 and has no overrides, so nobody could connect"
            )
        for layer in (self.per_broker, self.cluster_wide, self.given):
            for name, text in layer.items():
                if (key := without_listener(name)) in LISTENER_LIMITS:
                    self.KEYS[key].read(text)
        for lower, upper in _ORDERED:
            if self.value_of(lower) > self.value_of(upper):
                raise ConfigError(f"{lower} ({self.value_of(lower)}) must not exceed {upper}")
        self._plain_group.check(self)

    def _refresh(self, names: Mapping[str, str]) -> None:
        layers = (self.per_broker, self.cluster_wide, self.static, self.release.defaults)
        for name in names:
            for key in (self.KEYS.get(name), _STANDS_IN_FOR.get(name)):
                if key:
                    setattr(self, key.attribute, self.resolve(key, layers))

    def _shared(self, kind: type[Kind], overrides: Mapping[str, str]) -> Kind:
        identity = (kind, frozenset(overrides.items()))
        derived = self._derived.get(identity)
        if derived is None:
            derived = self._derived[identity] = kind(self, overrides)
        return cast(Kind, derived)


def overlay(weaker: Mapping[str, str], stronger: Mapping[str, str]) -> dict[str, str]:
    """Both sets of settings. An id in the stronger replaces the other's under either name."""
    replaced = () if stronger.keys().isdisjoint(ID_KEYS) else ID_KEYS
    return {name: text for name, text in weaker.items() if name not in replaced} | dict(stronger)


def check_overrides(
    kind: type[Overrides],
    broker: Settings,
    overrides: Mapping[str, str | None],
    is_new: bool = False,
) -> None:
    """Raises INVALID_CONFIG unless a topic or group may be given `overrides`."""
    try:
        for name, text in overrides.items():
            if text is None:
                raise ConfigError(f"Null value not supported for {kind.KIND} config {name[:200]!r}")
            if not broker.release.has_key(name):
                raise ConfigError(f"Unknown {kind.KIND} config name: {name[:200]!r}")
        kind(broker, cast(Mapping[str, str], overrides)).check(broker)
    except ConfigError as error:
        code = ErrorCode.INVALID_CONFIG
        are_known = all(name in kind.KEYS and broker.release.has_key(name) for name in overrides)
        if broker.behaviour.calls_bad_configs_invalid_requests and are_known and not is_new:
            code = ErrorCode.INVALID_REQUEST
        raise KafkaError(code, str(error)) from None


def check_topic_overrides(broker: Settings, overrides: Mapping[str, str | None]) -> None:
    """Raises INVALID_CONFIG unless a topic may be given `overrides`."""
    check_overrides(broker.topic_kind, broker, overrides, is_new=True)
