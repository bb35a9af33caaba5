"""Certificates and a password that last for one run, to try clients' security settings with."""

import secrets
import socket
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization

from ..config import Settings
from ..config.listeners import EVERY_INTERFACE, LOOPBACK

_USER = "admin"
_SUBJECT = f"CN={_USER},OU=Throwaway,O=Klamm"
_WITH_PASSWORDS = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN")


class Throwaway:
    """Makes each plaintext listener SASL_SSL, with one super user. Given settings still count."""

    def __init__(self, settings: Settings, folder: str) -> None:
        """Writes the clients' files into `folder`, which only its owner should be able to read."""
        self._password = password = secrets.token_hex(12)
        self._authority, self._client_store = Path(folder, "ca.pem"), Path(folder, "client.pem")
        protocols = {
            each.name: "SASL_SSL"
            if each.security_protocol == "PLAINTEXT"
            else each.security_protocol
            for each in settings.client_listeners
        }
        self._protocol = next(iter(protocols.values()))
        enabled = [name.upper() for name in settings.sasl_enabled_mechanisms]
        self._mechanism = next((n for n in enabled if n in _WITH_PASSWORDS), _WITH_PASSWORDS[0])
        users = f'username="{_USER}" password="{password}" user_{_USER}="{password}"'
        defaults = {
            "sasl.enabled.mechanisms": ",".join(_WITH_PASSWORDS),
            "sasl.mechanism.inter.broker.protocol": self._mechanism,
            "sasl.jaas.config": f"{_jaas('PLAIN', users)} {_jaas('SCRAM', users)}",
        }
        self.settings = settings.replace(
            {name: text for name, text in defaults.items() if name not in settings.given}
            | self._certify(settings)
            | {
                "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
                "super.users": f"User:{_USER};User:{_SUBJECT};{settings.super_users}",
            }
        )

    def _certify(self, settings: Settings) -> dict[str, str]:
        hosts = dict.fromkeys(LOOPBACK)
        for each in settings.client_listeners:
            host = each.advertised_host or each.host
            hosts[socket.getfqdn() if host in EVERY_INTERFACE else host] = None
        authority = trustme.CA(organization_name="Klamm")
        # One certificate serves the brokers, which are each other's clients, and their clients.
        leaf = authority.issue_cert(
            *hosts, common_name=_USER, organization_name="Klamm", organization_unit_name="Throwaway"
        )
        key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,  # the only form that Java reads
            serialization.NoEncryption(),
        )
        certificate = leaf.cert_chain_pems[0].bytes()
        self._authority.write_bytes(authority.cert_pem.bytes())
        self._client_store.write_bytes(key + certificate)
        files = (f"ssl.{a}store.{b}" for a in ("key", "trust") for b in ("location", "filename"))
        return dict.fromkeys(files, "") | {
            "ssl.keystore.key": key.decode(),
            "ssl.keystore.certificate.chain": certificate.decode(),
            "ssl.truststore.certificates": authority.cert_pem.bytes().decode(),
        }

    def client_settings(self, client: str) -> dict[str, str]:
        """For the first listener, under the names of "librdkafka", "java" or "kafka-python"."""
        authority, store = str(self._authority), str(self._client_store)
        user = f'username="{_USER}" password="{self._password}"'
        trust, identity, login = {
            "librdkafka": (
                {"ssl.ca.location": authority},
                {"ssl.certificate.location": store, "ssl.key.location": store},
                {"sasl.username": _USER, "sasl.password": self._password},
            ),
            "java": (
                {"ssl.truststore.type": "PEM", "ssl.truststore.location": authority},
                {"ssl.keystore.type": "PEM", "ssl.keystore.location": store},
                {"sasl.jaas.config": _jaas(self._mechanism, user)},
            ),
            "kafka-python": (
                {"ssl.cafile": authority},
                {"ssl.certfile": store},
                {"sasl.plain.username": _USER, "sasl.plain.password": self._password},
            ),
        }[client]
        found = {"security.protocol": self._protocol}
        if self._protocol.endswith("SSL"):
            found |= trust
        if self._protocol == "SSL":
            return found | identity
        return found | {"sasl.mechanism": self._mechanism} | login


def _jaas(mechanism: str, options: str) -> str:
    module = "plain.PlainLoginModule" if mechanism == "PLAIN" else "scram.ScramLoginModule"
    return f"org.apache.kafka.common.security.{module} required {options};"
