"""What a TLS listener has read from its stores, and whether new ones may take their place."""

import logging
import ssl
from contextlib import suppress

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from ..config import ConfigError, Listener, Settings
from ..config.keys.security import listener_keys, under
from .stores import read_authorities, read_identity
from .tls import server_context

logger = logging.getLogger(__name__)

# More than any handshake takes.
_FLIGHTS = 10


class Certificates:
    """Raises ConfigError when it is made."""

    def __init__(self, settings: Settings, listener: Listener) -> None:
        name = listener.name
        self._keys = keys = listener_keys(settings.given, name)
        # Beside SASL only the listener's own setting counts (KIP-684).
        asks = listener.security_protocol == "SSL" or "ssl.client.auth" in under(
            f"listener.name.{name}.", settings.given
        )
        identity = read_identity(keys)
        if identity is None:
            raise ConfigError(
                f"The listener {name} needs ssl.keystore.location, or ssl.keystore.key and"
                " ssl.keystore.certificate.chain; Klamm will not start unprotected."
            )
        client_auth = keys.ssl_client_auth.lower()
        if client_auth != "none" and not asks:
            logger.warning(
                "As in Kafka, %s asks for no certificates beside its logins, unless"
                " listener.name.%s.ssl.client.auth is set.",
                *(name, name.lower()),
            )
        elif client_auth != "none" and read_authorities(keys) is None:
            logger.warning(
                "%s has no trust store, so it takes a certificate from any authority that this"
                " system trusts.",
                name,
            )
        self.context = server_context(keys, identity, client_auth if asks else "none")
        self._certificate = identity[1][0]
        self._peers_trust: list[x509.Certificate] | None = None
        if name == settings.inter_broker_listener:
            with suppress(ConfigError):  # A lone broker has no use for them.
                self._peers_trust = read_authorities(keys)

    def check_successor(self, new: "Certificates") -> None:
        """As Kafka does: clients must still know the broker, and so must brokers of either age."""
        ours, theirs = self._certificate, new._certificate
        same_name = ours.subject.rfc4514_string().lower() == theirs.subject.rfc4514_string().lower()
        if not (same_name or self._keys.ssl_allow_dn_changes):
            raise ConfigError("The new certificate has another subject; see ssl.allow.dn.changes.")
        if not (_hosts(ours) <= _hosts(theirs) or self._keys.ssl_allow_san_changes):
            raise ConfigError("The new certificate lacks a host name; see ssl.allow.san.changes.")
        # An expired certificate must not stand in the way of its own replacement.
        pairs = [(self, new), (new, new), *([(new, self)] if self._trusts(self) else [])]
        if self._peers_trust and not all(client._trusts(server) for client, server in pairs):
            raise ConfigError(
                "Brokers with the old stores and brokers with the new would not trust each other."
                " Add an authority to the trust store before its first certificate is used."
            )

    def _trusts(self, other: "Certificates") -> bool:
        if not self._peers_trust:
            return False
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        trusted = b"".join(each.public_bytes(Encoding.DER) for each in self._peers_trust)
        context.load_verify_locations(cadata=trusted)
        there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
        client, server = context.wrap_bio(back, there), other.context.wrap_bio(there, back, True)
        with suppress(ssl.SSLCertVerificationError):
            for _ in range(_FLIGHTS):
                try:
                    client.do_handshake()
                    break
                except ssl.SSLWantReadError:
                    try:
                        server.do_handshake()
                    except ssl.SSLWantReadError:
                        pass
                    except ssl.SSLError:  # It wants a certificate, after its own was taken.
                        break
            return True
        return False


def _hosts(certificate: x509.Certificate) -> set[x509.GeneralName]:
    try:
        return set(
            certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        )
    except (x509.ExtensionNotFound, ValueError):
        return set()
