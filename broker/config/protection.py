"""The one place that refuses security settings which this broker cannot honour.

The test is whether Kafka, given the same settings, would protect something that we would leave
open. A key store or a list of mechanisms protects nothing until a listener uses it.
"""

from collections.abc import Mapping, Sequence

from .listeners import Listener
from .values import ConfigError

# Each key, with the values that ask for no protection.
GUARD_KEYS: Mapping[str, tuple[str, ...]] = {
    "authorizer.class.name": (),
    "alter.config.policy.class.name": (),
    "create.topic.policy.class.name": (),
    "security.inter.broker.protocol": ("plaintext",),
    "zookeeper.ssl.client.enable": ("false",),
}
_SECURITY_PREFIXES = ("ssl.", "sasl.", "listener.name.", "super.users", "allow.everyone.")


def is_security_key(name: str) -> bool:
    return name in GUARD_KEYS or name.startswith(_SECURITY_PREFIXES)


def refuse_missing_protection(given: Mapping[str, str], listeners: Sequence[Listener]) -> None:
    for listener in listeners:
        if listener.security_protocol != "PLAINTEXT":
            raise _refusal(f"The listener {listener.name} asks for {listener.security_protocol}")
    for name, harmless in GUARD_KEYS.items():
        if name in given and given[name].lower() not in harmless:
            raise _refusal(f"{name} asks for {given[name]!r}")


def _refusal(request: str) -> ConfigError:
    return ConfigError(f"{request}, which Klamm cannot provide; it will not start unprotected")
