"""The one place that refuses security settings which this broker cannot honour.

The test is whether Kafka, given the same settings, would protect something that we would leave
open. A key store or a list of mechanisms protects nothing until a listener uses it.
"""

import re
from collections.abc import Mapping, Sequence

from .keys.security import MECHANISMS, STANDARD_AUTHORIZER, LinkKeys, RightsKeys
from .listeners import Listener
from .values import ConfigError

CLIENT_AUTH = "ssl.client.auth"
_KAFKA = "org.apache.kafka.common.security"
UNSIGNED_VALIDATOR = (
    f"{_KAFKA}.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler"
)

# Each key, with the values that ask for no more than we do.
GUARD_KEYS: Mapping[str, tuple[str, ...]] = {
    "authorizer.class.name": (
        STANDARD_AUTHORIZER,
        "kafka.security.authorizer.AclAuthorizer",
        "kafka.security.auth.SimpleAclAuthorizer",
    ),
    "alter.config.policy.class.name": (),
    "create.topic.policy.class.name": (),
    "zookeeper.ssl.crl.enable": ("false",),
    "zookeeper.ssl.ocsp.enable": ("false",),
}
# The same for keys that a listener may have for itself, which count once one is protected.
LISTENER_GUARD_KEYS: Mapping[str, tuple[str, ...]] = {
    "principal.builder.class": (f"{_KAFKA}.authenticator.DefaultKafkaPrincipalBuilder",),
    "sasl.server.callback.handler.class": (
        f"{_KAFKA}.oauthbearer.OAuthBearerValidatorCallbackHandler",
        f"{_KAFKA}.oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
        f"{_KAFKA}.plain.internals.PlainServerCallbackHandler",
        UNSIGNED_VALIDATOR,
    ),
    "sasl.login.callback.handler.class": (
        f"{_KAFKA}.oauthbearer.OAuthBearerLoginCallbackHandler",
        f"{_KAFKA}.oauthbearer.secured.OAuthBearerLoginCallbackHandler",
        f"{_KAFKA}.oauthbearer.internals.unsecured.OAuthBearerUnsecuredLoginCallbackHandler",
    ),
    "sasl.oauthbearer.jwt.validator.class": (
        f"{_KAFKA}.oauthbearer.DefaultJwtValidator",
        f"{_KAFKA}.oauthbearer.BrokerJwtValidator",
    ),
    "security.providers": (),
    "ssl.engine.factory.class": (f"{_KAFKA}.ssl.DefaultSslEngineFactory",),
}
#: A typing error in one of these would leave open what was meant to be closed.
MUST_BE_SPELT_RIGHT = (
    *GUARD_KEYS,
    "security.inter.broker.protocol",
    "zookeeper.ssl.cipher.suites",
    "zookeeper.ssl.client.enable",
    "zookeeper.ssl.truststore.location",
    CLIENT_AUTH,
    "connections.max.reauth.ms",
    "sasl.server.callback.handler.class",
    "sasl.oauthbearer.jwks.endpoint.url",
    "sasl.oauthbearer.expected.audience",
    "sasl.oauthbearer.expected.issuer",
)
# Without its own, a listener takes the broker's or the system's, which may let more clients in.
_MUST_NAME_A_LISTENER = (
    *MUST_BE_SPELT_RIGHT,
    "sasl.enabled.mechanisms",
    "ssl.cipher.suites",
    "ssl.enabled.protocols",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
)
_LISTENER_PREFIX = rf"(?i)^listener\.name\.[^.]+\.(({'|'.join(MECHANISMS)})\.)?"
_SECRET_WORDS = ("password", "secret", "jaas", "credentials")


def without_listener(name: str) -> str:
    """The key that a listener's own setting stands for."""
    return re.sub(_LISTENER_PREFIX, "", name) if name.startswith("listener.name.") else name


def is_security_key(name: str) -> bool:
    # Kerberos's keys are idle, on Kafka too, while no listener offers it. Here none can.
    is_idle = without_listener(name).startswith("sasl.kerberos.")
    return (
        (name.startswith(("ssl.", "sasl.", "listener.name.", "zookeeper.ssl.")) and not is_idle)
        or any(name in keys for keys in (GUARD_KEYS, LISTENER_GUARD_KEYS, RightsKeys.KEYS))
        or any(word in name for word in _SECRET_WORDS)
    )


def idle_security_keys(given: Mapping[str, str], listeners: Sequence[Listener]) -> list[str]:
    """Settings of TLS and logins where no listener has either."""
    if _any_protected(listeners):
        return []
    return [name for name in sorted(given) if without_listener(name) in LinkKeys.KEYS]


def refuse_missing_protection(
    given: Mapping[str, str], listeners: Sequence[Listener], inter_broker_protocol: str
) -> None:
    guards = {**GUARD_KEYS, **(LISTENER_GUARD_KEYS if _any_protected(listeners) else {})}
    for name, value in given.items():
        harmless = guards.get(without_listener(name))
        if harmless is not None and value.lower() not in map(str.lower, harmless):
            raise refusal(f"{name} asks for {value!r}")
    wanted = given.get("security.inter.broker.protocol", "PLAINTEXT")
    if wanted not in ("PLAINTEXT", inter_broker_protocol):
        raise ConfigError(
            f"security.inter.broker.protocol is {wanted}, but the brokers' listener is"
            f" {inter_broker_protocol}; Klamm will not start unprotected"
        )


def misplaced_keys(
    given: Mapping[str, str], listeners: Sequence[Listener], for_controllers: Sequence[str]
) -> list[str]:
    """Settings under a `listener.name.NAME` that is no listener."""
    names = (*(each.name for each in listeners), *for_controllers)
    prefixes = tuple(f"listener.name.{name.lower()}." for name in names)
    return [
        name
        for name in sorted(given)
        if without_listener(name) != name and not name.lower().startswith(prefixes)
    ]


def refuse_misplaced_protection(misplaced: Sequence[str], listeners: Sequence[Listener]) -> None:
    """What is asked of a listener under a wrong name would leave the real one without it."""
    for name in misplaced if _any_protected(listeners) else ():
        if without_listener(name) in _MUST_NAME_A_LISTENER:
            names = ", ".join(each.name for each in listeners)
            raise ConfigError(
                f"{name!r} names none of the listeners ({names}); Klamm will not start unprotected"
            )


def refuse_empty_protection(given: Mapping[str, str], listeners: Sequence[Listener]) -> None:
    """An unset variable leaves an empty value, and the default of this one lets everyone in."""
    if any(each.security_protocol.endswith("SSL") for each in listeners):
        for name, text in given.items():
            if without_listener(name) == CLIENT_AUTH and not text.strip():
                raise ConfigError(f"{name!r} is empty: it must be required, requested or none")


def refusal(request: str) -> ConfigError:
    return ConfigError(f"{request}, which Klamm cannot provide; it will not start unprotected")


def _any_protected(listeners: Sequence[Listener]) -> bool:
    return any(each.security_protocol != "PLAINTEXT" for each in listeners)
