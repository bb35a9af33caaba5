"""Reads key stores and trust stores. As in Java, the content says what kind a file is."""

import base64
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import load_der_private_key, pkcs12

from ..config import ConfigError
from ..config.keys.security import LinkKeys
from . import jks
from .files import read_file

# Where Kafka's container images look for stores and their passwords.
SECRETS = Path("/etc/kafka/secrets")
_JCEKS_MAGIC = b"\xce\xce\xce\xce"
# A properties file joins the lines of a PEM value, so blocks are not found by line.
_PEM_BLOCK = re.compile(rb"-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END", re.DOTALL)
_LARGEST_STORE = 16 * 1024 * 1024

#: A key, and its certificate before those of its issuers.
KeyAndChain = tuple[PrivateKeyTypes, list[x509.Certificate]]


def read_identity(keys: LinkKeys) -> KeyAndChain | None:
    store = _store(keys, "ssl.keystore", "key", keys.ssl_keystore_certificate_chain or "")
    if store is None:
        return None
    source, data = store
    of_key = _password(keys.ssl_key_password, keys.ssl_key_credentials)
    of_store = _password(keys.ssl_keystore_password, keys.ssl_keystore_credentials)
    key: PrivateKeyTypes | None = None
    with _reading(source):
        if data.startswith(jks.MAGIC):
            key, chain = _first_key(jks.read_entries(data, of_store), of_key or of_store or b"")
        elif blocks := _pem_blocks(data):
            chain = _certificates(blocks)
            for label, der in blocks:
                if label.endswith(b"PRIVATE KEY"):
                    locked = label.startswith(b"ENCRYPTED")
                    key = load_der_private_key(der, (of_key or of_store) if locked else None)
        else:
            key, own, others = pkcs12.load_key_and_certificates(data, of_store or of_key)
            chain = [own, *others] if own else []
    if key is None or not chain:
        raise ConfigError(f"{source} must hold a private key and its certificate.")
    return key, chain


def read_authorities(keys: LinkKeys) -> list[x509.Certificate] | None:
    store = _store(keys, "ssl.truststore", "certificates")
    if store is None:
        return None
    source, data = store
    password = _password(keys.ssl_truststore_password, keys.ssl_truststore_credentials)
    with _reading(source):
        if data.startswith(jks.MAGIC):
            # As in Java, of a key's chain only its own certificate is trusted.
            entries = jks.read_entries(data, password)
            trusted = [der for entry in entries for der in entry.certificates[:1]]
            found = list(map(x509.load_der_x509_certificate, trusted))
        elif blocks := _pem_blocks(data):
            found = _certificates(blocks)
        else:
            _, own, others = pkcs12.load_key_and_certificates(data, password)
            found = [own, *others] if own else others
    if not found:
        raise ConfigError(f"{source} holds no certificate.")
    return found


def _first_key(
    entries: list[jks.KeyStoreEntry], password: bytes
) -> tuple[PrivateKeyTypes | None, list[x509.Certificate]]:
    for entry in entries:
        if entry.locked_key:
            key = load_der_private_key(jks.unlock(entry.locked_key, password), None)
            return key, list(map(x509.load_der_x509_certificate, entry.certificates))
    return None, []


def _store(keys: LinkKeys, kind: str, inline: str, more: str = "") -> tuple[str, bytes] | None:
    """What to call it, and its bytes. A listener's own beats the broker's, in whichever form."""
    in_pem, location, filename = (f"{kind}.{each}" for each in (inline, "location", "filename"))
    given = keys.strongest(in_pem, location, filename)
    if not given:
        return None
    if in_pem not in given:
        path = given.get(location) or str(SECRETS / given[filename])
        return repr(path), _read_store(path)
    if len(given) > 1:
        raise ConfigError(f"{' and '.join(given)} are set together, and only one can count.")
    return in_pem, f"{given[in_pem]}{more}".encode()


def _password(given: str | None, secret: str | None) -> bytes | None:
    if given:
        return given.encode()
    # People put the password itself in that setting, so the message does not show it.
    return read_file(SECRETS / secret, "an ssl.*.credentials file").strip() if secret else None


def _read_store(path: str) -> bytes:
    # The admin API can name any path, and a device or a pipe would stop the broker.
    if os.path.exists(path) and not (
        os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_STORE
    ):
        raise ConfigError(f"{path!r} is not a file of at most 16 MiB.")
    data = read_file(path, repr(path))
    if data.startswith(_JCEKS_MAGIC):
        old, new = shlex.quote(path), shlex.quote(f"{os.path.splitext(path)[0]}.p12")
        raise ConfigError(
            f"{path!r} is in the JCEKS format. Convert it with:"
            f" keytool -importkeystore -srckeystore {old} -srcstoretype JCEKS"
            f" -destkeystore {new} -deststoretype PKCS12"
        )
    return data


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion):
        raise ConfigError(
            f"Cannot read {source}: its password is wrong, or it is not PEM, PKCS12 or JKS."
        ) from None


def _pem_blocks(data: bytes) -> list[tuple[bytes, bytes]]:
    return [
        (label, base64.b64decode(body.replace(rb"\n", b"")))
        for label, body in _PEM_BLOCK.findall(data)
    ]


def _certificates(blocks: list[tuple[bytes, bytes]]) -> list[x509.Certificate]:
    return [x509.load_der_x509_certificate(der) for label, der in blocks if label == b"CERTIFICATE"]
