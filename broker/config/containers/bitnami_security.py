"""The stores, users and ZooKeeper login that Bitnami's image makes out of its own variables."""

import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from ..environment import key_for
from ..keys.security import EMPTY_COUNTS, listener_keys, under
from ..listeners import protocols_by_name, read_addresses
from ..properties import read_secret
from ..protection import CLIENT_AUTH
from ..values import ConfigError, split_list
from .table import Given, Variables

logger = logging.getLogger(__name__)

#: A pattern for those that are no setting of Kafka's.
OWN_VARIABLES = (
    r"KAFKA_(?:(?:INTER_BROKER|CONTROLLER|ZOOKEEPER)_(?:USER|PASSWORD)"
    r"|CLIENT_(?:USERS|PASSWORDS|LISTENER_NAME|SASL_MECHANISM)|CERTIFICATE_PASSWORD"
    r"|TLS_(?:TYPE|TRUSTSTORE_FILE|(?:\w+_)?CLIENT_AUTH)|ZOOKEEPER_(?:PROTOCOL|TLS_\w+)"
    r"|MOUNTED_CONF_DIR|EXTRA_FLAGS)"
)
_DEFAULT_USER, _DEFAULT_PASSWORD = "user", "bitnami"
_PASSWORD_VARIABLES = ("KAFKA_CLIENT_PASSWORDS", "KAFKA_INTER_BROKER_PASSWORD")
_MODULES = {
    "PLAIN": "org.apache.kafka.common.security.plain.PlainLoginModule",
    "SCRAM-SHA-256": "org.apache.kafka.common.security.scram.ScramLoginModule",
    "SCRAM-SHA-512": "org.apache.kafka.common.security.scram.ScramLoginModule",
}
_NO = ("no", "false", "0")
_JAAS_FILE = "java.security.auth.login.config"

Find = Callable[[str], Path | None]
"""Looks for a file in the image's folders of settings."""


def protect(
    variables: Variables, given: Given, find: Find, has_default_user: bool
) -> dict[str, str]:
    """`given`, and what the variables ask for."""
    settings = dict(given)
    protocols = _listener_protocols(given)
    refuses_plaintext = variables.get("ALLOW_PLAINTEXT_LISTENER", "").lower() in _NO
    if refuses_plaintext and set(protocols.values()) <= {"PLAINTEXT"}:
        raise ConfigError("ALLOW_PLAINTEXT_LISTENER is off, but no listener has TLS or SASL")
    if jaas_file := find("kafka_jaas.conf"):
        settings[_JAAS_FILE] = str(jaas_file)
    if any(protocol.endswith("SSL") for protocol in protocols.values()):
        settings = _stores(variables, given, find) | settings | _client_auth(variables)
    else:
        settings |= _client_auth(variables)  # The start says that they are idle.
    if with_sasl := [name for name, protocol in protocols.items() if protocol.startswith("SASL")]:
        settings.setdefault("sasl.enabled.mechanisms", ",".join(_MODULES))
        settings = _users(variables, settings, with_sasl, has_default_user) | settings
    elif variables.get("KAFKA_CLIENT_PASSWORDS"):
        logger.warning(
            "Ignoring KAFKA_CLIENT_USERS and KAFKA_CLIENT_PASSWORDS: no listener has SASL"
        )
    return (
        _zookeeper_link(variables, find) | settings if given.get("zookeeper.connect") else settings
    )


def _listener_protocols(given: Given) -> dict[str, str]:
    """The protocol of each listener for clients."""
    entries = split_list(given.get("listeners") or given.get("advertised.listeners", ""))
    protocols = protocols_by_name(given.get("listener.security.protocol.map", ""))
    closed = split_list(given.get("controller.listener.names", "CONTROLLER").upper())
    names = list(read_addresses("listeners", entries)) or ["PLAINTEXT"]
    return {name: protocols.get(name, "PLAINTEXT") for name in names if name not in closed}


def _client_auth(variables: Variables) -> dict[str, str]:
    asked = {}
    stronger = [key_for(name.removeprefix("KAFKA_CFG_")) for name in variables]
    for variable, text in variables.items():
        if found := re.fullmatch(r"KAFKA_TLS_(?:(\w+)_)?CLIENT_AUTH", variable):
            own = f"listener.name.{found[1].lower()}." if found[1] else ""
            if own + CLIENT_AUTH not in stronger:
                asked[own + CLIENT_AUTH] = text or ("" if own else "required")
    return {name: text for name, text in asked.items() if text}


def _stores(variables: Variables, given: Given, find: Find) -> dict[str, str]:
    ending = _store_ending(variables, "KAFKA_TLS_TYPE")
    key_store = _key_store("kafka", ending, find)
    settings = {CLIENT_AUTH: "required"} if key_store else {}
    if not _names_a_store(given, "key"):
        settings |= key_store
    named = variables.get("KAFKA_TLS_TRUSTSTORE_FILE")
    if (key_store or named) and not _names_a_store(given, "trust"):
        settings |= _trust_store(named, "kafka", ending, find)
    if password := variables.get("KAFKA_CERTIFICATE_PASSWORD"):
        settings |= {f"ssl.{kind}.password": password for kind in ("key", "keystore", "truststore")}
    return settings


def _zookeeper_stores(variables: Variables, find: Find) -> dict[str, str]:
    own = under("KAFKA_ZOOKEEPER_TLS_", variables)
    ending = _store_ending(variables, "KAFKA_ZOOKEEPER_TLS_TYPE")
    settings = {"ssl.client.enable": "true"} | _key_store("zookeeper", ending, find)
    settings |= _trust_store(own.get("truststore_file"), "zookeeper", ending, find)
    for kind in ("keystore", "truststore"):
        settings[f"ssl.{kind}.password"] = own.get(f"{kind}_password", "")
    if own.get("verify_hostname", "").lower() in _NO:
        settings[EMPTY_COUNTS] = ""
    return {f"zookeeper.{name}": text for name, text in settings.items()}


def _store_ending(variables: Variables, name: str) -> str:
    return "pem" if variables.get(name, "").upper() == "PEM" else "jks"


def _key_store(owner: str, ending: str, find: Find) -> dict[str, str]:
    store, key = (find(f"certs/{owner}.keystore.{each}") for each in (ending, "key"))
    if store and key and ending == "pem":
        files = {"ssl.keystore.key": key, "ssl.keystore.certificate.chain": store}
        return {name: read_secret(path, repr(str(path))) for name, path in files.items()}
    return {"ssl.keystore.location": str(store)} if store else {}


def _trust_store(named: str | None, owner: str, ending: str, find: Find) -> dict[str, str]:
    """The image insists on one, so the system's authorities must not stand in for it."""
    name = f"certs/{owner}.truststore.{ending}"
    if not (path := named or find(name)):
        raise ConfigError(f"Mount /bitnami/kafka/config/{name}; Klamm will not start unprotected")
    return {"ssl.truststore.location": str(path)}


def _names_a_store(given: Given, kind: str) -> bool:
    forms = ("location", "filename", "key", "certificates")
    return any(f"ssl.{kind}store.{form}" in given for form in forms)


def _users(
    variables: Variables, given: Given, listeners: list[str], has_default_user: bool
) -> dict[str, str]:
    """A JAAS entry for each listener and mechanism that has none."""
    named = {name for name, text in variables.items() if text}
    has_jaas = any(name.endswith(("sasl.jaas.config", _JAAS_FILE)) for name in given)
    between_brokers = given.get("inter.broker.listener.name") or given.get(
        "security.inter.broker.protocol", "INTERNAL"
    )
    entries = {}
    for listener in listeners:
        enabled = [name.upper() for name in listener_keys(given, listener).sasl_enabled_mechanisms]
        # Whoever may have users elsewhere, in JAAS or stored for SCRAM, gets no default one.
        by_default = (
            has_default_user
            and not has_jaas
            and ("PLAIN" in enabled or "KAFKA_INTER_BROKER_PASSWORD" in named)
        )
        if not by_default and named.isdisjoint(("KAFKA_CLIENT_USERS", "KAFKA_CLIENT_PASSWORDS")):
            continue
        options = _client_options(variables)
        if listener == between_brokers.upper():
            options |= _broker_options(variables, bool(given.get("zookeeper.connect")), options)
        for mechanism in _MODULES.keys() & enabled:
            has_entry = listener_keys(given, listener, mechanism).sasl_jaas_config
            # As in the image, a JAAS file has the users of PLAIN, and the variables those of SCRAM.
            if mechanism == "PLAIN" and (has_entry or _JAAS_FILE in given):
                continue
            if not has_entry:
                name = f"listener.name.{listener}.{mechanism}.sasl.jaas.config".lower()
                entries[name] = _entry(_MODULES[mechanism], options)
    if any(f'="{_DEFAULT_PASSWORD}"' in entry for entry in entries.values()):
        chosen = " ".join(variables.get(name, "") for name in _PASSWORD_VARIABLES)
        if not has_default_user and _DEFAULT_PASSWORD not in re.split(r"[,;\s]", chosen):
            raise ConfigError(f"A user has no password. Set {' and '.join(_PASSWORD_VARIABLES)}")
        logger.warning(
            "A user has Bitnami's default password, which everyone knows. Set"
            " KAFKA_CLIENT_PASSWORDS and KAFKA_INTER_BROKER_PASSWORD"
        )
    return entries


def _client_options(variables: Variables) -> dict[str, str]:
    users, passwords = (
        re.findall(r"[^,;\s]+", variables.get(name) or default)
        for name, default in (
            ("KAFKA_CLIENT_USERS", _DEFAULT_USER),
            ("KAFKA_CLIENT_PASSWORDS", _DEFAULT_PASSWORD),
        )
    )
    if len(users) != len(passwords):
        raise ConfigError(
            f"KAFKA_CLIENT_USERS has {len(users)} entries, and KAFKA_CLIENT_PASSWORDS"
            f" {len(passwords)}. Commas, semicolons and spaces separate them"
        )
    return {f"user_{user}": password for user, password in zip(users, passwords, strict=True)}


def _broker_options(variables: Variables, has_peers: bool, clients: Given) -> dict[str, str]:
    user = variables.get("KAFKA_INTER_BROKER_USER") or _DEFAULT_USER
    password = variables.get("KAFKA_INTER_BROKER_PASSWORD") or clients.get(f"user_{user}")
    if not password and not has_peers:
        return {}  # A lone broker never logs in, so it needs no account with a known password.
    password = password or _DEFAULT_PASSWORD
    return {"username": user, "password": password, f"user_{user}": password}


def _entry(module: str, options: Mapping[str, str]) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    listed = " ".join(f"{quoted(name)}={quoted(text)}" for name, text in options.items())
    return f"{module} required {listed};"


def _zookeeper_link(variables: Variables, find: Find) -> dict[str, str]:
    user, password = (variables.get(f"KAFKA_ZOOKEEPER_{each}") for each in ("USER", "PASSWORD"))
    # Older images have no variable for the protocol, and log in if they have a user.
    protocol = variables.get("KAFKA_ZOOKEEPER_PROTOCOL") or ("SASL" if user or password else "")
    if protocol not in ("", "PLAINTEXT", "SASL", "SSL", "SASL_SSL"):
        raise ConfigError("KAFKA_ZOOKEEPER_PROTOCOL must be PLAINTEXT, SASL, SSL or SASL_SSL")
    settings = _zookeeper_stores(variables, find) if protocol.endswith("SSL") else {}
    if protocol.startswith("SASL"):
        if not (user and password):
            raise ConfigError(
                "To log in to ZooKeeper, set KAFKA_ZOOKEEPER_USER and KAFKA_ZOOKEEPER_PASSWORD"
            )
        settings["zookeeper.sasl.credentials"] = f"{user}:{password}"
    return settings
