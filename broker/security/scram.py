"""SASL SCRAM (RFC 5802), as Kafka speaks it: no channel binding, and names taken as they are."""

import hashlib
import hmac
import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable

from ..metadata.security import ScramCredential
from .exchange import (
    Ask,
    AuthenticatedUser,
    BadCredentials,
    LoginFailed,
    check_authorization_id,
    escape_name,
    text_of,
    unescape_name,
)

#: The hash of each mechanism.
HASHES = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}
ITERATIONS = range(4096, 16384 + 1)

_NONCE = r"[!-+\--~]{1,1024}"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_EXTENSIONS = r"(?:,[A-Za-z]+=[^,]*)*?"
_CLIENT_FIRST = re.compile(rf"(n,(?:a=([^,]+))?,)(n=([^,]+),r=({_NONCE})({_EXTENSIONS}))")
_SERVER_FIRST = re.compile(rf"r=([^,]+),s=({_BASE64}),i=([0-9]{{1,9}}){_EXTENSIONS}")
_CLIENT_FINAL = re.compile(rf"(c=([^,]+),r=([^,]+){_EXTENSIONS}),p=({_BASE64})")
_PROCESS_KEY = secrets.token_bytes()


def credential_of(mechanism: str, salt: bytes, iterations: int, salted: bytes) -> ScramCredential:
    """What a broker keeps. A password cannot be read from it, nor a login be made with it."""
    digest = HASHES[mechanism]
    stored_key = hashlib.new(digest, hmac.digest(salted, b"Client Key", digest)).digest()
    return ScramCredential(salt, iterations, stored_key, hmac.digest(salted, b"Server Key", digest))


def salted_password(mechanism: str, password: str, salt: bytes, iterations: int) -> bytes:
    return hashlib.pbkdf2_hmac(HASHES[mechanism], password.encode(), salt, iterations)


def new_credential(
    mechanism: str, password: str, iterations: int = ITERATIONS[0]
) -> ScramCredential:
    salt = secrets.token_bytes(24)
    salted = salted_password(mechanism, password, salt, iterations)
    return credential_of(mechanism, salt, iterations, salted)


class ScramExchange:
    def __init__(
        self,
        mechanism: str,
        look_up: Callable[[str], ScramCredential | None],
        stored: Iterable[ScramCredential] = (),
        takes_doubled_nonce: bool = True,
    ) -> None:
        self._takes_doubled_nonce = takes_doubled_nonce
        self._digest = HASHES[mechanism]
        self._look_up = look_up
        # A stored user's salt is the same on every broker and after a restart, and so must an
        # unknown user's be. The oldest credential is a secret that they all hold.
        self._decoy_key = next((each.server_key for each in stored), _PROCESS_KEY)
        self._transcript = ""

    async def step(self, token: bytes) -> tuple[bytes, AuthenticatedUser | None]:
        if not self._transcript:
            return self._challenge(text_of(token)), None
        return self._verify(text_of(token)), AuthenticatedUser(self._user)

    def _challenge(self, message: str) -> bytes:
        first = _CLIENT_FIRST.fullmatch(message)
        if first is None:
            raise BadCredentials("the first message is malformed")
        self._header, asked, bare, name, self._client_nonce, extensions = first.groups("")
        self._user = unescape_name(name)
        check_authorization_id(unescape_name(asked), self._user)
        found = None if ",tokenauth=true" in extensions else self._look_up(self._user)
        # An unknown user gets a challenge too, so that the reply does not tell who exists.
        decoy_salt = hmac.digest(self._decoy_key, b"salt " + name.encode(), self._digest)[:24]
        self._credential = credential = found or ScramCredential(
            decoy_salt, ITERATIONS[0], b"", b""
        )
        self._nonce = self._client_nonce + secrets.token_hex(16)
        reply = f"r={self._nonce},s={_base64(credential.salt)},i={credential.iterations}"
        self._transcript = f"{bare},{reply}"
        return reply.encode()

    def _verify(self, message: str) -> bytes:
        final = _CLIENT_FINAL.fullmatch(message)
        if final is None or final[2] != _base64(self._header.encode()):
            raise BadCredentials("the final message is malformed")
        # librdkafka before 2.6.1 puts its own nonce in front once more.
        is_doubled = final[3] == self._client_nonce + self._nonce
        if final[3] != self._nonce and not (is_doubled and self._takes_doubled_nonce):
            raise BadCredentials("the nonce is wrong")
        credential, digest = self._credential, self._digest
        transcript = f"{self._transcript},{final[1]}".encode()
        signature, proof = (
            hmac.digest(credential.stored_key, transcript, digest),
            b64decode(final[4]),
        )
        if len(proof) != len(signature) or not hmac.compare_digest(
            hashlib.new(digest, _xor(proof, signature)).digest(), credential.stored_key
        ):
            raise BadCredentials("the user is unknown, or the password is wrong")
        return b"v=" + b64encode(hmac.digest(credential.server_key, transcript, digest))


async def prove(mechanism: str, user: str, password: str, ask: Ask) -> None:
    digest, nonce = HASHES[mechanism], secrets.token_hex(16)
    bare = f"n={escape_name(user)},r={nonce}"
    challenge = _SERVER_FIRST.fullmatch(text_of(await ask(f"n,,{bare}".encode())))
    if not challenge or not challenge[1].startswith(nonce) or int(challenge[3]) not in ITERATIONS:
        raise LoginFailed("The broker's SCRAM challenge is not acceptable.")
    salt, iterations = b64decode(challenge[2]), int(challenge[3])
    salted = salted_password(mechanism, password, salt, iterations)
    credential = credential_of(mechanism, salt, iterations, salted)
    final = f"c=biws,r={challenge[1]}"
    transcript = f"{bare},{challenge[0]},{final}".encode()
    signature = hmac.digest(credential.stored_key, transcript, digest)
    proof = _xor(hmac.digest(salted, b"Client Key", digest), signature)
    verdict = await ask(f"{final},p={_base64(proof)}".encode())
    expected = b"v=" + b64encode(hmac.digest(credential.server_key, transcript, digest))
    if not hmac.compare_digest(verdict.partition(b",")[0], expected):
        raise LoginFailed("The broker does not know the user's SCRAM credential.")


def _base64(data: bytes) -> str:
    return b64encode(data).decode()


def _xor(one: bytes, other: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(one, other, strict=True))
