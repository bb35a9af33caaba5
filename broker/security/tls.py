"""TLS as a Transport over another one, real or simulated."""

import secrets
import ssl
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import Encoding

from ...storage.segment.region import Region
from ..config import ConfigError
from ..config.keys.security import LinkKeys
from ..host.transport import Bytes, Transport, send_all
from .stores import KeyAndChain, read_authorities, read_identity
from .strength import limit_strength

_VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
_CLIENT_AUTH = {"required": ssl.CERT_REQUIRED, "requested": ssl.CERT_OPTIONAL}
# What is encrypted or decrypted at once. OpenSSL keeps buffers of this size for the connection.
_CHUNK = 128 * 1024
_CHUNKS_PER_TURN = 8
_RECORD = 17 * 1024


def server_context(keys: LinkKeys, identity: KeyAndChain, client_auth: str) -> ssl.SSLContext:
    context = _context(ssl.PROTOCOL_TLS_SERVER, keys, identity)
    context.num_tickets = 0
    if mode := _CLIENT_AUTH.get(client_auth.lower()):
        context.verify_mode = mode
        _load_authorities(context, keys, ssl.Purpose.CLIENT_AUTH)
    return context


def client_context(keys: LinkKeys) -> ssl.SSLContext:
    context = _context(ssl.PROTOCOL_TLS_CLIENT, keys, read_identity(keys))
    context.check_hostname = keys.ssl_endpoint_identification_algorithm.lower() == "https"
    _load_authorities(context, keys, ssl.Purpose.SERVER_AUTH)
    return context


def _context(side: int, keys: LinkKeys, identity: KeyAndChain | None) -> ssl.SSLContext:
    versions = [_VERSIONS[name] for name in keys.ssl_enabled_protocols if name in _VERSIONS]
    if not versions:
        raise ConfigError("ssl.enabled.protocols must have TLSv1.2 or TLSv1.3.")
    context = ssl.SSLContext(side)
    context.minimum_version, context.maximum_version = min(versions), max(versions)
    context.options |= ssl.OP_NO_RENEGOTIATION | ssl.OP_NO_TICKET
    # As in Java, any certificate in the trust store is trusted, and not only a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    limit_strength(context, keys.ssl_cipher_suites, identity[1] if identity else ())
    if identity:
        _load_identity(context, identity)
    return context


def _load_identity(context: ssl.SSLContext, identity: KeyAndChain) -> None:
    key, chain = identity
    # The ssl module takes a key only from a file, so it gets one under a password of the moment.
    password = secrets.token_hex().encode()
    locked = key.private_bytes(
        Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(password),
    )
    with tempfile.TemporaryDirectory(prefix="klamm-") as folder:
        path = Path(folder, "identity.pem")
        path.write_bytes(locked + b"".join(each.public_bytes(Encoding.PEM) for each in chain))
        try:
            context.load_cert_chain(path, password=password)
        except ssl.SSLError as error:
            raise ConfigError(f"Cannot use the key store: {error.reason}.") from None


def _load_authorities(context: ssl.SSLContext, keys: LinkKeys, purpose: ssl.Purpose) -> None:
    if found := read_authorities(keys):
        context.load_verify_locations(cadata=b"".join(c.public_bytes(Encoding.DER) for c in found))
    else:
        context.load_default_certs(purpose)


class TlsTransport:
    """Bytes count as taken only once their ciphertext has left, so nothing is left to flush.

    After a short `send` the caller must therefore offer the same bytes again, as all do.
    """

    def __init__(self, inner: Transport, context: ssl.SSLContext, server_name: str | None) -> None:
        """Without `server_name`, this is the server's end."""
        self.local_address = inner.local_address
        self.peer_address = inner.peer_address
        self._inner = inner
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(
            self._incoming, self._outgoing, server_name is None, server_name
        )
        self._unsent = memoryview(b"")
        # The size of the plaintext behind `_unsent`.
        self._owed = 0

    async def handshake(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
            except ssl.SSLWantReadError:
                await send_all(self._inner, self._outgoing.read())
                await self._inner.wait_readable()
                if self._take_ciphertext(memoryview(b"")) == 0:
                    raise ConnectionResetError("The peer left during the TLS handshake.") from None
            except ssl.SSLError:
                with suppress(OSError):
                    self._inner.send([self._outgoing.read()])  # The alert that says why.
                raise
            else:
                await send_all(self._inner, self._outgoing.read())
                return

    def peer_certificate(self) -> bytes | None:
        """In DER, and verified."""
        return self._tls.getpeercert(binary_form=True)

    def recv_into(self, buffer: memoryview) -> int | None:
        count = self._decrypt(buffer)
        if count is None:
            # The buffer is still empty, so the ciphertext passes through it.
            return self._take_ciphertext(buffer) and self._decrypt(buffer)
        return count

    def _take_ciphertext(self, scratch: memoryview) -> int | None:
        if len(scratch) < _RECORD:
            scratch = memoryview(bytearray(_RECORD))
        count = self._inner.recv_into(scratch[:_CHUNK])
        if count:
            self._incoming.write(scratch[:count])
        return count

    def _decrypt(self, buffer: memoryview) -> int | None:
        tls, incoming = self._tls, self._incoming
        filled, size = 0, len(buffer)
        try:
            while filled < size and (incoming.pending or tls.pending()):
                count: int = tls.read(size - filled, buffer[filled:])  # type: ignore[assignment]
                if not count:
                    return filled  # The peer has said goodbye.
                filled += count
        except ssl.SSLWantReadError:
            pass
        return filled or None

    def send(self, parts: Sequence[Bytes], more: bool = False) -> int:
        if not self._owed:
            self._encrypt(_first_chunk(parts))
        return self._send_ciphertext(more and self._owed < _CHUNK)

    def send_region(self, region: Region, skip: int) -> int:
        position = skip
        for _ in range(_CHUNKS_PER_TURN):
            if not self._owed:
                self._encrypt(region.read_at(position, min(_CHUNK, len(region) - position)))
            position += self._send_ciphertext(False)
            if self._owed or position == len(region):
                break
        return position - skip

    def _encrypt(self, data: Bytes) -> None:
        self._owed = self._tls.write(data)
        self._unsent = memoryview(self._outgoing.read())

    def _send_ciphertext(self, more: bool) -> int:
        self._unsent = self._unsent[self._inner.send([self._unsent], more) :]
        if self._unsent:
            return 0
        taken, self._owed, self._unsent = self._owed, 0, memoryview(b"")
        return taken

    def fileno(self) -> int:
        return self._inner.fileno()

    async def wait_readable(self) -> None:
        await self._inner.wait_readable()

    async def wait_writable(self) -> None:
        await self._inner.wait_writable()

    def close(self) -> None:
        if not self._owed:
            # Without the closing alert, clients report a truncated stream.
            with suppress(OSError):
                self._tls.unwrap()
            with suppress(OSError):
                self._inner.send([self._outgoing.read()])
        self._inner.close()


def _first_chunk(parts: Sequence[Bytes]) -> Bytes:
    taken: list[Bytes] = []
    room = _CHUNK
    for part in parts:
        taken.append(part if len(part) <= room else memoryview(part)[:room])
        room -= len(part)
        if room <= 0:
            break
    return taken[0] if len(taken) == 1 else b"".join(taken)
