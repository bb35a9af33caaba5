"""What a client needs in order to connect: a broker to its peers, or a command to a broker."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ...protocol.api import Api
from ...protocol.errors import ErrorCode
from ...protocol.messages.sasl_authenticate import SASL_AUTHENTICATE, SaslAuthenticateRequest
from ...protocol.messages.sasl_handshake import SASL_HANDSHAKE, SaslHandshakeRequest
from ..config import ConfigError, Settings
from ..config.keys.network import SECURITY_PROTOCOLS
from ..config.keys.security import EMPTY_COUNTS, MECHANISMS, LinkKeys, listener_keys
from ..config.providers import fill_placeholders
from ..host.transport import Transport
from . import plain, scram
from .exchange import LoginFailed, Prove
from .files import read_file
from .jaas import Options, options_for

if TYPE_CHECKING:
    from ssl import SSLContext


def jaas_sections(listener: str) -> tuple[str, ...]:
    return f"{listener.lower()}.KafkaServer", "KafkaServer"


class Credentials:
    """Reads its files when it is made, and raises ConfigError."""

    def __init__(self, protocol: str, keys: LinkKeys, mechanism: str, options: Options) -> None:
        self._mechanism = mechanism
        self._prove = _prover(keys, mechanism, options) if mechanism else None
        self._context: SSLContext | None = None
        if protocol.endswith("SSL"):
            from .tls import client_context

            self._context = client_context(keys)

    @classmethod
    def from_properties(cls, properties: Mapping[str, str]) -> "Credentials":
        """From a Kafka client's settings, under Java's names or librdkafka's."""
        filled = fill_placeholders(properties, os.environ)
        given = {name: text for name, text in filled.items() if text or name == EMPTY_COUNTS}
        protocol = given.get("security.protocol", "PLAINTEXT").upper()
        if protocol not in SECURITY_PROTOCOLS:
            raise ConfigError(f"security.protocol must be one of {', '.join(SECURITY_PROTOCOLS)}.")
        keys = LinkKeys([given, _in_javas_names(given)])
        if not protocol.startswith("SASL"):
            return cls(protocol, keys, "", {})
        named = given.get("sasl.mechanism") or given.get("sasl.mechanisms")
        mechanism = _known("sasl.mechanism", named, MECHANISMS)
        bare = {name: given.get(f"sasl.{name}", "") for name in ("username", "password")}
        return cls(protocol, keys, mechanism, options_for(keys, mechanism, ["KafkaClient"]) or bare)

    @classmethod
    def of_broker(cls, settings: Settings) -> "Credentials":
        """Those that a broker shows on the others' inter-broker listener."""
        listener, protocol = settings.inter_broker_listener, settings.inter_broker_protocol
        keys = listener_keys(settings.given, listener)
        if not protocol.startswith("SASL"):
            return cls(protocol, keys, "", {})
        mechanism = _known(
            "sasl.mechanism.inter.broker.protocol",
            keys.sasl_mechanism_inter_broker_protocol,
            [name.upper() for name in keys.sasl_enabled_mechanisms if name.upper() in MECHANISMS],
        )
        keys = listener_keys(settings.given, listener, mechanism)
        return cls(protocol, keys, mechanism, options_for(keys, mechanism, jaas_sections(listener)))

    @classmethod
    def for_probe(cls, protocol: str, keys: LinkKeys) -> "Credentials":
        """For a health check on the listener with these keys.

        It sends no secret and believes nothing that it is told, so any certificate will do.
        """
        keys.ssl_endpoint_identification_algorithm = ""
        probe = cls(protocol, keys, "", {})
        if probe._context is not None:
            from ssl import CERT_NONE

            probe._context.verify_mode = CERT_NONE
        return probe

    async def encrypt(self, transport: Transport, host: str) -> Transport:
        """The connection to use from here on. If this fails, it has closed `transport`."""
        if self._context is None:
            return transport
        from .tls import TlsTransport

        try:
            secured = TlsTransport(transport, self._context, host)
            await secured.handshake()
        except BaseException:
            transport.close()
            raise
        return secured

    async def log_in(self, request: Callable[[Api[Any, Any], Any], Awaitable[Any]]) -> int:
        """Returns how many milliseconds the login lasts, or 0. Raises LoginFailed."""
        lifetime_ms = 0

        async def ask(token: bytes) -> bytes:
            nonlocal lifetime_ms
            reply = await request(SASL_AUTHENTICATE, SaslAuthenticateRequest(auth_bytes=token))
            if reply.error_code:
                raise LoginFailed(f"The broker refused the login: {reply.error_message!r}")
            lifetime_ms = reply.session_lifetime_ms
            return bytes(reply.auth_bytes)

        if self._prove is not None:
            offer = await request(SASL_HANDSHAKE, SaslHandshakeRequest(mechanism=self._mechanism))
            if offer.error_code is ErrorCode.UNSUPPORTED_SASL_MECHANISM:
                raise LoginFailed(f"The broker offers {offer.mechanisms}, not {self._mechanism}.")
            if offer.error_code:
                raise LoginFailed("The broker takes no login on this port.")
            await self._prove(ask)
        return lifetime_ms


def _known(key: str, mechanism: str | None, choices: Sequence[str]) -> str:
    if mechanism is None or mechanism.upper() not in choices:
        raise ConfigError(f"{key} must be one of {', '.join(choices)}.")
    return mechanism.upper()


def _prover(keys: LinkKeys, mechanism: str, options: Options) -> Prove:
    if mechanism == "OAUTHBEARER":
        from .oauth import TokenSource

        return TokenSource(keys, options).prove
    user, password = options.get("username"), options.get("password")
    if not user or not password:
        raise ConfigError(
            f"To log in with {mechanism}, sasl.jaas.config needs username and password."
        )
    if mechanism == "PLAIN":
        return partial(plain.prove, user, password)
    return partial(scram.prove, mechanism, user, password)


_LIBRDKAFKA_NAMES = {
    "ssl.ca.location": "ssl.truststore.location",
    "ssl.ca.pem": "ssl.truststore.certificates",
    "ssl.key.pem": "ssl.keystore.key",
    "ssl.certificate.pem": "ssl.keystore.certificate.chain",
    "sasl.oauthbearer.client.id": "sasl.oauthbearer.client.credentials.client.id",
    "sasl.oauthbearer.client.secret": "sasl.oauthbearer.client.credentials.client.secret",
}
_LIBRDKAFKA_FILES = {
    "ssl.key.location": "ssl.keystore.key",
    "ssl.certificate.location": "ssl.keystore.certificate.chain",
}


def _in_javas_names(given: Mapping[str, str]) -> dict[str, str]:
    return {java: given[name] for name, java in _LIBRDKAFKA_NAMES.items() if name in given} | {
        java: read_file(given[name], repr(given[name])).decode(errors="replace")
        for name, java in _LIBRDKAFKA_FILES.items()
        if name in given
    }
