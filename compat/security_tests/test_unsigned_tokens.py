"""Unsigned OAUTHBEARER tokens: taken where a listener asks for them, and nowhere else."""

import time

import jwt
import pytest
from confluent_kafka import KafkaError, Producer
from harness.names import LOOPBACK
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.messages.sasl_authenticate import SASL_AUTHENTICATE, SaslAuthenticateRequest
from klamm.protocol.messages.sasl_handshake import SASL_HANDSHAKE, SaslHandshakeRequest
from support.security import token

UNSIGNED = {
    "sasl.mechanism": "OAUTHBEARER",
    "enable.sasl.oauthbearer.unsecure.jwt": True,
    "sasl.oauthbearer.config": "principal=alice scope=read,write",
}


def test_librdkafka_logs_in_as_whom_it_names_but_not_where_tokens_are_verified(guarded, files):
    def producer(listener, protocol, **more):
        address = f"{LOOPBACK}:{guarded.node().ports[listener]}"
        return Producer(
            {"bootstrap.servers": address, "security.protocol": protocol} | UNSIGNED | more
        )

    with producer("UNSIGNED", "SASL_PLAINTEXT") as alice:
        topics = alice.list_topics(timeout=60).topics
    assert "alice-topic" in topics
    assert "private" not in topics

    errors = []
    trust = {"ssl.ca.location": str(files / "ca.pem"), "error_cb": errors.append}
    with producer("SASL_SSL", "SASL_SSL", **trust) as alice:
        wait_until(
            lambda: alice.poll(0.05) and KafkaError._AUTHENTICATION in map(KafkaError.code, errors)
        )


@pytest.mark.parametrize(
    ("changes", "is_taken"),
    [
        ({}, True),
        ({"scope": "read"}, True),
        ({"iat": None}, True),
        ({"scope": ["write"]}, False),
        ({"sub": " "}, False),
        ({"exp": None}, False),
        ({"exp": 1000, "iat": 0}, False),
        ({"iat": 2**32, "exp": 2**33}, False),
        (None, False),
    ],
)
def test_which_tokens_are_taken(guarded, changes, is_taken):
    now = int(time.time())
    if changes is None:
        shown = token("alice", now, scope="read")
    else:
        claims = {"sub": "alice", "iat": now, "exp": now + 600, "scope": ["read"]} | changes
        shown = jwt.encode({k: v for k, v in claims.items() if v is not None}, "", "none")
    with Wire(guarded.node(), listener="UNSIGNED") as wire:
        wire.call(SASL_HANDSHAKE, SaslHandshakeRequest(mechanism="OAUTHBEARER"))
        first = f"n,,\x01auth=Bearer {shown}\x01\x01".encode()
        reply = wire.call(SASL_AUTHENTICATE, SaslAuthenticateRequest(auth_bytes=first))
    assert not reply.error_code
    assert (not reply.auth_bytes) == is_taken
