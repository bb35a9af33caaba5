"""Java's own format for key stores and trust stores, JKS."""

import hashlib
import hmac
import io
from collections.abc import Iterator
from itertools import islice

import msgspec

MAGIC = b"\xfe\xed\xfe\xed"

_KEY_ENTRY, _CERTIFICATE_ENTRY = 1, 2
_DIGEST_SIZE = 20
# The format puts these words between the password and the content when it signs a store.
_SALT_WORDS = b"Mighty Aphrodite"


class KeyStoreEntry(msgspec.Struct, frozen=True):
    certificates: list[bytes]
    """In DER. For a key, its own comes before those of its issuers."""
    locked_key: bytes | None = None


def read_entries(data: bytes, password: bytes | None) -> list[KeyStoreEntry]:
    """Raises ValueError. As in Java, without a password the store is read unchecked."""
    content, digest = data[:-_DIGEST_SIZE], data[-_DIGEST_SIZE:]
    if password is not None:
        _check(_in_utf16(password) + _SALT_WORDS + content, digest)
    stream = io.BytesIO(content.removeprefix(MAGIC))

    def take(size: int) -> bytes:
        if len(found := stream.read(size)) < size:
            raise ValueError("the store is cut short")
        return found

    def number(size: int) -> int:
        return int.from_bytes(take(size))

    def certificate() -> bytes:
        if version > 1:
            take(number(2))  # The kind of certificate, which is always X.509.
        return take(number(4))

    version, entries = number(4), []
    for _ in range(number(4)):
        kind = number(4)
        take(number(2) + 8)  # The entry's name and date.
        if kind == _KEY_ENTRY:
            key = take(number(4))
            entries.append(KeyStoreEntry([certificate() for _ in range(number(4))], key))
        elif kind == _CERTIFICATE_ENTRY:
            entries.append(KeyStoreEntry([certificate()]))
        else:
            raise ValueError("an entry is of no known kind")
    return entries


def unlock(locked_key: bytes, password: bytes) -> bytes:
    """The key in PKCS #8. Raises ValueError."""
    # In DER, a sequence of the algorithm's name and the bytes that it made.
    fields, _ = _split_der(locked_key)
    sealed, _ = _split_der(_split_der(fields)[1])
    salt, cipher, digest = (
        sealed[:_DIGEST_SIZE],
        sealed[_DIGEST_SIZE:-_DIGEST_SIZE],
        sealed[-_DIGEST_SIZE:],
    )
    secret = _in_utf16(password)
    pad = islice(_key_stream(secret, salt), len(cipher))
    key = bytes(a ^ b for a, b in zip(cipher, pad, strict=True))
    _check(secret + key, digest)
    return key


def _key_stream(secret: bytes, block: bytes) -> Iterator[int]:
    while True:
        block = hashlib.sha1(secret + block).digest()
        yield from block


def _split_der(data: bytes) -> tuple[bytes, bytes]:
    """The content of the first value, and what follows that value."""
    start, size = 2, int.from_bytes(data[1:2])
    if size > 0x80:  # Then it says how many bytes the real size has.
        start += size - 0x80
        size = int.from_bytes(data[2:start])
    return data[start : start + size], data[start + size :]


def _in_utf16(password: bytes) -> bytes:
    return password.decode().encode("utf-16-be")


def _check(signed: bytes, digest: bytes) -> None:
    if not hmac.compare_digest(hashlib.sha1(signed).digest(), digest):
        raise ValueError("the password is wrong")
