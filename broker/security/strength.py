"""Which cipher suites and certificates a TLS connection may use.

The ssl module cannot choose among the suites of TLS 1.3, and OpenSSL has no security level that
equals Java's rules. So those two are checked after the handshake, before any data passes.
"""

import logging
import re
import ssl
from collections.abc import Mapping, Sequence
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey

from ..config import ConfigError

logger = logging.getLogger(__name__)

_WITH_SHA1 = (
    x509.SignatureAlgorithmOID.RSA_WITH_SHA1,
    x509.SignatureAlgorithmOID.ECDSA_WITH_SHA1,
)
_WITH_MD5 = x509.SignatureAlgorithmOID.RSA_WITH_MD5
_ANY_LEVEL = 5
# Words that only one of Java's and OpenSSL's names for a suite has.
_FILLERS = r"TLS_|WITH_|CBC_|(?<=POLY1305)_SHA256|[-_]"


def limit_strength(
    context: ssl.SSLContext, suites: Sequence[str], own_chain: Sequence[x509.Certificate]
) -> None:
    """`suites` has Java's names, and none means all. Raises ConfigError."""
    level = min(map(_level_for, own_chain), default=_ANY_LEVEL)
    is_lowered = level < context.security_level
    if not suites and not is_lowered:
        return
    if suites:
        context.set_ciphers("HIGH:!aNULL:!PSK:!SRP")  # Python's own choice is narrower than Java's.
    # A server here has no group for DHE, and a low level would let a peer choose a weak one.
    known = [each for each in context.get_ciphers() if each["kea"] != "kx-dhe"]
    wanted = set(map(_plain_name, suites))
    allowed = {each["name"] for each in known if not suites or _name_of(each) in wanted}
    newest = [each["name"] for each in known if each["protocol"] == "TLSv1.3"]
    older = [each["name"] for each in known if each["name"] in allowed.difference(newest)]
    # As a server, OpenSSL takes its first suite of TLS 1.3 from any client that has it.
    _limit_versions(context, has_older=bool(older), has_newest=newest[0] in allowed)
    if is_lowered:
        logger.warning("A certificate in the key store has a short key or a SHA-1 signature.")
    prefix = f"@SECLEVEL={min(level, context.security_level)}"
    context.set_ciphers(":".join([prefix, *(older or ["ECDHE+AESGCM"])]))

    class Checked:
        def do_handshake(self: Any, *arguments: Any) -> None:
            super().do_handshake(*arguments)  # type: ignore[misc]
            if (suite := self.cipher()[0]) not in allowed:
                raise ssl.SSLError(ssl.SSL_ERROR_SSL, f"{suite} is not in ssl.cipher.suites")
            # The public form of this call came with Python 3.13.
            if is_lowered and any(map(_java_refuses, self._sslobj.get_verified_chain() or ())):
                raise ssl.SSLError(ssl.SSL_ERROR_SSL, "The peer's certificate is too weak")

    context.sslobject_class = type("CheckedObject", (Checked, ssl.SSLObject), {})
    context.sslsocket_class = type("CheckedSocket", (Checked, ssl.SSLSocket), {})


def _plain_name(suite: str) -> str:
    return re.sub(_FILLERS, "", suite)


def _name_of(suite: Mapping[str, Any]) -> str:
    """OpenSSL's name leaves out a key exchange by RSA."""
    return ("RSA" if suite["kea"] == "kx-rsa" else "") + _plain_name(suite["name"])


def _limit_versions(context: ssl.SSLContext, has_older: bool, has_newest: bool) -> None:
    lowest = context.minimum_version if has_older else ssl.TLSVersion.TLSv1_3
    highest = context.maximum_version if has_newest else ssl.TLSVersion.TLSv1_2
    if lowest > highest:
        raise ConfigError(
            "ssl.cipher.suites has no suite that Klamm can offer. Add TLS_AES_256_GCM_SHA384 for"
            " TLSv1.3, or one such as TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384 for TLSv1.2."
        )
    context.minimum_version, context.maximum_version = lowest, highest


def _level_for(certificate: x509.Certificate) -> int:
    """The security level at which OpenSSL takes it as Java does. Many example stores are dated."""
    if _is_signed_with(certificate, *_WITH_SHA1):
        return 0
    return 1 if 1024 <= _key_bits(certificate) < 2048 else _ANY_LEVEL


def _java_refuses(verified: Any) -> bool:
    certificate = x509.load_pem_x509_certificate(verified.public_bytes().encode())
    is_curve = isinstance(certificate.public_key(), EllipticCurvePublicKey)
    is_short = 0 < _key_bits(certificate) < (224 if is_curve else 1024)
    return is_short or _is_signed_with(certificate, _WITH_MD5)


def _key_bits(certificate: x509.Certificate) -> int:
    """0 for a kind of key that has only one size."""
    return getattr(certificate.public_key(), "key_size", 0)


def _is_signed_with(certificate: x509.Certificate, *algorithms: x509.ObjectIdentifier) -> bool:
    is_root = certificate.issuer == certificate.subject  # Nobody checks its signature.
    return not is_root and certificate.signature_algorithm_oid in algorithms
