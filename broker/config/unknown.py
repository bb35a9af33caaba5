"""What to say about keys that mean nothing here."""

from collections.abc import Iterable

from .environment import key_for
from .implied import OLDER_KEYS
from .keys.broker import BrokerKeys
from .keys.security import LISTENER_LIMITS, LinkKeys, TlsKeys
from .keys.topic import TopicSettings
from .protection import GUARD_KEYS, LISTENER_GUARD_KEYS, MUST_BE_SPELT_RIGHT, without_listener
from .quorum import QUORUM_KEYS
from .values import ConfigError

_KNOWN = (*BrokerKeys.KEYS, *OLDER_KEYS, *QUORUM_KEYS, *GUARD_KEYS, *LISTENER_GUARD_KEYS)
_FOR_A_LISTENER = (*LinkKeys.KEYS, *LISTENER_LIMITS, *LISTENER_GUARD_KEYS)

# Kafka's own keys that resemble ours, and so must not be taken for typing errors.
_KAFKA_ONLY = (
    "confluent.",
    "control.plane.",
    "controller.quorum.",
    "group.streams.",
    "log.flush.start.",
    "log.message.timestamp.difference.",
    "queued.max.requests",
    "sasl.oauthbearer.jwks.endpoint.retry.",
    "sasl.mechanism.controller.",
    "socket.connection.setup.timeout.max.ms",
    "zookeeper.ssl.protocol",
)


def remarks_on(names: Iterable[str]) -> list[str]:
    """Lines that name each unknown key once, and never a value, which may be a secret.

    Raises ConfigError for what looks like a misspelt request for protection.
    """
    remarks, unused = [], []
    for name in sorted(set(names).difference(_KNOWN)):
        key = without_listener(name)
        if key in _FOR_A_LISTENER or key.removeprefix("zookeeper.") in TlsKeys.KEYS:
            continue
        meant = None if key in _KNOWN else _likely_meant(key)
        if meant in MUST_BE_SPELT_RIGHT:
            raise ConfigError(f"Unknown setting {name!r}: did you mean {meant}?")
        if meant:
            remarks.append(f"Ignoring the unknown setting {name!r}: did you mean {meant}?")
        else:
            unused.append(repr(name))
    if unused:
        remarks.append(f"Ignoring settings that mean nothing here: {', '.join(unused)}")
    return remarks


def _likely_meant(name: str) -> str | None:
    if name.startswith(_KAFKA_ONLY):
        return None
    if name.startswith("KAFKA_"):
        meant = key_for(name.removeprefix("KAFKA_"))
        return f"{meant} (KAFKA_CFG_{name.removeprefix('KAFKA_')})" if meant in _KNOWN else None
    name = name.lower().replace("_", ".")
    if name in TopicSettings.KEYS:
        return TopicSettings.KEYS[name].broker_key
    from difflib import get_close_matches

    return next(iter(get_close_matches(name, _KNOWN, n=1, cutoff=0.87)), None)
